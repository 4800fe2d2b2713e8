"""Every command and flag. A handler is named as `module.function` within this package."""

import argparse

from krepro import __version__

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


def _names(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="NAMES", help=summary)


def _narrowing(parser: argparse.ArgumentParser) -> None:
    _names(parser, "--ops", "only these ops, separated by commas")
    _names(parser, "--targets", "only these targets")


def _selection(parser: argparse.ArgumentParser, out: str | None = None) -> None:
    _names(parser, "--arch", "only these architectures, such as gfx942,gfx1100")
    _names(parser, "--producer", "only the ops of these producers")
    if out:
        parser.add_argument("--out", metavar="DIR", help=f"in place of {out}")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="krepro",
        description="Reproducible, traceable ahead-of-time AMD GPU kernels for hipDNN.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"krepro {__version__}")
    commands = _Commands(parser)
    _add_workspace(commands)
    _add_stages(commands)
    _add_checks(commands)
    _add_jobs(commands.group("job", None))
    return parser


def _add_workspace(commands: _Commands) -> None:
    toolchain = commands.group("toolchain", "manage the pinned compilers")
    toolchain.add(
        "install", "workspace.install", "make or repair the toolchains that the locks pin"
    )
    digest = toolchain.add(
        "digest", "workspace.digest", "print the digest that pins a file or folder"
    )
    digest.add_argument("path", metavar="PATH")
    _narrowing(commands.add("status", "workspace.status", "say what is stale, and why"))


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
    _selection(
        commands.add("check-shards", "stages.check_shards", "check packed shards"), "build/install"
    )


def _add_checks(commands: _Commands) -> None:
    _narrowing(
        commands.add(
            "numerics", "checks.numerics", "run kernels on the CPU against their references"
        )
    )


def _add_jobs(jobs: _Commands) -> None:
    """The steps that Snakemake's rules run. They are not for direct use."""
    for name in ("vet", "compile", "record"):
        job = jobs.add(name, f"jobs.{name}_job", f"the {name} step of a regeneration", json=False)
        job.add_argument("output", help="the step's file in the run's folder")
