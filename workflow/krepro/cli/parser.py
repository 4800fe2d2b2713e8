"""Every command and flag, by who uses it."""

from argparse import ArgumentParser

from krepro import __version__
from krepro.cli import options
from krepro.cli.menu import Menu
from krepro.cli.values import Parser

_EPILOG = """\
`krepro COMMAND --help` gives a command's flags.
Exit codes: 0 all is well, 1 findings or a failed compile, 2 bad usage or set-up,
or a comparison that could not be made."""


def build_parser() -> ArgumentParser:
    parser = Parser(
        prog="krepro",
        description="Say which source made a precompiled AMD GPU kernel, and build it again.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"krepro {__version__}")
    parser.add_argument("--log", metavar="FILE", help="write the output to this file too")
    menu = Menu(parser)
    _for_setting_up(menu)
    _for_kernel_maintainers(menu)
    _for_kernels_from_elsewhere(menu)
    _for_build_engineers(menu)
    _for_reviewers(menu)
    _for_anyone(menu)
    _for_the_remote(menu)
    _for_snakemake(menu.submenu("job", "the steps that Snakemake's rules run", None))
    return parser


def _for_setting_up(menu: Menu) -> None:
    menu.heading("For whoever sets it up")
    init = menu.add("init", "workspace.init", "make a workspace", "kernels --ci")
    init.add_argument("folder", metavar="DIR")
    init.add_argument("--empty", action="store_true", help="without the starter ops")
    init.add_argument(
        "--remote", metavar="URL", help="a shared folder or s3:// address for the objects"
    )
    init.add_argument(
        "--ci",
        action="store_true",
        help="with a workflow for GitHub Actions; also for a workspace that exists",
    )

    toolchain = menu.submenu("toolchain", "manage the compilers", "install")
    install = toolchain.add(
        "install", "toolchain.install", "make or repair the workspace's toolchains", "--rev v1.0"
    )
    install.add_argument(
        "--rev", action="store_once", help="those of this commit, for `krepro rebuild`"
    )
    install.add_argument(
        "--untested",
        action="store_true",
        help="also a release of a compiler that krepro is not tested with",
    )
    lock = toolchain.add(
        "lock",
        "toolchain.lock",
        "write the hashed requirements from their .in file",
        "workflow/envs/toolchain.in",
    )
    lock.add_argument(
        "files", nargs="*", metavar="FILE", help="default: all that the workspace names"
    )
    digest = toolchain.add(
        "digest",
        "toolchain.digest",
        "print a library's digest, for `toolchain`",
        "/opt/rocm/include",
    )
    digest.add_argument("path", metavar="PATH")

    completion = menu.add(
        "completion",
        "completion.script",
        "print a script for a shell's Tab key",
        "bash >> ~/.bashrc",
        json=False,
    )
    completion.add_argument("shell", choices=("bash", "zsh", "fish"))
    schema = menu.add(
        "schema",
        "workspace.schema",
        "print a JSON Schema, for editors",
        "op > op.schema.json",
        json=False,
    )
    schema.add_argument("name", choices=("op", "params"))
    cache = menu.add(
        "cache",
        "workspace.cache",
        "show or prune $KREPRO_CACHE_DIR, the cache of objects",
        "--max-size 2G",
    )
    cache.add_argument(
        "--max-size", type=options.size, metavar="SIZE", help="prune to this, such as 500M or 0"
    )
    cache.add_argument(
        "--max-days", type=options.count, metavar="DAYS", help="prune what was unused for longer"
    )


def _for_kernel_maintainers(menu: Menu) -> None:
    menu.heading("For kernel maintainers")
    menu.mention(
        "(snakemake)", "compile what is stale; without `regen`, pack it too", "snakemake regen"
    )
    options.selection(
        menu.add("status", "workspace.status", "say what is stale, and why", "--ops scale")
    )

    one = menu.add(
        "compile",
        "kernels.compile_one",
        "build one row in the foreground, and record nothing",
        "gfx942/scale_f32_n1024 --isa",
    )
    one.add_argument(
        "name", metavar="NAME", help="an object, such as gfx942/scale_f32_n1024, or an op"
    )
    one.add_argument("fields", nargs="*", metavar="FIELD=VALUE", help="in place of the row's own")
    options.selection(one)
    one.add_argument("--isa", action="store_true", help="show its instructions")
    one.add_argument("--ir", action="store_true", help="show its LLVM IR")
    one.add_argument("--pdb", action="store_true", help="start Python's debugger at an error")
    one.add_argument("-o", "--output", metavar="FILE", help="write the object here")

    numerics = menu.add(
        "numerics", "kernels.numerics", "run kernels against their references", "--names '*_f32_*'"
    )
    numerics.add_argument(
        "--engine",
        choices=("machine", "gpu"),
        default="machine",
        help="run the machine code on the CPU, or on a GPU (default: machine)",
    )
    options.selection(numerics)
    options.names(numerics, "--names", "only these objects; * is any text")
    options.jobs(numerics, "check")
    options.verbose(numerics)
    options.hip_library(numerics)
    options.out(numerics, "build/install, where the GPU engine finds the shards")

    tune = menu.add(
        "tune",
        "tuning.tune",
        "time the candidates on a GPU, and record the winners",
        "--ops conv_fwd",
    )
    options.selection(tune)
    options.verbose(tune)
    options.hip_library(tune)
    tune.add_argument(
        "--from", dest="table", metavar="FILE", help="take the timings from this CSV file instead"
    )
    tune.add_argument(
        "--again",
        action="store_true",
        help="measure all again; with --from, drop timings taken otherwise",
    )


def _for_kernels_from_elsewhere(menu: Menu) -> None:
    menu.heading("For whoever brings in kernels from elsewhere")
    importing = menu.add(
        "import",
        "workspace.import_objects",
        "track a tree of prebuilt code objects",
        "../vendor/hsa --op gemm",
    )
    importing.add_argument("folder", metavar="DIR")
    importing.add_argument("--op", required=True, metavar="NAME", help="they go into external/NAME")
    options.credit(importing, "its text (default: a LICENSE file beside them)")

    adopt = menu.add(
        "adopt",
        "workspace.adopt",
        "take over objects with their descriptors, unchanged",
        "../descriptors/FlyDSL/rmsnorm",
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
    options.credit(adopt, "its text, to ship with them")

    attach = menu.add(
        "attach", "kernels.attach", "compare an adopted op's objects with its new source", "rmsnorm"
    )
    attach.add_argument("op", metavar="OP")
    options.names(
        attach, "--accept", "replace these objects with what the source gives; * is any text"
    )
    options.names(attach, "--targets", "accept only for these targets")
    options.names(attach, "--arch", "the same, with all that runs there")
    options.jobs(attach, "compile")
    options.verbose(attach)


def _for_build_engineers(menu: Menu) -> None:
    menu.heading("For build engineers, after `dvc pull`")
    gate = menu.add(
        "gate", "stages.gate", "verify the objects and their sources", "--targets gfx942"
    )
    descriptors = menu.add(
        "descriptors", "stages.descriptors", "write hipDNN's descriptors", "--check"
    )
    options.out(descriptors, "build/descriptors")
    descriptors.add_argument(
        "--check", action="store_true", help="write nothing; fail on any difference"
    )
    pack = menu.add(
        "pack", "stages.pack", "pack one shard for each architecture", "--targets gfx942,gfx1151"
    )
    options.out(pack, "build/install")
    check = menu.add(
        "check-shards", "stages.check_shards", "check packed or installed shards", "--out /opt/rocm"
    )
    options.out(check, "build/install")
    check.add_argument(
        "--symbols",
        action="store_once",
        metavar="FILE",
        help="the provider's library, or a list of the symbols that it registers",
    )

    install = menu.add(
        "install-shards",
        "stages.install_shards",
        "copy the shards beside a provider's plugin",
        "stage/lib/hipdnn_plugins/engines",
    )
    install.add_argument(
        "folder",
        metavar="DIR",
        help="the plugin's folder, such as PREFIX/lib/hipdnn_plugins/engines",
    )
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
    for parser in (gate, descriptors, pack, check, install):
        options.selection(parser)
    for parser in (gate, descriptors, pack):
        parser.add_argument(
            "--allow-empty", action="store_true", help="succeed even if nothing is selected"
        )

    headers = menu.add(
        "headers", "stages.headers", "write each op's C header, from git alone", "--out include"
    )
    options.out(headers, "build/include")
    split = menu.add(
        "split", "stages.split", "divide an install tree by architecture", "build/install parts"
    )
    split.add_argument("prefix", metavar="PREFIX")
    split.add_argument("out", metavar="OUT")

    cmake = menu.submenu("cmake", "use krepro from a CMake project", "dir")
    cmake.add(
        "dir", "cmake.module_folder", "print the folder that holds Krepro.cmake", "", json=False
    )
    cmake.add("switches", "cmake.switches", "the options that the module defines", "", json=False)
    plan = cmake.add(
        "plan",
        "cmake.plan",
        "what that module asks when it configures",
        "--arch gfx942",
        json=False,
    )
    # GPU_TARGETS may be empty, which krepro's own `append` refuses.
    plan.add_argument("--arch", action="extend", nargs=1, default=[], help="GPU_TARGETS")
    options.names(plan, "--disable", "a producer that is switched off")


def _for_reviewers(menu: Menu) -> None:
    menu.heading("For reviewers and CI")
    diff = menu.add(
        "diff", "history.diff", "show what happened to the objects between revisions", "HEAD~"
    )
    diff.add_argument("before", metavar="REV", help="also A..B or A...B")
    diff.add_argument("after", nargs="?", metavar="REV", help="default: the working tree")
    diff.add_argument(
        "--format", choices=("terminal", "markdown", "csv", "json"), default="terminal"
    )

    report = menu.add(
        "report", "report.report", "write one HTML page about the catalog", "--out report.html"
    )
    report.add_argument("--out", metavar="FILE", help="in place of build/report.html")
    report.add_argument("--no-data", action="store_true", help="work from git alone")

    audit = menu.add(
        "audit",
        "checks.audit",
        "verify the whole chain, from sources to shards",
        "--remote --rebuild 20",
    )
    options.out(audit, "build/install")
    audit.add_argument("--no-data", action="store_true", help="work from git alone")
    audit.add_argument(
        "--remote", action="store_true", help="read every blob on each pointer's remote"
    )
    audit.add_argument(
        "--revisions",
        action="store_true",
        help="with --remote: those of the revisions that gc keeps too",
    )
    audit.add_argument(
        "--rebuild",
        type=options.count_or_all,
        metavar="N|all",
        help="compile objects again, and compare",
    )
    audit.add_argument(
        "--seed", type=int, default=0, help="chooses the sample and its order (default 0)"
    )
    audit.add_argument(
        "--repeat", type=options.count, default=1, metavar="N", help="rebuild each object N times"
    )
    options.jobs(audit, "rebuild")
    options.verbose(audit)
    audit.add_argument(
        "--key",
        action="store_once",
        metavar="PUBLIC.pem",
        help="require a statement signed by it for each shard",
    )
    audit.add_argument("--junit", metavar="FILE", help="also write JUnit XML")

    attest = menu.add(
        "attest", "checks.attest", "write SLSA provenance for each shard", "--key key.pem"
    )
    options.out(attest, "build/install, where the shards are")
    attest.add_argument(
        "--key", action="store_once", metavar="PRIVATE.pem", help="sign the statements"
    )
    for parser in (audit, attest):
        parser.add_argument(
            "--attestations",
            action="store_once",
            metavar="DIR",
            help="in place of build/attestations",
        )
    for parser in (diff, report, audit, attest):
        options.selection(parser)
    options.retention(audit, "the revisions for --remote, as for gc")


def _for_anyone(menu: Menu) -> None:
    menu.heading("For anyone with a shipped file and a clone")
    trace = menu.add(
        "trace", "history.trace", "say where an artifact came from", "from-a-customer.bin --history"
    )
    rebuild = menu.add(
        "rebuild",
        "history.rebuild",
        "build an artifact again from its commit, and compare",
        "from-a-customer.bin",
    )
    for parser in (trace, rebuild):
        parser.add_argument(
            "what",
            metavar="WHAT",
            help="a digest, name, descriptor id, object, folder, shard or .kpack",
        )
        parser.add_argument("entry", nargs="?", metavar="ENTRY", help="one entry of an archive")
        parser.add_argument("--rev", action="store_once", help="look only at this commit")
        options.selection(parser)
    trace.add_argument(
        "--history", action="store_true", help="list every version of the object, with its cause"
    )
    options.jobs(rebuild, "compile")
    options.verbose(rebuild)
    options.unconfined(rebuild)
    rebuild.add_argument("--output", metavar="FILE", help="write what was rebuilt here")

    kpack = menu.submenu("kpack", "list or extract any version 1 archive", "list gfx942.kpack")
    listing = kpack.add(
        "list", "kpack.list_entries", "list each entry with its SHA-256", "gfx942.kpack"
    )
    extract = kpack.add(
        "extract",
        "kpack.extract",
        "write entries to DIR/<arch>/<key>.hsaco",
        "gfx942.kpack --out objects",
    )
    for parser in (listing, extract):
        parser.add_argument("archive", metavar="FILE")
    extract.add_argument(
        "entries", nargs="*", metavar="ENTRY", help="a key or an instance name (default: all)"
    )
    extract.add_argument("--out", default=".", metavar="DIR")


def _for_the_remote(menu: Menu) -> None:
    menu.heading("For whoever looks after the remote")
    publish = menu.add(
        "publish", "remote.publish", "check numerics, push, and verify the remote", "--ops scale"
    )
    publish.add_argument(
        "--rev",
        action="store_once",
        help="put this revision's objects back, compiling any that are lost",
    )
    publish.add_argument(
        "--skip-numerics", action="store_true", help="upload objects without running them first"
    )
    options.unconfined(publish)
    options.selection(publish)
    options.jobs(publish, "check")
    options.verbose(publish)

    gc = menu.add(
        "gc", "remote.gc", "free the remote of what no kept revision needs", "--tags 'v*' --days 90"
    )
    gc.add_argument("--delete", action="store_true", help="carry the plan out (default: show it)")
    gc.add_argument(
        "--exclusive", action="store_true", help="state that no other project uses the remote"
    )
    gc.add_argument(
        "--as-fetched",
        action="store_true",
        help="do not ask git's remotes whether this clone is behind",
    )
    options.verbose(gc)
    options.retention(gc, "the revisions to keep")


def _for_snakemake(menu: Menu) -> None:
    for name in ("validate", "compile", "record", "stages"):
        handler = "stages_job.stages_job" if name == "stages" else f"jobs.{name}_job"
        example = "RUN 0" if name == "compile" else "RUN"
        job = menu.add(name, handler, f"the job of the rule `{name}`", example, json=False)
        job.add_argument("run", help="the run's name")
        if name == "compile":
            job.add_argument("batch", type=int)
        if name == "stages":
            job.add_argument("--no-ops", dest="has_ops", action="store_false")
