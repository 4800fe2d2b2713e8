"""Get both versions of each changed object, and compare their instructions, for `diff --isa`."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from krepro.disassembly.changes import ObjectCodeDiff, compare_code
from krepro.errors import FormatError
from krepro.model.finding import Code, Finding
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice
from krepro.provenance.past_objects import PastObjects, Unavailable
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.regressions import Pair, with_renames
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.toolchain.llvm_process import CrashedError, LlvmProcess, map_in_order

# With more changed objects than this, only the first lines of each function's diff are kept.
MOST_OBJECTS_IN_FULL = 10
_FIRST_LINES = 20

_Version = tuple[Hit, bytes | Unavailable]


@dataclass
class ComparedObjects:
    """The changed code of each object by its label, and the objects that could not be compared."""

    by_object: dict[str, ObjectCodeDiff] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def lines_to_keep(changed_objects: int) -> int | None:
    """Return how many lines of each function's diff to keep, or None for all."""
    return _FIRST_LINES if changed_objects > MOST_OBJECTS_IN_FULL else None


def compare_versions(
    history: History, changes: Sequence[Pair], conditions: CompileConditions, progress: Progress
) -> ComparedObjects:
    """Compare the code of each object that both revisions have with other bytes."""
    pairs = []
    for old, new in with_renames(changes):
        if old and new and old.built.sha256 != new.built.sha256:
            pairs.append((old, new))
    most_lines = lines_to_keep(len(pairs))

    def compare(
        process: LlvmProcess, versions: tuple[_Version, _Version]
    ) -> tuple[str, ObjectCodeDiff | Finding]:
        return versions[1][0].label, _compare(process, *versions, most_lines)

    result = ComparedObjects()
    outcomes = map_in_order(compare, _fetch(history, pairs, conditions), conditions.jobs)
    for done, (label, outcome) in enumerate(outcomes, start=1):
        if isinstance(outcome, Finding):
            result.findings.append(outcome)
            progress(Step(done, len(pairs), "NOT COMPARED", label, has_failed=True))
        else:
            result.by_object[label] = outcome
            progress(Step(done, len(pairs), "compared", label))
    return result


def _fetch(
    history: History, pairs: list[tuple[Hit, Hit]], conditions: CompileConditions
) -> Iterator[tuple[_Version, _Version]]:
    """Yield both versions of each object with their bytes, a folder at a time."""
    source = PastObjects(history, conditions)
    for _, group in itertools.groupby(pairs, lambda pair: (pair[0].folder, pair[1].folder)):
        old_hits, new_hits = zip(*group, strict=True)
        old_contents = {hit.path: content for hit, content in source.fetch(old_hits)}
        new_contents = {hit.path: content for hit, content in source.fetch(new_hits)}
        for old, new in zip(old_hits, new_hits, strict=True):
            yield (old, old_contents[old.path]), (new, new_contents[new.path])


def _compare(
    process: LlvmProcess, old: _Version, new: _Version, most_lines: int | None
) -> ObjectCodeDiff | Finding:
    contents = []
    for hit, content in (old, new):
        if isinstance(content, Unavailable):
            where = f"at {hit.commit[:12]}" if hit.commit else "in the working tree"
            return Finding(
                Code.CODE_NOT_COMPARED, hit.label, f"{where}, {content.cause}", content.repair
            )
        contents.append(content)
    try:
        return compare_code(process, contents[0], contents[1], most_lines)
    except (CrashedError, FormatError) as error:
        advice = Advice("compare the two versions with a disassembler that can read them")
        return Finding(Code.CODE_NOT_COMPARED, new[0].label, str(error), advice)
