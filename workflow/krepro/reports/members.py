"""Format what `krepro trace` found in a library, a static archive, a wheel or a bundle."""

from collections import Counter
from collections.abc import Iterator

from krepro.common import Json
from krepro.provenance.members import Member
from krepro.provenance.trace import Trace
from krepro.reports.wording import left_out_phrases, plural, table_lines

_MOST_SYMBOL_CHARACTERS = 60
_TOTALS = {
    "built": "built here",
    "imported": "imported",
    "unknown": "unknown to this repository",
    "unread": "not read",
}


def as_json(member: Member) -> Json:
    """Return one entry of `members`."""
    return {
        "name": member.name,
        "status": member.status,
        "sha256": member.sha256,
        "target": member.target,
        "kernels": member.kernels,
        "file": member.hit.path if member.hit else None,
        "problem": member.problem,
    }


def as_lines(trace: Trace) -> Iterator[str]:
    """Yield a line for each member, and then the totals."""
    commits = {one.hit.path + one.hit.built.sha256: one.introduced for one in trace.objects}
    rows = []
    for member in trace.members:
        if member.hit:
            commit = commits[member.hit.path + member.hit.built.sha256]
            detail = f"{member.hit.path}, {f'from {commit.id[:12]}' if commit else 'uncommitted'}"
        else:
            detail = member.problem or _describe_kernels(member.kernels)
        rows.append((member.status, (member.sha256 or "")[:16], member.name, detail))
    yield from (line.removeprefix("  ") for line in table_lines(rows))

    counts: Counter[str] = Counter(member.status for member in trace.members)
    totals = [f"{counts[status]:,} {text}" for status, text in _TOTALS.items() if status in counts]
    yield ""
    summary = f"{plural(len(trace.members), 'object')}: {', '.join(totals)}"
    yield "; ".join([summary, *left_out_phrases(trace.left_out)])


def _describe_kernels(symbols: tuple[str, ...]) -> str:
    first = symbols[0]
    if len(first) > _MOST_SYMBOL_CHARACTERS:
        first = f"{first[:_MOST_SYMBOL_CHARACTERS]}…"
    return first if len(symbols) == 1 else f"{first} and {plural(len(symbols) - 1, 'other kernel')}"
