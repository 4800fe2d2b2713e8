"""Judge a change of objects: which got worse, and in what way."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from krepro.common.kernel import Kernel
from krepro.model.lock import BuiltObject
from krepro.model.measures import measure_kernel
from krepro.model.regression import Regression, RegressionKind, is_worse
from krepro.provenance.change_causes import abi_changes, interface_digest
from krepro.provenance.renames import pair_renamed
from krepro.provenance.search import Hit

_MEASURES = {
    RegressionKind.SPILLS: "spills",
    RegressionKind.SCRATCH: "scratch_bytes",
    RegressionKind.OCCUPANCY: "occupancy",
}
_DYNAMIC_STACK = "uses a dynamic stack now"


class Pair(NamedTuple):
    """An object before and after a change. It is None on the side that lacks it."""

    old: Hit | None
    new: Hit | None


@dataclass
class Assessment:
    """The regressions of a change, and the changed objects counted by their spills, scratch and occupancy."""

    regressions: list[Regression] = field(default_factory=list)
    worse: int = 0  # any of the three is worse in any kernel
    better: int = 0
    same: int = 0

    def add(
        self, label: str, old: BuiltObject, new: BuiltObject, targets: tuple[str, str], abi: str
    ) -> None:
        """Judge one changed object. `targets` are those of its old and its new version."""
        worse = []
        differs = False
        for old_kernel, kernel in _pair_kernels(old.kernels, new.kernels):
            symbol = kernel.symbol if len(new.kernels) > 1 else None
            after = measure_kernel(kernel, new, targets[1])
            before = after._replace(spills=0, scratch_bytes=0)  # for an added kernel
            if old_kernel:
                before = measure_kernel(old_kernel, old, targets[0])
            for kind, name in _MEASURES.items():
                figures = getattr(before, name), getattr(after, name)
                if None not in figures and figures[0] != figures[1]:
                    differs = True
                    if is_worse(kind, *figures):
                        worse.append(Regression(label, kind, symbol, *figures))
            had_stack = bool(old_kernel and old_kernel.has_dynamic_stack)
            # With the same bytes, the earlier lock is only too old to record the stack.
            if had_stack != kernel.has_dynamic_stack and old.sha256 != new.sha256:
                differs = True
                if kernel.has_dynamic_stack:
                    worse.append(
                        Regression(label, RegressionKind.SCRATCH, symbol, change=_DYNAMIC_STACK)
                    )
        if worse:
            self.worse += 1
        elif differs:
            self.better += 1
        else:
            self.same += 1
        self.regressions += worse
        if abi:
            self.regressions.append(
                Regression(
                    label,
                    RegressionKind.ABI,
                    change=abi,
                    old_interface=interface_digest(old),
                    new_interface=interface_digest(new),
                )
            )


def assess(changes: Iterable[Pair]) -> Assessment:
    """Judge the objects that a change added, removed or changed.

    A renamed object counts as removed, since its users must follow. It is also compared with its new self.
    """
    assessment = Assessment()
    for old, new in with_renames(changes):
        if old is None:
            continue
        if new is None or new.path != old.path:
            change = f"renamed to {new.label}" if new else "removed"
            assessment.regressions.append(
                Regression(old.label, RegressionKind.REMOVED, change=change)
            )
        if new is not None:
            targets = (old.folder.target, new.folder.target)
            abi = abi_changes(old.lock, old.built, new.lock, new.built)
            assessment.add(new.label, old.built, new.built, targets, abi)
    return assessment


def with_renames(changes: Iterable[Pair]) -> list[Pair]:
    """Return the changes, with the removal and the addition of each renamed object joined."""
    changes = list(changes)
    removed = [old for old, new in changes if old and not new]
    added = [new for old, new in changes if new and not old]
    successors = {old.path: new for old, new in pair_renamed(removed, added)}
    successor_paths = {new.path for new in successors.values()}
    joined = []
    for old, new in changes:
        if old:
            joined.append(Pair(old, new or successors.get(old.path)))
        elif new and new.path not in successor_paths:
            joined.append(Pair(None, new))
    return joined


def _pair_kernels(
    old: Sequence[Kernel], new: Sequence[Kernel]
) -> Iterator[tuple[Kernel | None, Kernel]]:
    """Yield each new kernel with the old one of its symbol, or else with the next old one that is gone."""
    by_symbol = {kernel.symbol: kernel for kernel in old}
    new_symbols = {kernel.symbol for kernel in new}
    gone = [kernel for kernel in old if kernel.symbol not in new_symbols]
    replaced = itertools.chain(gone, itertools.repeat(None))
    for kernel in new:
        yield by_symbol.get(kernel.symbol) or next(replaced), kernel
