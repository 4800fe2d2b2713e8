"""`krepro status`: say what a regeneration would compile, and why."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    menu.add_help_entry(
        "(snakemake)", "compile what is stale; without `regen`, pack it too", "snakemake regen"
    )
    parser = menu.add_command("status", run, "say what is stale, and why", example="--ops scale")
    shared_flags.add_filters(parser)


def run(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.regen.status import status

    result = status(Workspace.find(), shared_flags.read_filters(arguments))
    summary = f"status: {plural(result.unchanged, 'object')} up to date"
    if result.skipped:
        summary += f" and {plural(result.skipped, 'row')} skipped"
    if result.has_gaps:
        summary += ", as far as their inputs are known"
    return print_verdict(
        arguments.json,
        result.findings,
        summary,
        unchanged=result.unchanged,
        skipped=result.skipped,
        to_build=sum(map(len, result.stale.values())),
        stale=[{"path": folder.path, "objects": names} for folder, names in result.stale.items()],
    )
