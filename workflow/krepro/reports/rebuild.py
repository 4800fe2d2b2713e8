"""Format the result of `krepro rebuild` as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.provenance.rebuild import Rebuilt
from krepro.reports.wording import plural


def as_json(result: Rebuilt) -> Json:
    """Return the result as the keys of `krepro rebuild --json`."""
    return {
        "verdict": result.verdict,
        "kind": result.kind,
        "commit": result.commit,
        "objects": result.objects,
        "sha256": result.sha256,
        "without_source": result.without_source,
        "notes": result.notes,
        "mismatches": [asdict(mismatch) for mismatch in result.mismatches],
        "unchecked": [asdict(unchecked) for unchecked in result.unchecked],
    }


def as_lines(result: Rebuilt) -> Iterator[str]:
    """Yield the details of each file that differs or was not checked, and then the verdict."""
    for mismatch in result.mismatches:
        yield f"DIFFERS {mismatch.label}"
        yield f"  expected {mismatch.expected_sha256}"
        yield f"  rebuilt  {mismatch.rebuilt_sha256}"
        for difference in mismatch.differences:
            yield f"  {difference}"
        for path in mismatch.kept:
            yield f"  kept {path}"
    for unchecked in result.unchecked:
        yield f"COULD NOT CHECK {unchecked.label}"
        yield f"  it did not compile: {unchecked.cause}"
    if result.without_source:
        yield f"copied {plural(result.without_source, 'imported object')} with no source to compile"
    source = result.commit or "the working tree"
    yield f"rebuild: {plural(result.objects, 'object')} from {source}: {_describe_verdict(result)}"


def _describe_verdict(result: Rebuilt) -> str:
    if result.verdict == "identical":
        return f"identical {result.sha256}" if result.sha256 else "identical"
    parts = []
    if result.mismatches:
        verb = "differs" if len(result.mismatches) == 1 else "differ"
        parts.append(f"{len(result.mismatches)} {verb}")
    if result.unchecked:
        parts.append(f"{len(result.unchecked)} could not be checked")
    return ", ".join(parts)
