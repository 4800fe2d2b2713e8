"""`krepro rebuild`: build an artifact again from its commit, and compare the bytes."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_json, print_lines, warn
from krepro.cli.progress import show_progress
from krepro.errors import CouldNotCheckError


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "rebuild",
        run,
        "build an artifact or a release again from its commit, and compare",
        example="from-a-customer.bin",
    )
    shared_flags.add_artifact(parser)
    shared_flags.add_jobs(parser, "compile")
    shared_flags.add_verbose(parser)
    shared_flags.add_unconfined(parser)
    parser.add_argument(
        "--output",
        metavar="PATH",
        help="write what was rebuilt to this file, or for a release to this new folder",
    )
    parser.set_defaults(before_run=_delete_earlier_output)


def _delete_earlier_output(arguments: Namespace) -> None:
    from krepro.cli.stale_results import delete_earlier_object
    from krepro.release.rebuild import names_a_release, require_usable_output

    if arguments.output and names_a_release(arguments.what, None):
        require_usable_output(Path(arguments.what), Path(arguments.output))
    delete_earlier_object(arguments.output, input_path=arguments.what)


def run(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.provenance.rebuild import rebuild, write_output
    from krepro.provenance.recompile import CompileConditions
    from krepro.release.rebuild import names_a_release, rebuild_release
    from krepro.reports import rebuild as layout

    query = shared_flags.read_artifact(arguments)
    conditions = CompileConditions(jobs=arguments.jobs, is_trusted=arguments.unconfined)
    work = rebuild_release if names_a_release(query.what, query.entry) else rebuild
    with show_progress("rebuild", is_verbose=arguments.verbose) as progress:
        result = work(Workspace.find(), query, conditions, progress)
    if arguments.output:
        write_output(result, Path(arguments.output))

    warn(result.notes)
    if arguments.json:
        print_json({"ok": result.verdict == "identical", **layout.as_json(result)})
    else:
        print_lines(layout.as_lines(result))
    if result.mismatches:
        return 1
    return CouldNotCheckError.exit_code if result.unchecked else 0
