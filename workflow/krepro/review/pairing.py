"""Pair the code objects of two libraries, archives or wheels, whose order and names may differ."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from krepro.common.kernel import Kernel
from krepro.errors import KreproError
from krepro.formats.amdgpu import members_of
from krepro.model.inner_code import Placement
from krepro.model.lock import BuiltObject

MAX_CANDIDATES = 1_000_000  # pairs of changed objects that share a kernel's symbol

Setting = tuple[str, tuple[str, ...]]  # a target, and the features that an object needs


@dataclass(frozen=True, eq=False)
class InnerObject:
    """A code object within a file, without its bytes."""

    name: str
    target: str
    placement: Placement
    library: str | None
    built: BuiltObject
    place: str  # the name of its bundle, or else its own

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        """Its kernels, by symbol."""
        return {kernel.symbol: kernel for kernel in self.built.kernels}

    @property
    def setting(self) -> Setting:
        """Its target and its features, which together decide the GPUs that load it."""
        return self.target, self.built.features


@cache
def share_a_gpu(first: Setting, second: Setting) -> bool:
    """Return whether some GPU loads objects of both settings."""
    if members_of([first[0]]).isdisjoint(members_of([second[0]])):
        return False
    required = set(":".join([*first[1], *second[1]]).split(":"))
    return not any(f"{one[:-1]}-" in required for one in required if one.endswith("+"))


def require_few_candidates(count: int) -> None:
    """Raise if there are too many pairs of objects to consider."""
    if count > MAX_CANDIDATES:
        raise KreproError(
            "too many changed objects have the same kernels and other names to be paired; "
            "compare fewer with --targets"
        )


def pair_objects(
    old: Sequence[InnerObject], new: Sequence[InnerObject]
) -> dict[InnerObject, InnerObject]:
    """Return the successor of each old object that has one. It is always for the same target.

    The evidence is, from the strongest: a name that users load, the bytes, the kernels, and the place.
    """
    pairing = _Pairing(old, new)
    pairing.join_by(lambda one: one.name if one.placement is Placement.NAMED else None)
    pairing.join_by(lambda one: (one.name, one.built.sha256))
    pairing.join_by(lambda one: one.built.sha256)
    pairing.join_by_kernels()
    pairing.join_by(lambda one: one.name)
    return pairing.successors


class _Pairing:
    """The pairs so far, and the objects that are still single, in their files' order."""

    def __init__(self, old: Sequence[InnerObject], new: Sequence[InnerObject]) -> None:
        self.successors: dict[InnerObject, InnerObject] = {}
        self._old, self._new = dict.fromkeys(old), dict.fromkeys(new)

    def join_by(self, key_of: Callable[[InnerObject], Hashable]) -> None:
        """Pair the single objects that have the same key, unless that is None."""
        by_key: dict[Hashable, list[InnerObject]] = {}
        for one in reversed(self._new):
            if key_of(one) is not None:
                by_key.setdefault((one.target, key_of(one)), []).append(one)
        for one in list(self._old):
            if candidates := by_key.get((one.target, key_of(one))):
                self._join(one, candidates.pop())

    def join_by_kernels(self) -> None:
        """Pair the single objects that share kernels, starting with the most alike."""
        for _, old, new in sorted(self._candidates(), key=lambda item: item[0], reverse=True):
            if old in self._old and new in self._new:
                self._join(old, new)

    def _candidates(self) -> Iterator[tuple[tuple[float, ...], InnerObject, InnerObject]]:
        holders: dict[tuple[str, str], list[InnerObject]] = {}
        for new in self._new:
            for symbol in new.kernels:
                holders.setdefault((new.target, symbol), []).append(new)
        total = 0
        for old in self._old:
            shared = Counter(
                new for symbol in old.kernels for new in holders.get((old.target, symbol), ())
            )
            total += len(shared)
            require_few_candidates(total)
            for new, count in shared.items():
                likeness = (
                    old.built.features == new.built.features,
                    count / (len(old.kernels) + len(new.kernels) - count),
                    len(os.path.commonprefix([old.name, new.name])),  # noqa: RUF071 (Keys are no paths.)
                )
                yield likeness, old, new

    def _join(self, old: InnerObject, new: InnerObject) -> None:
        self.successors[old] = new
        del self._old[old], self._new[new]
