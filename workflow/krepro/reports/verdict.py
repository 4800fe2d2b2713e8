"""Sum up a report in a verdict: what was checked, what was left out, and at which commit."""

import enum
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from krepro.audit.object_status import LintResult, NumericsResult
from krepro.audit.overview import Overview
from krepro.model.finding import errors_in
from krepro.reports.grouping import group_by_cause
from krepro.reports.wording import plural

_MAX_NAMES_SHOWN = 5


class Level(enum.StrEnum):
    """The overall outcome of a report.

    Only a whole commit, checked with its shards and without a warning, counts as verified.
    """

    VERIFIED = "verified"
    PARTIAL = "partial"
    FAILED = "failed"


@dataclass(frozen=True)
class Verdict:
    """A report's headline, with the details that a reader needs to interpret it."""

    level: Level
    headline: str
    details: dict[str, str]  # by label


def verdict_of(overview: Overview) -> Verdict:
    """Return the verdict that heads the report and that `krepro report` prints."""
    audit = overview.audit
    errors = errors_in(overview.findings)
    warning_count = len(overview.findings) - len(errors)
    records = f"the records of {plural(len(overview.selection.folders), 'folder')}"
    objects_read = sum(len(state.data.sound | state.data.unfit) for state in audit.states)
    counts = f"{plural(objects_read, 'object')} and {plural(audit.shards, 'shard')}"
    not_checked = [*_not_checked(overview, objects_read), "the remote and rebuilds"]
    details = {
        "Findings": f"{plural(len(errors), 'error')} and {plural(warning_count, 'warning')}",
        "Checked": f"{counts}, and {records}",
        "Lint": _describe_results("lint", _count_lint(overview), LintResult),
        "Numerics": _describe_results("numerics", _count_numerics(overview), NumericsResult),
        "Not checked": "; ".join(not_checked),
        "Tree": _describe_tree(overview),
    }

    if errors:
        causes = plural(len(group_by_cause(errors)), "cause")
        headline = f"Failed: {plural(len(errors), 'error')}, from {causes}"
        return Verdict(Level.FAILED, headline, details)

    caveats = list(_caveats(overview, warning_count))
    if caveats:
        checked = counts if objects_read else records
        headline = f"Partly verified: no error in {checked}, but {', and '.join(caveats)}"
        return Verdict(Level.PARTIAL, headline, details)

    assert overview.head is not None  # Having no commit is a caveat.
    headline = f"Verified: all {counts} of commit {overview.head.id[:12]}"
    return Verdict(Level.VERIFIED, headline, details)


def _caveats(overview: Overview, warning_count: int) -> Iterator[str]:
    """Yield each reason why a report without errors is only partly verified."""
    if overview.head is None:
        yield "nothing is committed"
    elif overview.uncommitted:
        yield "the tree has uncommitted changes"
    if not overview.audit.shards:
        yield "no shard was checked"
    elif overview.other_shards:
        yield f"the selection leaves out {plural(len(overview.other_shards), 'shard')}"
    if overview.audit.left_out:
        yield f"the selection leaves out {plural(len(overview.audit.left_out), 'folder')}"
    if unchecked := _count_lint(overview)[LintResult.COULD_NOT_CHECK]:
        yield f"lint could not check {plural(unchecked, 'object')}"
    if unchecked := _count_numerics(overview)[NumericsResult.COULD_NOT_CHECK]:
        yield f"numerics could not check {plural(unchecked, 'object')}"
    if unchecked := _count_numerics(overview)[NumericsResult.NOT_COVERED]:
        yield f"no reference covers {plural(unchecked, 'object')}"
    if warning_count:
        yield f"the checks gave {plural(warning_count, 'warning')}"


def _count_lint(overview: Overview) -> Counter[str]:
    return Counter(status.lint for status in overview.statuses.by_path.values())


def _count_numerics(overview: Overview) -> Counter[str]:
    return Counter(status.numerics for status in overview.statuses.by_path.values())


def _describe_results(command: str, counts: Counter[str], results: Iterable[str]) -> str:
    if not counts:
        return "No objects"
    parts = [f"{result}: {counts[result]:,}" for result in results if counts[result]]
    return (
        f"Objects by their last result of `krepro {command}` on the machine that made this page "
        f"({', '.join(parts)})"
    )


def _not_checked(overview: Overview, objects_read: int) -> Iterator[str]:
    """Yield a phrase for each part of the workspace that the audit did not check."""
    audit = overview.audit
    if overview.with_data:
        if unread_count := audit.objects - objects_read:
            yield f"{plural(unread_count, 'object')} whose recorded bytes are not there"
        unread_shards = [
            arch for arch in overview.selection.shards if arch not in audit.shard_passed
        ]
        if not audit.shards:
            yield "the shards (`snakemake` packs them)"
        elif unread_shards:
            yield f"the shards {', '.join(unread_shards)}"
    else:
        yield "the objects' bytes and the shards, as --no-data reads only the files in git"

    selected_ops = {folder.op_path for folder in overview.selection.folders}
    other_ops = sorted({folder.op_path for folder in audit.left_out} - selected_ops)
    other_folders = [folder.path for folder in audit.left_out if folder.op_path in selected_ops]
    if other_ops:
        yield f"the ops {', '.join(other_ops)}"
    if other_folders:
        yield f"the folders {_list_first_few(other_folders)}"
    if overview.other_shards:
        yield f"the shards {', '.join(overview.other_shards)}"


def _describe_tree(overview: Overview) -> str:
    """Return a sentence that says whether the working tree matches HEAD."""
    head = overview.head
    if head is None:
        return "Nothing is committed, so this is no verdict on a commit"
    commit = f"{head.id[:12]} ({head.date[:10]}, {head.subject})"
    if not overview.uncommitted:
        return f"Clean, at {commit}"
    count = plural(len(overview.uncommitted), "uncommitted file")
    return f"Differs from {commit} in {count}: {_list_first_few(overview.uncommitted)}"


def _list_first_few(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MAX_NAMES_SHOWN])
    if len(names) > _MAX_NAMES_SHOWN:
        text += f" and {len(names) - _MAX_NAMES_SHOWN} more"
    return text
