"""`krepro release`: write a tarball, an SBOM and a statement for each architecture."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.cli.progress import show_progress
from krepro.cli.shared_flags import optional_path
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "release",
        run,
        "check HEAD, and write tarballs, SBOMs and signed statements",
        example="--out ../v1 --key ../key.pem",
    )
    parser.add_argument(
        "--out", action="store_once", required=True, metavar="DIR", help="a new or empty folder"
    )
    parser.add_argument(
        "--key",
        action="store_once",
        metavar="PRIVATE.pem",
        help="sign the statements with this key",
    )
    shared_flags.add_jobs(parser, "check")
    shared_flags.add_verbose(parser)
    shared_flags.add_filters(parser)


def run(arguments: Namespace) -> int:
    from krepro.model.finding import errors_in
    from krepro.release.make import ReleaseOptions, release
    from krepro.reports import release as layout

    workspace, selection = shared_flags.read_selection(arguments)
    options = ReleaseOptions(
        Path(arguments.out).resolve(), optional_path(arguments.key), arguments.jobs
    )
    with show_progress("release", is_verbose=arguments.verbose) as progress:
        result = release(workspace, selection, options, progress)

    lines = []
    is_written = not errors_in(result.findings)
    if is_written:
        signed = "signed" if options.key else "NOT SIGNED, as no --key was given"
        summary = f"release: {layout.describe(result.verified)}, in {arguments.out}; {signed}"
        if result.left_out:
            summary += f"; {plural(len(result.left_out), 'folder')} left out"
        lines = [summary, *layout.check_lines(result.verified)]
    return print_verdict(
        arguments.json,
        result.findings,
        "\n".join(lines),
        commit=result.commit,
        signed=is_written and options.key is not None,
        **layout.as_json(result.verified),
        left_out=[folder.path for folder in result.left_out],
    )
