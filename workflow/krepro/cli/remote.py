"""Commands that change a remote."""

from argparse import Namespace

from krepro.cli import flags
from krepro.cli.output import conclude, facts_of, print_json, print_lines, warn
from krepro.cli.progress import shown
from krepro.model.workspace import Workspace
from krepro.reports.wording import plural


def publish(arguments: Namespace) -> int:
    from krepro.remote import publish as publishing
    from krepro.remote.restore import restore

    request = publishing.Request(
        filters=flags.filters(arguments),
        checks_numerics=not arguments.skip_numerics,
        is_trusted=arguments.unconfined,
        jobs=arguments.jobs,
    )
    with shown("publish", is_verbose=arguments.verbose) as progress:
        if arguments.rev is None:
            result = publishing.publish(Workspace.find(), request, progress)
        else:
            result = restore(Workspace.find(), arguments.rev, request, progress)
    repaired = plural(len(result.repaired), "blob")
    summary = f"publish: {plural(result.folders, 'folder')} verified, {repaired} repaired"
    if arguments.skip_numerics:
        summary += "; numerics were skipped"
    else:
        summary += f"; {plural(result.passed_numerics, 'object')} passed numerics"
    if result.not_pushed:
        summary += f"; {plural(len(result.not_pushed), 'folder')} not pushed, by `push: false`"
    return conclude(arguments.json, result.findings, summary, **facts_of(result))


def gc(arguments: Namespace) -> int:
    from krepro.remote.gc import collect
    from krepro.reports import gc

    with shown("gc", is_verbose=arguments.verbose) as progress:
        result = collect(
            Workspace.find(),
            flags.retention(arguments),
            deletes=arguments.delete,
            is_exclusive=arguments.exclusive,
            asks_if_behind=not arguments.as_fetched,
            progress=progress,
        )
    warn(result.warnings)
    if arguments.json:
        print_json({"ok": True, **gc.as_json(result, is_deleted=arguments.delete)})
    else:
        print_lines(gc.as_lines(result, is_deleted=arguments.delete))
    return 0
