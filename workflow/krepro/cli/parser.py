"""Every command and flag. A handler is named as `module.function` within this package."""

import argparse
import os
import re

from krepro import __version__

JOBS_VARIABLE = "KREPRO_JOBS"
_EPILOG = """\
Compile with `snakemake regen`; run everything with `snakemake`.
Exit codes: 0 all is well, 1 findings or a failed compile, 2 bad usage or set-up."""


class _Commands:
    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self._subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add(
        self, name: str, handler: str, summary: str, *, json: bool = True
    ) -> argparse.ArgumentParser:
        parser = self._subparsers.add_parser(name, help=summary, description=summary)
        parser.set_defaults(handler=handler)
        if json:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
        return parser

    def group(self, name: str, summary: str | None) -> "_Commands":
        if summary is None:
            return _Commands(self._subparsers.add_parser(name))
        return _Commands(self._subparsers.add_parser(name, help=summary, description=summary))


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")
    return int(text)


def _count_or_all(text: str) -> int | str:
    return text if text == "all" else _count(text)


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)I?B?", text.upper())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 500M or 2G")
    return int(float(found[1]) * (1 << 10 * " KMGT".index(found[2] or " ")))


def _names(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="NAMES", help=summary)


def _narrowing(parser: argparse.ArgumentParser) -> None:
    _names(parser, "--ops", "only these ops, separated by commas")
    _names(parser, "--targets", "only these targets")


def _jobs(parser: argparse.ArgumentParser, what: str) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        "--cores",
        type=_count,
        default=os.environ.get(JOBS_VARIABLE) or None,
        metavar="N",
        help=f"{what} N objects at a time (default: ${JOBS_VARIABLE}, or one for each core)",
    )


def _hip_library(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--hip-library",
        metavar="FILE",
        help="libamdhip64.so (default: under $ROCM_PATH, or on the library path)",
    )


def _selection(parser: argparse.ArgumentParser, out: str | None = None) -> None:
    _names(parser, "--arch", "only these architectures, such as gfx942,gfx1100")
    _names(parser, "--producer", "only the ops of these producers")
    _names(parser, "--without", "leave these folders out, such as flydsl/rmsnorm/gfx942")
    if out:
        parser.add_argument("--out", metavar="DIR", help=f"in place of {out}")


