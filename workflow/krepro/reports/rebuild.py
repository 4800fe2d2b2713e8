"""The answer of `krepro rebuild`."""

from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.history.rebuild import Rebuilt
from krepro.reports.wording import plural


def as_json(result: Rebuilt) -> Json:
    return {
        "verdict": result.verdict,
        "kind": result.kind,
        "commit": result.commit,
        "objects": result.objects,
        "sha256": result.sha256,
        "without_source": result.without_source,
        "notes": result.notes,
        "mismatches": [asdict(mismatch) for mismatch in result.mismatches],
        "unchecked": [asdict(each) for each in result.unchecked],
    }


def as_lines(result: Rebuilt) -> Iterator[str]:
    for mismatch in result.mismatches:
        yield f"DIFFERS {mismatch.label}"
        yield f"  expected {mismatch.expected_sha256}"
        yield f"  rebuilt  {mismatch.rebuilt_sha256}"
        yield from (f"  {difference}" for difference in mismatch.differences)
        yield from (f"  kept {path}" for path in mismatch.kept)
    for each in result.unchecked:
        yield f"COULD NOT CHECK {each.label}"
        yield f"  it did not compile: {each.cause}"
    if result.without_source:
        yield f"{plural(result.without_source, 'imported object')} without source went in as they are"
    if result.verdict != "identical":
        counts = {"differ": len(result.mismatches), "could not be checked": len(result.unchecked)}
        verdict = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    elif result.sha256:
        verdict = f"identical {result.sha256}"
    else:
        verdict = "identical"
    source = result.commit or "the working tree"
    yield f"rebuild: {plural(result.objects, 'object')} from {source}: {verdict}"
