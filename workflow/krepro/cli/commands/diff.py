"""`krepro diff`: show what happened to the objects between two revisions, or between two files."""

import os
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_json, print_lines, print_status, print_verdict, warn
from krepro.cli.progress import show_progress
from krepro.errors import CouldNotCheckError, KreproError

if TYPE_CHECKING:
    from krepro.model.finding import Finding
    from krepro.model.regression import RegressionKind

_LIBRARY = re.compile(r"\.(so(\.\d+)*|a|o|whl|kpack)$")


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "diff", run, "show what happened to the objects between revisions", example="HEAD~ --isa"
    )
    parser.add_argument(
        "before", metavar="REV", help="the earlier revision; also A..B, A...B, or a file of objects"
    )
    parser.add_argument(
        "after",
        nargs="?",
        metavar="REV",
        help="the later revision (default: the working tree), or a second file",
    )
    parser.add_argument("--isa", action="store_true", help="show the instructions that changed too")
    parser.add_argument(
        "--fail-on",
        action="append",
        default=[],
        metavar="KINDS",
        help="exit 1 if any of these got worse: spills,scratch,occupancy,abi,removed",
    )
    parser.add_argument(
        "--accept",
        action="store_once",
        metavar="REASON",
        help="write a file that accepts what --fail-on finds, for this change only",
    )
    parser.add_argument(
        "--format",
        choices=("terminal", "markdown", "csv", "json"),
        default="terminal",
        help="the layout of the output (default: terminal)",
    )
    shared_flags.add_filters(parser)
    shared_flags.add_name_list(parser, "--names", "only these objects; * is any text")
    shared_flags.add_jobs(parser, "compare")
    shared_flags.add_unconfined(parser)
    shared_flags.add_verbose(parser)


def run(arguments: Namespace) -> int:
    from krepro.model.spelling import split_names
    from krepro.review.gate import parse_kinds

    kinds = parse_kinds(split_names(*arguments.fail_on)) if arguments.fail_on else []
    layout = "json" if arguments.json else arguments.format
    if arguments.accept and not kinds:
        raise KreproError("--accept is for what --fail-on finds; add that flag")
    if arguments.accept == "REASON":
        raise KreproError("--accept needs a reason; say in quotes why the regressions are worth it")
    if arguments.unconfined and not arguments.isa:
        raise KreproError("--unconfined is for --isa; add that flag, or drop it")
    if _names_files(arguments):
        return _compare_files(arguments, kinds, layout)
    return _compare_revisions(arguments, kinds, layout)


def _names_files(arguments: Namespace) -> bool:
    """Return whether the arguments are files. A missing one counts if its name is that of an object."""
    from krepro.storage.source_tree import OBJECT_SUFFIXES

    names = list(filter(None, [arguments.before, arguments.after]))
    has_suffix = any(name.lower().endswith(OBJECT_SUFFIXES) for name in names)
    has_suffix |= any(_LIBRARY.search(name) and os.path.isfile(name) for name in names)
    if has_suffix and len(names) == 1:
        raise KreproError(f"{names[0]}: is one file; give two files, or one or two revisions")
    if has_suffix:
        _refuse_a_revision(*names)
    return has_suffix or (len(names) == 2 and all(map(os.path.isfile, names)))


def _refuse_a_revision(first: str, second: str) -> None:
    """Raise KreproError if one of two arguments is an object's file, and the other a revision."""
    from pathlib import Path

    from krepro.storage.git import Git

    git = Git(Path.cwd())
    for name, file in ((first, second), (second, first)):
        if not os.path.lexists(name) and git.prefix is not None and git.commit_named(name):
            raise KreproError(
                f"the revision {name} cannot be compared with the file {file}; give two files, or "
                f"run `krepro diff {shlex.quote(name)} --isa` and select the object with --names"
            )


def _compare_files(arguments: Namespace, kinds: Sequence["RegressionKind"], layout: str) -> int:
    from krepro.model.repairs import Advice
    from krepro.reports import container_diff, file_diff, markdown
    from krepro.review.container_diff import add_instructions, diff_containers
    from krepro.review.file_diff import diff_files, is_container
    from krepro.review.gate import apply_gate

    filters = shared_flags.read_filters(arguments)
    if filters.needs_workspace or arguments.accept or layout == "csv":
        raise KreproError(
            "--ops, --producer, --without, --accept and CSV are for revisions; "
            "drop them to compare two files"
        )
    findings = []
    if is_container(arguments.before) or is_container(arguments.after):
        both = diff_containers(arguments.before, arguments.after, filters)
        if arguments.isa:
            with show_progress("diff", is_verbose=arguments.verbose) as progress:
                add_instructions(both, filters.wanted_arches, arguments.jobs, progress)
        assessment, findings = both.assessment, both.findings
        fields, lines = container_diff.as_json(both), list(container_diff.as_lines(both))
    elif filters.flags:
        raise KreproError(
            "filters are for revisions and libraries; drop them to compare two objects"
        )
    else:
        result = diff_files(arguments.before, arguments.after)
        assessment = result.assessment
        fields, lines = file_diff.as_json(result), list(file_diff.as_lines(result))

    gate = apply_gate(kinds, assessment.regressions, [])
    failures = gate.findings(Advice("fix the kernel, or leave that kind out of --fail-on"))
    if layout == "json":
        print_verdict(as_json=True, findings=failures + findings, summary="", **fields)
    else:
        if layout == "markdown":
            print(markdown.fitted_code_block(lines, "diff"))
        else:
            print_lines(lines)
        _print_findings(failures + findings, layout)
    if failures:
        return 1
    return CouldNotCheckError.exit_code if findings else 0


def _compare_revisions(arguments: Namespace, kinds: Sequence["RegressionKind"], layout: str) -> int:
    from krepro.model.finding import Code
    from krepro.model.workspace import Workspace
    from krepro.provenance.recompile import CompileConditions
    from krepro.reports import diff, findings
    from krepro.review.review import ReviewRequest, review

    if arguments.isa and layout == "csv":
        raise KreproError("a CSV table has no place for --isa; choose another --format")
    conditions = CompileConditions(arguments.jobs, is_trusted=arguments.unconfined)
    request = ReviewRequest(
        before=arguments.before,
        after=arguments.after,
        filters=shared_flags.read_filters(arguments),
        fail_on=kinds,
        reason=arguments.accept,
        isa_conditions=conditions if arguments.isa else None,
    )
    with show_progress("diff", is_verbose=arguments.verbose) as progress:
        result = review(Workspace.find(), request, progress)

    if layout == "json":
        listed = list(map(findings.as_json, result.findings))
        print_json({"ok": not result.findings, **diff.as_json(result), "findings": listed})
    else:
        if layout == "csv":
            warn(result.diff.warnings)
            sys.stdout.write(diff.as_csv(result.diff))
        else:
            sys.stdout.write(
                diff.as_markdown(result) if layout == "markdown" else diff.as_terminal(result)
            )
        _print_findings(result.findings, layout)
    print_status(*result.notes)

    codes = {finding.code for finding in result.findings}
    if codes == {Code.CODE_NOT_COMPARED}:
        return CouldNotCheckError.exit_code
    return 1 if codes else 0


def _print_findings(findings: Sequence["Finding"], layout: str) -> int:
    """Print the findings, and return the exit code. Beside Markdown and CSV, they go to stderr."""
    from krepro.reports.findings import as_lines
    from krepro.reports.wording import plural

    if not findings:
        return 0
    lines = [*as_lines(findings), plural(len(findings), "finding")]
    if layout == "terminal":
        print_lines(["", *lines])
    else:
        print_status(*lines)
    return 1
