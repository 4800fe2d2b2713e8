"""`krepro lint`: check machine code for missing waits, hazards and errata, without running it."""

from argparse import Namespace
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.cli.progress import show_progress
from krepro.errors import KreproError
from krepro.model.progress import Progress
from krepro.reports.wording import left_out_phrases, plural

if TYPE_CHECKING:
    from krepro.lint.summary import LintSummary


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "lint", run, "find missing waits and hazards in machine code", example="vendor/kernels/"
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="an object, library, archive, wheel or folder (default: the workspace's objects)",
    )
    parser.add_argument(
        "--rev",
        action="store_once",
        help="check this commit's objects, or with A..B those that B adds",
    )
    parser.add_argument(
        "--history", action="store_true", help="check every object that was ever committed"
    )
    parser.add_argument("--sarif", metavar="FILE", help="write the findings as SARIF too")
    shared_flags.add_lines(parser)
    shared_flags.add_unconfined(parser)
    shared_flags.add_filters(parser)
    shared_flags.add_name_list(parser, "--names", "only these objects; * is any text")
    shared_flags.add_jobs(parser, "check")
    shared_flags.add_verbose(parser)
    parser.set_defaults(before_run=_delete_earlier_log)


def _delete_earlier_log(arguments: Namespace) -> None:
    if arguments.sarif:
        from krepro.cli.stale_results import delete_earlier_sarif

        delete_earlier_sarif(arguments.sarif)


def run(arguments: Namespace) -> int:
    from pathlib import Path

    from krepro.reports import findings as layout
    from krepro.storage.files import is_stream, write_result

    log = Path(arguments.sarif or "")
    if log.is_file() and log.stat().st_size and not is_stream(log):
        raise KreproError(f"--sarif: {arguments.sarif} is not a log of krepro; name another file")
    with show_progress("lint", is_verbose=arguments.verbose) as progress:
        result = _lint(arguments, progress)
    if arguments.lines:
        from krepro.model.workspace import Workspace
        from krepro.provenance.finding_origins import with_origins
        from krepro.provenance.recompile import CompileConditions

        conditions = CompileConditions(arguments.jobs, is_trusted=arguments.unconfined)
        result.findings = with_origins(Workspace.find(), result.findings, conditions)
    if arguments.sarif:
        import json

        from krepro.reports.sarif import sarif

        write_result(log, f"{json.dumps(sarif(result))}\n".encode())

    accepted = [layout.as_json(one.finding) | {"reason": one.reason} for one in result.accepted]
    code = print_verdict(
        arguments.json,
        result.findings,
        _summary(result),
        objects=result.objects,
        clean=result.clean,
        faulty=result.faulty,
        not_checked=result.not_checked,
        cached=result.cached,
        ignored_files=result.left_out.other_files,
        not_selected=result.left_out.not_selected,
        without_kernels=result.left_out.without_kernels,
        accepted=accepted,
    )
    if code and result.objects and not arguments.json:
        print(_summary(result))
    return code


def _lint(arguments: Namespace, progress: Progress) -> "LintSummary":
    filters = shared_flags.read_filters(arguments)
    is_about_history = arguments.rev is not None or arguments.history
    if arguments.unconfined and not (is_about_history or arguments.lines):
        raise KreproError(
            "--unconfined is for --rev, --history and --lines; add one of those, or drop it"
        )
    if arguments.paths:
        from krepro.lint.files import lint_files

        if is_about_history or filters.needs_workspace:
            raise KreproError(
                "only --targets, --arch and --names select objects in a PATH; "
                "drop the other flags, or the PATH"
            )
        if arguments.lines:
            raise KreproError(
                "--lines needs a workspace's objects; for a file, use `krepro trace FILE --pc ADDRESS`"
            )
        return lint_files(arguments.paths, filters, arguments.jobs, progress)

    from krepro.model.workspace import Workspace

    workspace = Workspace.find()
    if not is_about_history:
        from krepro.lint.recorded import lint_workspace

        runner = shared_flags.read_runner(arguments)
        return lint_workspace(workspace, filters, arguments.jobs, progress, runner)

    from krepro.provenance.past_lint import Revisions, lint_revisions
    from krepro.provenance.recompile import CompileConditions

    revisions = Revisions(arguments.rev, arguments.history)
    conditions = CompileConditions(arguments.jobs, is_trusted=arguments.unconfined)
    return lint_revisions(workspace, revisions, filters, conditions, progress)


def _summary(result: "LintSummary") -> str:
    if not result.objects:
        return "lint: that range adds no object"
    parts = [f"{result.clean:,} of {plural(result.objects, 'object')} clean"]
    if result.faulty:
        parts.append(f"{result.faulty:,} with findings")
    if result.not_checked:
        parts.append(f"{result.not_checked:,} not checked")
    parts += left_out_phrases(result.left_out)
    if result.accepted:
        parts.append(f"{plural(len(result.accepted), 'finding')} accepted in op.yaml")
    return f"lint: {', '.join(parts)} ({result.cached:,} from the cache)"
