"""`krepro audit`: verify the whole chain, from sources to shards."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.cli.progress import show_progress
from krepro.cli.shared_flags import optional_path
from krepro.errors import KreproError
from krepro.reports.wording import plural

if TYPE_CHECKING:
    from krepro.audit.run_audit import Audit
    from krepro.audit.scope import Sample, Scope
    from krepro.remote.retention import Retention


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "audit",
        run,
        "verify the whole chain, from sources to shards",
        example="--remote --rebuild 20",
    )
    shared_flags.add_out(parser, "where the shards are", "build/install")
    parser.add_argument(
        "--no-data", action="store_true", help="work from git alone, and read no object or shard"
    )
    parser.add_argument(
        "--remote", action="store_true", help="read every blob on each pointer's remote"
    )
    parser.add_argument(
        "--revisions",
        action="store_true",
        help="with --remote: also read the blobs of the revisions that gc keeps",
    )
    parser.add_argument(
        "--rebuild",
        type=_count_or_all,
        metavar="N|all",
        help="compile a sample or all objects again with no cache, and compare",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="chooses the sample and its order (default: 0)"
    )
    parser.add_argument(
        "--repeat",
        type=shared_flags.positive_integer,
        default=1,
        metavar="N",
        help="rebuild each object N times",
    )
    parser.add_argument(
        "--since",
        action="store_once",
        metavar="REV",
        help="rebuild, lint and run every object that changed since HEAD branched from REV",
    )
    shared_flags.add_jobs(parser, "rebuild")
    shared_flags.add_verbose(parser)
    parser.add_argument(
        "--key",
        action="store_once",
        metavar="PUBLIC.pem",
        help="require a statement that this key has signed for each shard",
    )
    shared_flags.add_attestations(parser, "require a statement in this folder for each shard")
    parser.add_argument("--junit", metavar="FILE", help="also write the result as JUnit XML")
    shared_flags.add_filters(parser)
    shared_flags.add_retention(parser, "other revisions, as for gc", "with --remote: check")
    parser.set_defaults(before_run=_delete_earlier_junit_file)


def _count_or_all(text: str) -> int | str:
    return text if text == "all" else shared_flags.positive_integer(text)


def _delete_earlier_junit_file(arguments: Namespace) -> None:
    from krepro.cli.stale_results import delete_earlier_junit

    delete_earlier_junit(arguments.junit)


def run(arguments: Namespace) -> int:
    from krepro.audit.run_audit import audit
    from krepro.storage.files import write_result

    scope = _read_scope(arguments)
    workspace, selection = shared_flags.read_selection(arguments)
    with show_progress("audit", is_verbose=arguments.verbose) as progress:
        result = audit(workspace, selection, scope, progress)
    if arguments.junit:
        from krepro.reports.junit import junit

        write_result(Path(arguments.junit), junit(result))
    return print_verdict(
        arguments.json,
        result.findings,
        f"{_summary(result, scope, arguments.seed)} ({_coverage(result, scope)})",
        not_pushed=[folder.path for folder in result.not_pushed],
        checked=result.kinds,
        objects=result.objects,
        shards=result.shards,
        rebuilt=result.rebuilt,
        revisions=result.revisions.checked if result.revisions else [],
        left_out_revisions=result.revisions.commits_without_workspace if result.revisions else [],
        changes=_changes_as_json(result),
        left_out=[folder.path for folder in result.left_out],
    )


def _read_scope(arguments: Namespace) -> "Scope":
    from krepro.audit.scope import Scope, Since

    return Scope(
        data=not arguments.no_data,
        remote=arguments.remote,
        retention=_read_revisions(arguments),
        rebuild=_read_sample(arguments),
        since=None if arguments.since is None else Since(arguments.since, arguments.jobs),
        prefix=optional_path(arguments.out),
        attestations=optional_path(arguments.attestations),
        public_key=optional_path(arguments.key),
    )


def _read_revisions(arguments: Namespace) -> "Retention | None":
    """Return the other revisions whose blobs are to be checked, or None if no flag asks for any."""
    from krepro.remote.retention import Retention

    retention = shared_flags.read_retention(arguments)
    if retention == Retention() and not arguments.revisions:
        return None
    if not arguments.remote:
        raise KreproError("other revisions are checked on the remote alone; add --remote")
    return retention


def _read_sample(arguments: Namespace) -> "Sample | None":
    """Return which objects are to be rebuilt, or None without `--rebuild`."""
    from krepro.audit.scope import Sample

    if arguments.rebuild is not None:
        count = None if arguments.rebuild == "all" else arguments.rebuild
        runner = shared_flags.read_runner(arguments)
        return Sample(count, arguments.seed, arguments.repeat, arguments.jobs, runner)
    if arguments.repeat != 1 or arguments.seed:
        raise KreproError("--seed and --repeat need --rebuild")
    return None


def _summary(result: "Audit", scope: "Scope", seed: int) -> str:
    objects = plural(result.objects, "object")
    if scope.data:
        summary = f"audit: {objects} and {plural(result.shards, 'shard')} passed"
    else:
        summary = f"audit: the records of {objects} passed"
    if result.rebuilt:
        summary += f", {len(result.rebuilt)} rebuilt with seed {seed}"
    if changes := result.changes:
        summary += f"; {plural(len(changes.findings), 'folder')} changed since {changes.base[:12]}"
        if changes.findings:
            summary += f": {plural(len(changes.rebuilt), 'object')} rebuilt, "
            summary += (
                f"{changes.passed_lint} passed lint, {changes.passed_numerics} passed numerics"
            )
    return summary


def _changes_as_json(result: "Audit") -> dict[str, object] | None:
    changes = result.changes
    if changes is None:
        return None
    return {
        "base": changes.base,
        "folders": [folder.path for folder in changes.findings],
        "rebuilt": changes.rebuilt,
        "passed_lint": changes.passed_lint,
        "passed_numerics": changes.passed_numerics,
    }


def _coverage(result: "Audit", scope: "Scope") -> str:
    """Return the text that says what the audit checked, and what it left out."""
    parts = [", ".join(result.kinds)]
    if not scope.data:
        if result.changes and result.changes.findings:
            parts.append("the other folders' data was not read" + (" here" if scope.remote else ""))
        else:
            parts.append(
                "no data was read but the remote's" if scope.remote else "no data was read"
            )
    if result.revisions:
        checked, skipped = result.revisions.checked, result.revisions.commits_without_workspace
        parts.append(f"{plural(len(checked), 'revision')} of this clone, on the remote")
        if skipped:
            parts.append(f"{len(skipped)} left out, with no workspace at this path")
    if result.left_out:
        parts.append(f"{plural(len(result.left_out), 'folder')} left out")
    if result.not_pushed:
        parts.append(f"{plural(len(result.not_pushed), 'folder')} on no remote, by `push: false`")
    return "; ".join(parts)
