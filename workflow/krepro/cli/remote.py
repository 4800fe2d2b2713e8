"""Commands that change a remote."""

from argparse import Namespace

from krepro.cli import flags
from krepro.cli.output import conclude, print_json, print_lines, warn
from krepro.cli.progress import shown
from krepro.model.workspace import Workspace
from krepro.reports.wording import plural


def publish(arguments: Namespace) -> int:
    from krepro.operations import publish as publishing
    from krepro.operations.restore import restore

    workspace, narrowing = Workspace.find(), flags.narrowing(arguments)
    with shown("publish", is_verbose=arguments.verbose) as progress:
        if arguments.rev is None:
            result = publishing.publish(workspace, narrowing, progress)
        else:
            result = restore(workspace, arguments.rev, narrowing, progress)
    repaired = plural(len(result.repaired), "blob")
    summary = f"publish: {plural(result.folders, 'folder')} verified, {repaired} repaired"
    return conclude(
        arguments.json, result.findings, summary, folders=result.folders, repaired=result.repaired
    )


def gc(arguments: Namespace) -> int:
    from krepro.operations.gc.course import collect
    from krepro.reports import collection

    with shown("gc", is_verbose=arguments.verbose) as progress:
        result = collect(
            Workspace.find(),
            flags.retention(arguments),
            deletes=arguments.delete,
            asks_if_behind=not arguments.as_fetched,
            progress=progress,
        )
    warn(result.warnings)
    if arguments.json:
        print_json({"ok": True, **collection.as_json(result, is_deleted=arguments.delete)})
    else:
        print_lines(collection.as_lines(result, is_deleted=arguments.delete))
    return 0
