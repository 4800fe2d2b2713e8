"""Align the instructions of two versions of a function, and write the lines of their diff."""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from krepro.disassembly.listing import Function

_CONTEXT = 2  # the unchanged instructions to show on each side of a change


class Edit(NamedTuple):
    """The indices of some old instructions, and of the new ones that took their place."""

    old: range
    new: range


def find_edits(old: Function, new: Function) -> list[Edit]:
    """Return the edits that turn one version into the other, in order."""
    matches: list[tuple[int, int]] = []
    for block in Levenshtein.opcodes(old.texts, new.texts, score_hint=64).as_matching_blocks():
        matches += zip(range(block.a, block.a + block.size), itertools.count(block.b))
    if old.targets or new.targets:
        matches = _without_redirected_branches(matches, old, new)

    edits = []
    next_old = next_new = 0
    for old_index, new_index in [*matches, (len(old.texts), len(new.texts))]:
        if old_index > next_old or new_index > next_new:
            edits.append(Edit(range(next_old, old_index), range(next_new, new_index)))
        next_old, next_new = old_index + 1, new_index + 1
    return edits


def _without_redirected_branches(
    matches: list[tuple[int, int]], old: Function, new: Function
) -> list[tuple[int, int]]:
    """Drop each pair of branches whose targets do not lie between the same unchanged instructions."""
    old_indices = [index for index, _ in matches]
    new_indices = [index for _, index in matches]

    def is_redirected(old_index: int, new_index: int) -> bool:
        if old_index not in old.targets or new_index not in new.targets:
            return old_index in old.targets or new_index in new.targets
        old_place = bisect.bisect_left(old_indices, old.targets[old_index])
        return old_place != bisect.bisect_left(new_indices, new.targets[new_index])

    return [pair for pair in matches if not is_redirected(*pair)]


def diff_lines(old: Function, new: Function, edits: list[Edit]) -> Iterator[str]:
    """Yield the lines of `FunctionDiff.lines`. An unchanged instruction has its new address."""

    def lines_of(sign: str, function: Function, indices: range) -> Iterator[str]:
        for index in indices:
            yield f"{sign} {function.addresses[index]:#x}  {function.text_at(index)}"

    shown = None  # the number of new instructions that have been shown or skipped
    for edit, following in itertools.zip_longest(edits, edits[1:]):
        start = max(edit.new.start - _CONTEXT, shown or 0)
        if shown is not None and start > shown:
            yield "..."
        yield from lines_of(" ", new, range(start, edit.new.start))
        yield from lines_of("-", old, edit.old)
        yield from lines_of("+", new, edit.new)
        shown = min(edit.new.stop + _CONTEXT, following.new.start if following else len(new.texts))
        yield from lines_of(" ", new, range(edit.new.stop, shown))


def count_changed_lines(edits: list[Edit]) -> int:
    """Return the number of lines that start with `-` or `+`."""
    return sum(len(edit.old) + len(edit.new) for edit in edits)
