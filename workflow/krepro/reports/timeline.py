"""The answer of `krepro trace --history`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

from krepro.common import Json
from krepro.history.search import Hit
from krepro.history.timeline import ObjectVersion
from krepro.model.measures import measures_of

_HEADINGS = ("commit", "date", "sha256", "VGPRs", "AGPRs", "SGPRs", "LDS", "spills", "cause")


def as_json(hit: Hit, version: ObjectVersion) -> Json:
    built = version.built
    return {
        "commit": asdict(version.commit) if version.commit else None,
        "on_another_branch": version.is_on_another_branch,
        "current": version.is_current,
        **version.change._asdict(),
        "sha256": built.sha256 if built else None,
        **(measures_of(built, hit.folder.target)._asdict() if built else {}),
    }


def as_lines(hit: Hit, versions: Sequence[ObjectVersion]) -> Iterator[str]:
    rows = [_HEADINGS, *(_row(hit, version) for version in versions)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield hit.path
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _row(hit: Hit, version: ObjectVersion) -> tuple[str, ...]:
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
        cause += ", the one here now"
    elif version.built and version.built.sha256 == hit.built.sha256:
        cause += ", the bytes that you named"
    if version.built is None:
        return (*when, version.change.change, "", "", "", "", "", cause)
    measures = measures_of(version.built, hit.folder.target)
    numbers = (measures.vgprs, measures.agprs, measures.sgprs, measures.lds_bytes, measures.spills)
    figures = ("?" if number is None else str(number) for number in numbers)
    return (*when, version.built.sha256[:12], *figures, cause)
