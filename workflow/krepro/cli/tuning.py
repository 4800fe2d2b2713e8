"""`krepro tune`."""

from argparse import Namespace

from krepro.cli import flags
from krepro.cli.output import conclude
from krepro.cli.progress import shown
from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.reports.wording import plural
from krepro.tuning.import_timings import take
from krepro.tuning.measure import measure


def tune(arguments: Namespace) -> int:
    workspace, filters = Workspace.find(), flags.filters(arguments)
    table, library = flags.path(arguments.table), flags.path(arguments.hip_library)
    if table is None:
        with shown("tune", is_verbose=arguments.verbose) as progress:
            result = measure(workspace, filters, library, progress, again=arguments.again)
    elif library:
        raise KreproError("--from measures nothing; drop it, or --hip-library")
    else:
        result = take(workspace, filters, table, arguments.table, again=arguments.again)
    summary = (
        f"tune: {len(result.winners)} of {plural(result.requests, 'request')} have a winner "
        f"({plural(result.measured, 'new timing')}, {result.reused} reused); commit {', '.join(result.files)}"
    )
    return conclude(
        arguments.json,
        result.findings,
        summary,
        requests=result.requests,
        winners=result.winners,
        measured=result.measured,
        reused=result.reused,
        files=result.files,
    )
