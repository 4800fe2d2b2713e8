"""`krepro tune`: find the fastest object of each request."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.cli.progress import show_progress
from krepro.cli.shared_flags import optional_path
from krepro.errors import KreproError
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "tune",
        run,
        "time the candidates on a GPU, and record the winners",
        example="--ops conv_fwd",
    )
    shared_flags.add_filters(parser)
    shared_flags.add_verbose(parser)
    shared_flags.add_hip_library(parser)
    parser.add_argument(
        "--from", dest="table", metavar="FILE", help="take the timings from this CSV file instead"
    )
    parser.add_argument(
        "--again",
        action="store_true",
        help="measure everything again; with --from, drop the timings of another device or source",
    )


def run(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.tuning.import_timings import import_timings
    from krepro.tuning.measure import measure_timings

    workspace, filters = Workspace.find(), shared_flags.read_filters(arguments)
    table, library = optional_path(arguments.table), optional_path(arguments.hip_library)
    if table is None:
        with show_progress("tune", is_verbose=arguments.verbose) as progress:
            result = measure_timings(workspace, filters, library, progress, again=arguments.again)
    elif library:
        raise KreproError("--from measures nothing, so it takes no --hip-library; drop one of them")
    else:
        result = import_timings(workspace, filters, table, arguments.table, again=arguments.again)
    summary = (
        f"tune: {len(result.winners)} of {plural(result.requests, 'request')} have a winner "
        f"({plural(result.measured, 'new timing')}, {result.reused} reused); "
        f"commit {', '.join(result.files)}"
    )
    return print_verdict(
        arguments.json,
        result.findings,
        summary,
        requests=result.requests,
        winners=result.winners,
        measured=result.measured,
        reused=result.reused,
        files=result.files,
    )
