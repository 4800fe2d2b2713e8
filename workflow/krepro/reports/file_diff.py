"""Format the result of `krepro diff FILE FILE` as text or as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.reports import code_changes
from krepro.reports.wording import MEASURE_HEADINGS, format_change
from krepro.review.file_diff import FileDiff, ObjectFile


def as_json(diff: FileDiff) -> Json:
    """Return the diff as the keys of `--json`."""
    return {
        "before": _file_as_json(diff.old),
        "after": _file_as_json(diff.new),
        "identical": diff.old.content == diff.new.content,
        "abi": diff.abi,
        **asdict(diff.assessment),
        "isa": code_changes.as_json(diff.code),
    }


def as_lines(diff: FileDiff) -> Iterator[str]:
    """Yield the measures of the two files, and then how their ABI and their instructions differ."""
    old, new = diff.old, diff.new
    if old.content == new.content:
        yield f"{old.path} and {new.path} are identical"
        return
    measures = [
        f"{heading} {format_change(getattr(old.measures, name), getattr(new.measures, name))}"
        for name, heading in MEASURE_HEADINGS.items()
    ]
    yield f"From {old.path} to {new.path}: {', '.join(measures)}"
    if diff.abi:
        yield f"ABI: {diff.abi}"
    yield from code_changes.as_lines(new.path, diff.code)


def _file_as_json(file: ObjectFile) -> Json:
    return {
        "path": file.path,
        "sha256": file.built.sha256,
        "target": file.target,
        **file.measures._asdict(),
    }
