"""Format the result of `krepro trace OBJECT --history` as a table or as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from krepro.common import Json
from krepro.model.measures import measure_object
from krepro.provenance.search import Hit
from krepro.provenance.timeline import TimelineEntry
from krepro.reports.wording import MEASURE_HEADINGS, table_lines

_MEASURES = ("vgprs", "agprs", "sgprs", "lds_bytes", "spills", "scratch_bytes", "occupancy")
_HEADINGS = ("commit", "date", "sha256", *(MEASURE_HEADINGS[name] for name in _MEASURES), "cause")


def as_json(listed: TimelineEntry) -> Json:
    """Return one version as an entry of the key `history` in the output of --json."""
    version = listed.version
    new = version.new
    entry: Json = {
        "commit": asdict(version.step.commit) if version.step.commit else None,
        "on_another_branch": listed.is_on_another_branch,
        "current": listed.is_current,
        "object": version.hit.label,
        "renamed_from": version.renamed_from.label if version.renamed_from else None,
        **version.change._asdict(),
        "sha256": new.built.sha256 if new else None,
    }
    if new:
        entry |= measure_object(new.built, new.folder.target)._asdict()
    return entry


def as_lines(hit: Hit, versions: Sequence[TimelineEntry]) -> Iterator[str]:
    """Yield the object's path, and then a table with one row for each version."""
    rows = [_row(hit, version) for version in versions]
    yield hit.path
    yield from table_lines([_HEADINGS, *rows])


def _row(hit: Hit, listed: TimelineEntry) -> tuple[str, ...]:
    """Return the cells of one version's row, in the order of `_HEADINGS`."""
    version = listed.version
    commit, new = version.step.commit, version.new
    when = (commit.id[:12], commit.date[:10]) if commit else ("uncommitted", "")
    cause = version.change.cause
    if version.renamed_from and version.hit.path != hit.path:
        cause += f"; then called {version.hit.label}"
    if version.change.abi:
        cause += f"; ABI: {version.change.abi}"
    if commit:
        cause += f" ({commit.author}: {commit.subject})"
    if listed.is_on_another_branch:
        cause += ", on another branch"
    if listed.is_current:
        cause += ", the version here now"
    elif new and new.built.sha256 == hit.built.sha256:
        cause += ", the bytes that you named"
    if new is None:
        return (*when, version.change.change, *("" for _ in _MEASURES), cause)
    measures = measure_object(new.built, new.folder.target)._asdict()
    figures = ["?" if measures[name] is None else str(measures[name]) for name in _MEASURES]
    return (*when, new.built.sha256[:12], *figures, cause)
