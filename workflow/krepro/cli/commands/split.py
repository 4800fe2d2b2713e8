"""`krepro split`: divide an install tree into a part for each architecture and a generic part."""

from argparse import Namespace
from pathlib import Path

from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "split", run, "divide an install tree by architecture", example="build/install parts"
    )
    parser.add_argument("prefix", metavar="PREFIX", help="the install tree")
    parser.add_argument("out", metavar="OUT", help="the folder that gets <arch>/ and generic/")


def run(arguments: Namespace) -> int:
    from krepro.install.split import split

    parts = split(Path(arguments.prefix), Path(arguments.out))
    summary = "\n".join(f"{name}: {plural(count, 'file')}" for name, count in parts.items())
    return print_verdict(arguments.json, [], summary, parts=parts)
