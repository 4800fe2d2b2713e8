"""Build the argument parser, with the commands grouped by who uses them."""

import argparse
import importlib
from collections.abc import Iterator

from krepro import __version__
from krepro.cli.menu import Menu
from krepro.cli.strict_parser import StrictParser

# The modules of `commands/`, under the headings of `krepro --help`.
_COMMANDS = {
    "For setting up": ("init", "toolchain", "completion", "schema", "cache"),
    "For kernel maintainers": ("status", "compile", "lint", "numerics", "tune"),
    "For kernels from elsewhere": ("import_objects", "adopt", "attach"),
    "For build engineers, after `dvc pull`": (
        "gate",
        "descriptors",
        "pack",
        "check_shards",
        "install_shards",
        "headers",
        "split",
        "cmake",
    ),
    "For reviewers and CI": ("diff", "report", "audit", "attest"),
    "For handing over and receiving": ("release", "verify"),
    "For anyone with a shipped file and a clone": ("trace", "rebuild", "kpack"),
    "For looking after the remote": ("publish", "gc", "job"),
}
_EPILOG = """\
`krepro COMMAND --help` gives a command's flags.
Exit codes: 0 all is well, 1 findings or a failed compile, 2 bad usage or set-up,
or a comparison that could not be made."""


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line."""
    parser = StrictParser(
        prog="krepro",
        description="Say which source made a precompiled AMD GPU kernel, and build it again.",
        epilog=_EPILOG,
    )
    parser.add_argument("--version", action="version", version=f"krepro {__version__}")
    parser.add_argument("--log", metavar="FILE", help="write the output to this file too")
    parser.set_defaults(json=False, value_error=None, before_run=None, after_failure=None)
    menu = Menu(parser)
    for heading, modules in _COMMANDS.items():
        menu.add_heading(heading)
        for module in modules:
            importlib.import_module(f"krepro.cli.commands.{module}").register(menu)
    return parser


def all_parsers(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yield a parser, and then the parsers of all commands below it."""
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from all_parsers(command)
