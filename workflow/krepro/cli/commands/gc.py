"""`krepro gc`: delete from the remote what no kept revision needs."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_json, print_lines, warn
from krepro.cli.progress import show_progress


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "gc",
        run,
        "free the remote of what no kept revision needs",
        example="--tags 'v*' --days 90",
    )
    parser.add_argument(
        "--delete", action="store_true", help="carry the plan out (default: only show it)"
    )
    parser.add_argument(
        "--exclusive", action="store_true", help="state that no other project uses the remote"
    )
    parser.add_argument(
        "--as-fetched",
        action="store_true",
        help="do not ask git's remotes whether this clone is behind",
    )
    shared_flags.add_verbose(parser)
    shared_flags.add_retention(parser, "the revisions to keep", "keep")


def run(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.remote.gc import collect_garbage
    from krepro.reports import gc as layout

    with show_progress("gc", is_verbose=arguments.verbose) as progress:
        result = collect_garbage(
            Workspace.find(),
            shared_flags.read_retention(arguments),
            deletes=arguments.delete,
            is_exclusive=arguments.exclusive,
            checks_for_unfetched_refs=not arguments.as_fetched,
            progress=progress,
        )
    warn(result.warnings)
    if arguments.json:
        print_json({"ok": True, **layout.as_json(result, is_deleted=arguments.delete)})
    else:
        print_lines(layout.as_lines(result, is_deleted=arguments.delete))
    return 0
