"""`krepro diff`: show what happened to the objects between two revisions."""

import sys
from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_json, warn


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "diff", run, "show what happened to the objects between revisions", example="HEAD~"
    )
    parser.add_argument("before", metavar="REV", help="the earlier revision; also A..B or A...B")
    parser.add_argument(
        "after", nargs="?", metavar="REV", help="the later revision (default: the working tree)"
    )
    parser.add_argument(
        "--format",
        choices=("terminal", "markdown", "csv", "json"),
        default="terminal",
        help="the layout of the output (default: terminal)",
    )
    shared_flags.add_filters(parser)


def run(arguments: Namespace) -> int:
    from krepro.history.diff import diff
    from krepro.model.workspace import Workspace
    from krepro.reports import diff as layout

    filters = shared_flags.read_filters(arguments)
    result = diff(Workspace.find(), arguments.before, arguments.after, filters)
    if arguments.json or arguments.format == "json":
        print_json({"ok": True, **layout.as_json(result)})
    elif arguments.format == "csv":
        warn(result.warnings)
        sys.stdout.write(layout.as_csv(result))
    elif arguments.format == "markdown":
        sys.stdout.write(layout.as_markdown(result))
    else:
        sys.stdout.write(layout.as_terminal(result))
    return 0
