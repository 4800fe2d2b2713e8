"""A report's verdict, in words: what was checked, what was left out, and of which commit."""

import enum
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.audit.object_status import NumericsResult
from krepro.audit.overview import Overview
from krepro.model.finding import errors_in
from krepro.reports.grouping import by_cause
from krepro.reports.wording import plural

_NAMED = 5


class Level(enum.StrEnum):
    """Only a whole commit with its shards, and with no warning, is verified."""

    VERIFIED = "verified"
    PARTIAL = "partial"
    FAILED = "failed"


@dataclass(frozen=True)
class Verdict:
    """A headline, and a line for each thing that a reader must know with it."""

    level: Level
    headline: str
    details: dict[str, str]


def verdict_of(overview: Overview) -> Verdict:
    audit = overview.audit
    errors = errors_in(overview.findings)
    warnings = len(overview.findings) - len(errors)
    records = f"the records of {plural(len(overview.selection.folders), 'folder')}"
    read = sum(len(state.data.sound | state.data.unfit) for state in audit.states)
    counts = f"{plural(read, 'object')} and {plural(audit.shards, 'shard')}"
    details = {
        "Findings": f"{plural(len(errors), 'error')} and {plural(warnings, 'warning')}",
        "Checked": f"{counts}, and {records}",
        "Numerics": _numerics(overview),
        "Not checked": "; ".join([*_left_out(overview, read), "the remote and rebuilds"]),
        "Tree": _tree(overview),
    }
    if errors:
        causes = plural(len(by_cause(errors)), "cause")
        return Verdict(
            Level.FAILED, f"Failed: {plural(len(errors), 'error')}, from {causes}", details
        )
    limits = list(_limits(overview))
    if warnings:
        limits.append(f"with {plural(warnings, 'warning')}")
    if limits or overview.head is None:
        return Verdict(
            Level.PARTIAL,
            f"Partly verified: no error in {counts if read else records}, but {', and '.join(limits)}",
            details,
        )
    return Verdict(
        Level.VERIFIED, f"Verified: all {counts} of commit {overview.head.id[:12]}", details
    )


def _limits(overview: Overview) -> Iterator[str]:
    if overview.head is None:
        yield "nothing is committed"
    elif overview.uncommitted:
        yield "the tree has uncommitted changes"
    if not overview.audit.shards:
        yield "no shard was checked"
    elif overview.other_shards:
        yield f"{plural(len(overview.other_shards), 'shard')} left out"
    if overview.audit.left_out:
        yield f"{plural(len(overview.audit.left_out), 'folder')} left out"
    results = [each.numerics for each in overview.statuses.by_path.values()]
    if unchecked := results.count(NumericsResult.COULD_NOT_CHECK):
        yield f"numerics could not check {plural(unchecked, 'object')}"


def _numerics(overview: Overview) -> str:
    results = Counter(each.numerics for each in overview.statuses.by_path.values())
    counts = ", ".join(f"{each}: {results[each]:,}" for each in NumericsResult if results[each])
    return f"From the runs of `krepro numerics` where this page was made. Objects {counts or 0}"


def _left_out(overview: Overview, objects_read: int) -> Iterator[str]:
    audit = overview.audit
    if not overview.with_data:
        yield "the objects' bytes and the shards, as --no-data reads git alone"
    else:
        if unread := audit.objects - objects_read:
            yield f"{plural(unread, 'object')} whose recorded bytes are not there"
        if not audit.shards:
            yield "the shards; `snakemake` packs them"
        elif absent := [
            arch for arch in overview.selection.shards if arch not in audit.shard_passed
        ]:
            yield f"the shards {', '.join(absent)}"
    selected = {folder.op_path for folder in overview.selection.folders}
    left_out = overview.audit.left_out
    if ops := sorted({folder.op_path for folder in left_out} - selected):
        yield f"the ops {', '.join(ops)}"
    if folders := [folder.path for folder in left_out if folder.op_path in selected]:
        yield f"the folders {_the_first_few(folders)}"
    if overview.other_shards:
        yield f"the shards {', '.join(overview.other_shards)}"


def _tree(overview: Overview) -> str:
    head = overview.head
    if head is None:
        return "Nothing is committed, so this is no verdict on a commit"
    commit = f"{head.id[:12]} ({head.date[:10]}, {head.subject})"
    if not overview.uncommitted:
        return f"Clean, at {commit}"
    count = plural(len(overview.uncommitted), "uncommitted file")
    return f"Not that of {commit}, but with {count}: {_the_first_few(overview.uncommitted)}"


def _the_first_few(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