def _credit(parser: argparse.ArgumentParser, notice: str) -> None:
    parser.add_argument(
        "--origin", help="where they come from (default: the checkout that holds DIR)"
    )
    parser.add_argument("--license", "--licence", help="their licence, such as MIT")
    parser.add_argument("--notice", metavar="FILE", help=notice)
    parser.add_argument(
        "--replace", action="store_true", help="drop the op's objects that DIR lacks"
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="krepro",
        description="Reproducible, traceable ahead-of-time AMD GPU kernels for hipDNN.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"krepro {__version__}")
    parser.add_argument("--log", metavar="FILE", help="write the output to this file too")
    commands = _Commands(parser)
    _add_workspace(commands)
    _add_kernels(commands)
    _add_stages(commands)
    _add_checks(commands)
    _add_history(commands)
    _add_jobs(commands.group("job", None))
    return parser


def _add_workspace(commands: _Commands) -> None:
    init = commands.add("init", "workspace.init", "make a workspace")
    init.add_argument("folder", metavar="DIR")
    init.add_argument("--empty", action="store_true", help="without the starter ops")
    init.add_argument(
        "--remote", metavar="URL", help="a shared folder or s3:// address for the objects"
    )
    toolchain = commands.group("toolchain", "manage the compilers")
    install = toolchain.add(
        "install", "toolchain.install", "make or repair the workspace's toolchains"
    )
    install.add_argument("--rev", help="those of this commit, for `krepro rebuild`")
    install.add_argument(
        "--untested",
        action="store_true",
        help="also a release of a compiler that krepro is not tested with",
    )
    lock = toolchain.add(
        "lock", "toolchain.lock", "write the hashed requirements from their .in file"
    )
    lock.add_argument(
        "files", nargs="*", metavar="FILE", help="default: all that the workspace names"
    )
    digest = toolchain.add(
        "digest", "toolchain.digest", "print a library's digest, for `toolchain`"
    )
    digest.add_argument("path", metavar="PATH")
    cache = commands.add("cache", "workspace.cache", "show the cache's size, or prune it")
    cache.add_argument(
        "--max-size", type=_size, metavar="SIZE", help="prune to this, such as 500M or 0"
    )
    cache.add_argument(
        "--max-days", type=_count, metavar="DAYS", help="prune what was unused for longer"
    )
    _narrowing(commands.add("status", "workspace.status", "say what is stale, and why"))

    importing = commands.add(
        "import", "workspace.import_objects", "track a tree of prebuilt code objects"
    )
    importing.add_argument("folder", metavar="DIR")
    importing.add_argument("--op", required=True, metavar="NAME", help="they go into external/NAME")
    _credit(importing, "its text (default: a LICENSE file beside them)")

    adopt = commands.add(
        "adopt", "workspace.adopt", "take over ops in upstream's authored form, unchanged"
    )
    adopt.add_argument("folder", metavar="DIR", help="an op's folder, or a root of them")
    adopt.add_argument(
        "--op", metavar="NAME", help="for a single op, in place of its folder's name"
    )
    adopt.add_argument(
        "--root",
        metavar="DIR",
        help="where paths in a shard start (default: above FlyDSL/ or rocKE/)",
    )
    _credit(adopt, "its text, to ship with them")
    schema = commands.add(
        "schema", "workspace.schema", "print a JSON Schema, for editors", json=False
    )
    schema.add_argument("name", choices=("op", "params"))


def _add_kernels(commands: _Commands) -> None:
    one = commands.add(
        "compile", "kernels.compile_one", "build one row in the foreground, and record nothing"
    )
    one.add_argument(
        "name", metavar="NAME", help="an object, such as gfx942/scale_f32_n1024, or an op"
    )
    one.add_argument("fields", nargs="*", metavar="FIELD=VALUE", help="in place of the row's own")
    one.add_argument(
        "--set", action="append", default=[], metavar="FIELD=VALUE", help="the same, as a flag"
    )
    _narrowing(one)
    one.add_argument("--isa", action="store_true", help="show its instructions")
    one.add_argument("--ir", action="store_true", help="show its LLVM IR")
    one.add_argument("--pdb", action="store_true", help="start Python's debugger at an error")
    one.add_argument("-o", "--output", metavar="FILE", help="write the object here")

    attach = commands.add(
        "attach", "kernels.attach", "compare an adopted op's objects with its new source"
    )
    attach.add_argument("op", metavar="OP")
    _names(attach, "--accept", "replace these objects with what the source gives; * is any text")
    _names(attach, "--targets", "accept only for these targets")
    _jobs(attach, "compile")


def _add_stages(commands: _Commands) -> None:
    _selection(commands.add("gate", "stages.gate", "verify the objects and their sources"))
    descriptors = commands.add(
        "descriptors", "stages.descriptors", "write the authored descriptors"
    )
    _selection(descriptors, "build/descriptors")
    descriptors.add_argument(
        "--check", action="store_true", help="write nothing; fail on any difference"
    )
    _selection(
        commands.add("pack", "stages.pack", "pack one shard for each architecture"), "build/install"
    )
    check = commands.add("check-shards", "stages.check_shards", "check packed or installed shards")
    _selection(check, "build/install")
    check.add_argument(
        "--symbols",
        metavar="FILE",
        help="the provider's library, or a list of the symbols that it registers",
    )
    install = commands.add(
        "install-shards", "stages.install_shards", "copy the shards beside a provider's plugin"
    )
    install.add_argument(
        "folder",
        metavar="DIR",
        help="the plugin's folder, such as PREFIX/lib/hipdnn_plugins/engines",
    )
    _selection(install)
    install.add_argument("--from", dest="packed", metavar="DIR", help="in place of build/install")
    install.add_argument(
        "--staging",
        action="store_true",
        help="for a build tree: with sidecars, and no other shard of ours",
    )
    install.add_argument(
        "--remove", action="store_true", help="take out all that this workspace has installed there"
    )
    install.add_argument(
        "--list", metavar="FILE", help="write each installed file's path from DIR there"
    )
    headers = commands.add("headers", "stages.headers", "write each op's C header, from git alone")
    headers.add_argument("--out", metavar="DIR", help="in place of build/include")

    split = commands.add("split", "stages.split", "divide an install tree by architecture")
    split.add_argument("prefix", metavar="PREFIX")
    split.add_argument("out", metavar="OUT")
    cmake = commands.group("cmake", "use krepro from a CMake project")
    cmake.add("dir", "cmake.module_folder", "print the folder that holds Krepro.cmake", json=False)
    cmake.add("switches", "cmake.switches", "the options that the module defines", json=False)
    plan = cmake.add("plan", "cmake.plan", "what that module asks when it configures", json=False)
    _names(plan, "--arch", "GPU_TARGETS")
    _names(plan, "--disable", "a producer that is switched off")


def _add_checks(commands: _Commands) -> None:
    numerics = commands.add("numerics", "checks.numerics", "run kernels against their references")
    numerics.add_argument(
        "--engine",
        choices=("machine", "ir", "gpu"),
        help="the machine code or the LLVM IR on the CPU, or a GPU (default: machine, and else ir)",
    )
    _narrowing(numerics)
    _names(numerics, "--names", "only these objects; * is any text")
    _jobs(numerics, "check")
    _hip_library(numerics)
    numerics.add_argument(
        "--out", metavar="DIR", help="for the GPU: where the shards are (default: build/install)"
    )

    tune = commands.add(
        "tune", "tuning.tune", "time each request's candidates on a GPU, and record the winners"
    )
    _narrowing(tune)
    _hip_library(tune)
    tune.add_argument(
        "--from", dest="table", metavar="FILE", help="take the timings from this CSV file instead"
    )
    tune.add_argument(
        "--again",
        action="store_true",
        help="measure all again; with --from, drop timings taken otherwise",
    )

    audit = commands.add("audit", "checks.audit", "verify the whole chain, from sources to shards")
    _selection(audit, "build/install")
    audit.add_argument("--no-data", action="store_true", help="work from git alone")
    audit.add_argument(
        "--remote", action="store_true", help="read every blob on each pointer's remote"
    )
    audit.add_argument(
        "--rebuild", type=_count_or_all, metavar="N|all", help="compile objects again, and compare"
    )
    audit.add_argument(
        "--seed", type=int, default=0, help="chooses the sample and its order (default 0)"
    )
    audit.add_argument(
        "--repeat", type=_count, default=1, metavar="N", help="rebuild each object N times"
    )
    _jobs(audit, "rebuild")
    audit.add_argument(
        "--key", metavar="PUBLIC.pem", help="require a statement signed by it for each shard"
    )
    audit.add_argument("--junit", metavar="FILE", help="also write JUnit XML")
    attest = commands.add("attest", "checks.attest", "write SLSA provenance for each shard")
    _selection(attest, "build/install, where the shards are")
    attest.add_argument("--key", metavar="PRIVATE.pem", help="sign the statements")
    for parser in (audit, attest):
        parser.add_argument("--attestations", metavar="DIR", help="in place of build/attestations")
    _narrowing(
        commands.add("publish", "checks.publish", "push to the remote, verify it and repair it")
    )
    report = commands.add("report", "checks.report", "write one HTML page about the catalog")
    _selection(report)
    report.add_argument("--out", "--output", metavar="FILE", help="in place of build/report.html")
    report.add_argument("--no-data", action="store_true", help="work from git alone")


def _add_history(commands: _Commands) -> None:
    trace = commands.add("trace", "history.trace", "say where an artifact came from")
    rebuild = commands.add(
        "rebuild", "history.rebuild", "build an artifact again from its commit, and compare"
    )
    for parser in (trace, rebuild):
        parser.add_argument(
            "what",
            metavar="WHAT",
            help="a digest, name, descriptor id, object, folder, shard or .kpack",
        )
        parser.add_argument("entry", nargs="?", metavar="ENTRY", help="one entry of an archive")
        parser.add_argument(
            "--entry", dest="entry_flag", metavar="ENTRY", help="the same, as a flag"
        )
        parser.add_argument("--rev", help="look only at this commit")
        _narrowing(parser)
    _jobs(rebuild, "compile")
    rebuild.add_argument("--output", metavar="FILE", help="write what was rebuilt here")
    diff = commands.add(
        "diff", "history.diff", "show what happened to the objects between revisions"
    )
    diff.add_argument("before", metavar="REV", help="also A..B or A...B")
    diff.add_argument("after", nargs="?", metavar="REV", help="default: the working tree")
    diff.add_argument(
        "--format", choices=("terminal", "markdown", "csv", "json"), default="terminal"
    )

    kpack = commands.group("kpack", "list or extract any version 1 archive")
    listing = kpack.add("list", "kpack.list_entries", "list each entry with its SHA-256")
    extract = kpack.add("extract", "kpack.extract", "write entries to DIR/<arch>/<key>.hsaco")
    for parser in (listing, extract):
        parser.add_argument("archive", metavar="FILE")
    extract.add_argument(
        "entries", nargs="*", metavar="ENTRY", help="a key or an instance name (default: all)"
    )
    extract.add_argument("--out", default=".", metavar="DIR")


def _add_jobs(jobs: _Commands) -> None:
    """The steps that Snakemake's rules run. They are not for direct use."""
    for name in ("vet", "compile", "record", "stages"):
        job = jobs.add(name, f"jobs.{name}_job", f"the job of the rule `{name}`", json=False)
        job.add_argument("run", help="the run's name")
        if name == "compile":
            job.add_argument("batch", type=int)
