"""`krepro publish`: check the objects, upload them, and verify the remote."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import json_fields, print_verdict
from krepro.cli.progress import show_progress
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "publish", run, "lint, check numerics, push, and verify the remote", example="--ops scale"
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--from-source",
        action="store_true",
        help="build what the remote lacks of HEAD, and upload what has the committed digests",
    )
    what.add_argument(
        "--rev",
        action="store_once",
        help="put this revision's objects back, compiling any that are lost",
    )
    parser.add_argument(
        "--skip-lint", action="store_true", help="upload objects without linting them first"
    )
    parser.add_argument(
        "--skip-numerics", action="store_true", help="upload objects without running them first"
    )
    shared_flags.add_unconfined(parser)
    shared_flags.add_filters(parser)
    shared_flags.add_jobs(parser, "check")
    shared_flags.add_verbose(parser)


def run(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.remote.from_source import publish_from_source
    from krepro.remote.publish import PublishOptions, publish
    from krepro.remote.restore import restore

    request = PublishOptions(
        filters=shared_flags.read_filters(arguments),
        checks_lint=not arguments.skip_lint,
        checks_numerics=not arguments.skip_numerics,
        is_trusted=arguments.unconfined,
        jobs=arguments.jobs,
        runner=shared_flags.read_runner(arguments),
    )
    with show_progress("publish", is_verbose=arguments.verbose) as progress:
        if arguments.from_source:
            result = publish_from_source(Workspace.find(), request, progress)
        elif arguments.rev is None:
            result = publish(Workspace.find(), request, progress)
        else:
            result = restore(Workspace.find(), arguments.rev, request, progress)

    summary = f"publish: {plural(result.folders, 'folder')} verified, "
    if arguments.from_source:
        compiled = plural(len(result.compiled), "object")
        summary += f"{len(result.uploaded)} of them uploaded; {compiled} compiled"
    else:
        summary += f"{plural(len(result.repaired), 'blob')} repaired"
    if arguments.skip_lint:
        summary += "; lint was skipped"
    else:
        summary += f"; {plural(result.passed_lint, 'object')} passed lint"
    if arguments.skip_numerics:
        summary += "; numerics were skipped"
    else:
        summary += f"; {plural(result.passed_numerics, 'object')} passed numerics"
    if result.not_covered:
        count = plural(len(result.not_covered), "object")
        summary += f"; {count} that no reference covers went unchecked"
    if result.no_reference:
        summary += f"; {plural(len(result.no_reference), 'op')} with no reference went unchecked"
    if result.not_pushed:
        summary += f"; {plural(len(result.not_pushed), 'folder')} not pushed, by `push: false`"
    return print_verdict(arguments.json, result.findings, summary, **json_fields(result))
