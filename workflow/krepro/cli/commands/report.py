"""`krepro report`: audit the workspace, and write the result as one HTML page."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.errors import KreproError, explain

if TYPE_CHECKING:
    from krepro.model.workspace import Workspace
    from krepro.reports.page import Comparison


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "report", run, "write one HTML page about the catalog", example="--out report.html"
    )
    parser.add_argument("--out", metavar="FILE", help="the page (default: build/report.html)")
    parser.add_argument("--no-data", action="store_true", help="work from git alone")
    parser.add_argument(
        "--compare",
        action="store_once",
        metavar="REV",
        help="also show what changed since REV, or in a range such as v1..v2",
    )
    shared_flags.add_filters(parser)
    parser.set_defaults(before_run=_invalidate_earlier_report)


def _invalidate_earlier_report(arguments: Namespace) -> None:
    from krepro.cli.stale_results import invalidate_report, report_path

    invalidate_report(report_path(arguments.out), "It is still being made, or it ended early.")


def run(arguments: Namespace) -> int:
    from krepro.cli.stale_results import invalidate_report, report_path

    path = report_path(arguments.out)
    try:
        return _write_report(arguments, path)
    except (KreproError, OSError) as error:
        invalidate_report(path, explain(error))
        raise


def _write_report(arguments: Namespace, path: Path) -> int:
    from krepro.audit.overview import overview
    from krepro.model.finding import errors_in
    from krepro.reports.page import page
    from krepro.reports.verdict import verdict_of
    from krepro.shards.outputs import display_path
    from krepro.storage.files import write_atomically, write_result

    workspace, selection = shared_flags.read_selection(arguments)
    comparison = None if arguments.compare is None else _compare(workspace, arguments)
    result = overview(
        workspace,
        selection,
        with_data=not arguments.no_data,
        report_path=display_path(workspace, path),
    )
    write = write_result if arguments.out else write_atomically
    write(path, page(result, comparison))

    verdict = verdict_of(result)
    summary = f"{verdict.headline}\nreport: {display_path(workspace, path)}"
    errors = errors_in(result.findings)
    code = print_verdict(arguments.json, errors, summary, file=str(path), verdict=verdict.level)
    if errors and not arguments.json:
        print(summary)  # the page exists after a failure too, so say where
    return code


def _compare(workspace: "Workspace", arguments: Namespace) -> "Comparison":
    """Return the comparison that `--compare` asks for. Only this part of a report needs pandas."""
    from krepro.provenance.revisions import History
    from krepro.reports.diff import as_tables, summary_lines
    from krepro.reports.page import Comparison
    from krepro.review.diff import diff

    filters = shared_flags.read_filters(arguments)
    changed = diff(History(workspace), arguments.compare, None, filters)
    return Comparison(list(summary_lines(changed)), as_tables(changed))
