"""`krepro attach`: compare an adopted op's objects with the source that it has been given."""

from argparse import Namespace
from dataclasses import replace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_lines, print_status, print_verdict, warn, warn_of_quarantined
from krepro.cli.progress import show_progress
from krepro.errors import CheckFailedError, KreproError
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "attach", run, "compare an adopted op's objects with its new source", example="rmsnorm"
    )
    parser.add_argument("op", metavar="OP", help="the adopted op")
    shared_flags.add_name_list(
        parser, "--accept", "replace these objects with what the source gives; * is any text"
    )
    shared_flags.add_name_list(parser, "--targets", "accept only for these targets")
    shared_flags.add_name_list(parser, "--arch", "accept only what runs on these architectures")
    shared_flags.add_jobs(parser, "compile")
    shared_flags.add_verbose(parser)


def run(arguments: Namespace) -> int:
    from krepro.intake.attach import attach
    from krepro.model.spelling import split_names
    from krepro.model.workspace import Workspace
    from krepro.reports import regeneration

    names = tuple(split_names(*arguments.accept))
    if (arguments.targets or arguments.arch) and not names:
        raise KreproError("--targets and --arch only limit --accept; add --accept, or drop them")
    accepted = replace(shared_flags.read_filters(arguments), names=names) if names else None
    with show_progress("attach", is_verbose=arguments.verbose) as progress:
        result = attach(Workspace.find(), arguments.op, accepted, arguments.jobs, progress)

    warn(result.summary.warnings)
    warn_of_quarantined(result.summary.quarantined)
    if result.summary.failures:
        print_status(*regeneration.failure_lines(result.summary.failures))
        raise CheckFailedError(
            "a new row failed, so nothing was recorded; fix it, and attach again"
        )
    if not arguments.json:
        if result.linker_comment:
            print_lines([f"toolchain.linker_comment is now {result.linker_comment!r}"])
        print_lines(f"identical: {label}" for label in result.identical)
        print_lines(f"accepted: {label}" for label in result.accepted)
    summary = (
        f"attach: {plural(len(result.identical), 'object')} identical, "
        f"{len(result.accepted)} accepted, {len(result.kept)} kept as shipped"
    )
    return print_verdict(
        arguments.json,
        result.findings,
        summary,
        linker_comment=result.linker_comment,
        identical=result.identical,
        accepted=result.accepted,
        kept=list(result.kept),
    )
