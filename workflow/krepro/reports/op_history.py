"""Format the result of `krepro trace OP --history` as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.provenance.op_history import OpHistory, WorseCommit
from krepro.reports.wording import plural, table_lines

_OBJECTS_SHOWN = 5
_CAUSES_SHOWN = 3


def as_json(history: OpHistory) -> Json:
    """Return the history as the keys of the output of --json."""
    commits = [
        {
            "commit": asdict(worse.commit) if worse.commit else None,
            "on_another_branch": worse.is_on_another_branch,
            "regressions": list(map(asdict, worse.regressions)),
            "causes": worse.causes,
            "unreadable_locks": worse.unreadable_locks,
        }
        for worse in history.worse
    ]
    return {
        "op": history.op,
        "former_paths": history.former_paths,
        "changes": history.commit_count,
        "commits": commits,
        "notes": list(_notes(history)),
    }


def as_lines(history: OpHistory) -> Iterator[str]:
    """Yield a summary, and then each commit with the objects that it made worse."""
    formerly = f" (formerly {', '.join(history.former_paths)})" if history.former_paths else ""
    count = sum(bool(worse.regressions) for worse in history.worse)
    summary = f"{count:,} of {plural(history.commit_count, 'change')} made an object worse"
    if unjudged := sum(bool(worse.unreadable_locks) for worse in history.worse):
        summary += f"; {unjudged} could not be checked"
    yield f"{history.op}{formerly}: {summary}"
    for worse in history.worse:
        yield ""
        yield from _commit_lines(worse)
    yield from _notes(history)


def _commit_lines(worse: WorseCommit) -> Iterator[str]:
    title = "uncommitted"
    if commit := worse.commit:
        title = f"{commit.id[:12]}  {commit.date[:10]}  {commit.author}: {commit.subject}"
    yield title + (", on another branch" if worse.is_on_another_branch else "")
    for path in worse.unreadable_locks:
        yield f"  this krepro cannot read {path}"
    if worse.causes:
        hidden = len(worse.causes) - _CAUSES_SHOWN
        more = f"; and {hidden:,} more" if hidden > 0 else ""
        yield f"  cause: {'; '.join(worse.causes[:_CAUSES_SHOWN])}{more}"

    by_object: dict[str, list[str]] = {}
    for regression in worse.regressions:
        by_object.setdefault(regression.object, []).append(regression.description)
    rows = [(label, "; ".join(descriptions)) for label, descriptions in by_object.items()]
    yield from table_lines(rows[:_OBJECTS_SHOWN])
    if len(rows) > _OBJECTS_SHOWN:
        yield f"  and {len(rows) - _OBJECTS_SHOWN:,} more; --json lists them all"


def _notes(history: OpHistory) -> Iterator[str]:
    if history.is_shallow:
        yield "This clone is shallow, so older commits are missing; run `git fetch --unshallow`."
