"""`krepro report`."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import flags
from krepro.cli.output import conclude
from krepro.errors import KreproError, explain
from krepro.model.workspace import Workspace
from krepro.reports import void_page
from krepro.storage.files import read_if_present, write_atomically

_USUAL_FILE = "build/report.html"


def report(arguments: Namespace) -> int:
    """An earlier page goes first, so that it cannot pass for this one however the command ends."""
    path = flags.out(arguments) or (Workspace.root_above(Path.cwd()) or Path.cwd()) / _USUAL_FILE
    has_an_earlier_page = void_page.is_a_report(read_if_present(path) or b"")
    if has_an_earlier_page:
        write_atomically(path, void_page.page("It is still being made, or it was cut short."))
    try:
        return _write(arguments, path)
    except (KreproError, OSError) as error:
        if has_an_earlier_page:
            write_atomically(path, void_page.page(explain(error)))
        raise


def _write(arguments: Namespace, path: Path) -> int:
    from krepro.operations.overview import overview
    from krepro.operations.shards.outputs import shown
    from krepro.reports.page import page
    from krepro.reports.verdict import verdict_of

    workspace, selection = flags.selected(arguments)
    found = overview(
        workspace, selection, with_data=not arguments.no_data, own_file=shown(workspace, path)
    )
    write_atomically(path, page(found))
    verdict = verdict_of(found)
    summary = f"{verdict.headline}\nreport: {shown(workspace, path)}"
    return conclude(arguments.json, [], summary, file=str(path), verdict=verdict.level)
