"""`krepro report`."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import flags
from krepro.cli.earlier_results import page_path, withdraw_page
from krepro.cli.output import conclude
from krepro.errors import KreproError, explain
from krepro.model.finding import errors_in
from krepro.storage.files import write_atomically


def report(arguments: Namespace) -> int:
    path = page_path(arguments.out)
    try:
        return _write(arguments, path)
    except (KreproError, OSError) as error:
        withdraw_page(path, explain(error))
        raise


def _write(arguments: Namespace, path: Path) -> int:
    from krepro.audit.overview import overview
    from krepro.reports.page import page
    from krepro.reports.verdict import verdict_of
    from krepro.shards.outputs import shown

    workspace, selection = flags.selected(arguments)
    found = overview(
        workspace, selection, with_data=not arguments.no_data, own_file=shown(workspace, path)
    )
    write_atomically(path, page(found))
    verdict = verdict_of(found)
    summary = f"{verdict.headline}\nreport: {shown(workspace, path)}"
    errors = errors_in(found.findings)
    code = conclude(arguments.json, errors, summary, file=str(path), verdict=verdict.level)
    if errors and not arguments.json:
        print(summary)
    return code
