"""Format the result of `krepro trace --history` as a table or as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from krepro.common import Json
from krepro.history.search import Hit
from krepro.history.timeline import ObjectVersion
from krepro.model.measures import measure_object
from krepro.reports.wording import table_lines

_HEADINGS = ("commit", "date", "sha256", "VGPRs", "AGPRs", "SGPRs", "LDS", "spills", "cause")


def as_json(hit: Hit, version: ObjectVersion) -> Json:
    """Return one version as an entry of the key `history` in the output of --json."""
    built = version.built
    entry: Json = {
        "commit": asdict(version.commit) if version.commit else None,
        "on_another_branch": version.is_on_another_branch,
        "current": version.is_current,
        **version.change._asdict(),
        "sha256": built.sha256 if built else None,
    }
    if built:
        entry |= measure_object(built, hit.folder.target)._asdict()
    return entry


def as_lines(hit: Hit, versions: Sequence[ObjectVersion]) -> Iterator[str]:
    """Yield the object's path, and then a table with one row for each version."""
    rows = [_row(hit, version) for version in versions]
    yield hit.path
    yield from table_lines([_HEADINGS, *rows])


def _row(hit: Hit, version: ObjectVersion) -> tuple[str, ...]:
    """Return the cells of one version's row, in the order of `_HEADINGS`."""
    commit = version.commit
    when = (commit.id[:12], commit.date[:10]) if commit else ("uncommitted", "")
    cause = version.change.cause
    if version.change.abi:
        cause += f"; ABI: {version.change.abi}"
    if commit:
        cause += f" ({commit.author}: {commit.subject})"
    if version.is_on_another_branch:
        cause += ", on another branch"
    if version.is_current:
        cause += ", the version here now"
    elif version.built and version.built.sha256 == hit.built.sha256:
        cause += ", the bytes that you named"
    if version.built is None:
        return (*when, version.change.change, "", "", "", "", "", cause)
    measures = measure_object(version.built, hit.folder.target)
    numbers = (measures.vgprs, measures.agprs, measures.sgprs, measures.lds_bytes, measures.spills)
    figures = ["?" if number is None else str(number) for number in numbers]
    return (*when, version.built.sha256[:12], *figures, cause)
