"""`krepro descriptors`: the second stage, which writes hipDNN's descriptors."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import dormant_lines, print_verdict, warn_of_quarantined
from krepro.cli.shared_flags import optional_path


def register(menu: Menu) -> None:
    parser = menu.add_command("descriptors", run, "write hipDNN's descriptors", example="--check")
    shared_flags.add_out(parser, "where to write them", "build/descriptors")
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and fail on any difference"
    )
    shared_flags.add_filters(parser)
    shared_flags.add_allow_empty(parser)


def run(arguments: Namespace) -> int:
    from krepro.model import shard_layout
    from krepro.shards.outputs import display_path
    from krepro.stages.descriptors import descriptors

    workspace, selection = shared_flags.read_selection(arguments)
    out = optional_path(arguments.out) or workspace.root / shard_layout.DESCRIPTORS
    result = descriptors(workspace, selection, out, only_check=arguments.check)
    warn_of_quarantined(result.quarantined)
    state = "written" if result.has_changed else "is up to date"
    summary = (
        f"{dormant_lines(selection.dormant)}descriptors: {display_path(workspace, out)} {state}"
    )
    return print_verdict(
        arguments.json,
        result.findings,
        summary,
        written=result.has_changed,
        dormant=selection.dormant,
    )
