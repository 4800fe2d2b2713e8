"""`krepro gate`: the first stage, which verifies the objects and their sources."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import dormant_lines, print_verdict
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "gate", run, "verify the objects and their sources", example="--targets gfx942"
    )
    shared_flags.add_filters(parser)
    shared_flags.add_allow_empty(parser)


def run(arguments: Namespace) -> int:
    from krepro.stages.gate import gate

    workspace, selection = shared_flags.read_selection(arguments)
    findings = gate(workspace, selection)
    summary = dormant_lines(selection.dormant) + (
        f"gate: {plural(len(selection.folders), 'folder')} verified against digests and sources"
    )
    return print_verdict(arguments.json, findings, summary, dormant=selection.dormant)
