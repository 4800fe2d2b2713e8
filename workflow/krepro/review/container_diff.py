"""Compare the code objects in two libraries, archives or wheels, for `krepro diff FILE FILE`."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from krepro.common.digests import sha256
from krepro.common.kernel import Kernel
from krepro.disassembly.changes import ObjectCodeDiff, compare_code
from krepro.errors import FormatError, KreproError
from krepro.formats import code_object
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding
from krepro.model.inner_code import Placement, Unread
from krepro.model.left_out import LeftOut
from krepro.model.lock import BuiltObject
from krepro.model.progress import Progress, Step
from krepro.model.regression import Regression, RegressionKind
from krepro.model.repairs import Advice
from krepro.provenance.change_causes import interface_changes
from krepro.provenance.regressions import Assessment
from krepro.review.code_changes import lines_to_keep
from krepro.review.file_diff import record_of
from krepro.review.pairing import (
    InnerObject,
    Setting,
    pair_objects,
    require_few_candidates,
    share_a_gpu,
)
from krepro.storage.containers import read_code_or_raise
from krepro.toolchain.llvm_process import CrashedError, LlvmProcess, map_in_order

_MOST_NAMED_KERNELS = 3

_BySetting = dict[Setting, list[InnerObject]]


@dataclass
class Side:
    """One of the two files."""

    path: str
    objects: list[InnerObject] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=LeftOut)
    findings: list[Finding] = field(default_factory=list)  # one for each part that cannot be read


class ObjectPair(NamedTuple):
    """An object in both files. It is None for the file that lacks it."""

    old: InnerObject | None
    new: InnerObject | None


@dataclass
class ContainerDiff:
    """The differences between two files of several objects."""

    old: Side
    new: Side
    changes: list[ObjectPair]
    unchanged: int
    assessment: Assessment
    findings: list[Finding]  # what could not be compared
    code: dict[str, ObjectCodeDiff] | None = None  # with --isa, by the new object's name


def diff_containers(old_path: str, new_path: str, filters: Filters) -> ContainerDiff:
    """Pair the objects of two files, and compare the resources and the ABI of every kernel.

    `--names` selects a pair by either of its names, once all objects have been paired.
    """
    arches = filters.wanted_arches
    old, new = _read_side(old_path, arches), _read_side(new_path, arches)
    if not (old.objects or new.objects):
        causes = [f"\n  {one.path}: {one.message}" for one in old.findings + new.findings]
        selection = " for those targets" if arches else ""
        raise KreproError(
            f"neither {old_path} nor {new_path} holds a code object with a kernel{selection}"
            + "".join(causes[:10])
        )
    successors = pair_objects(old.objects, new.objects)
    taken = set(successors.values())
    pairs = [ObjectPair(one, successors.get(one)) for one in old.objects]
    pairs += [ObjectPair(None, one) for one in new.objects if one not in taken]
    filters.require_known_names([one.name for one in old.objects + new.objects])
    pairs = [pair for pair in pairs if any(one and filters.includes_name(one.name) for one in pair)]
    changes = [pair for pair in pairs if _has_changed(*pair)]
    assessment = _Judge(successors, old.objects, new.objects).assess(changes)
    findings = old.findings + new.findings
    return ContainerDiff(old, new, changes, len(pairs) - len(changes), assessment, findings)


def add_instructions(
    diff: ContainerDiff, arches: Sequence[str], jobs: int | None, progress: Progress
) -> None:
    """Compare the machine code of each pair that has other bytes."""
    pairs = [(a, b) for a, b in diff.changes if a and b and a.built.sha256 != b.built.sha256]
    most_lines = lines_to_keep(len(pairs))
    diff.code = {}
    # The two files have their objects in different orders, so the objects wait on disk.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _extract(diff.old.path, arches, {old.built.sha256 for old, _ in pairs}, folder)
        _extract(diff.new.path, arches, {new.built.sha256 for _, new in pairs}, folder)

        def compare(
            process: LlvmProcess, pair: tuple[InnerObject, InnerObject]
        ) -> ObjectCodeDiff | Finding:
            old, new = ((folder / one.built.sha256).read_bytes() for one in pair)
            try:
                return compare_code(process, old, new, most_lines)
            except FormatError as error:
                return _not_compared(diff.new.path, pair[1].name, *error.cause_and_repair)
            except CrashedError as error:
                return _not_compared(diff.new.path, pair[1].name, str(error))

        outcomes = zip(pairs, map_in_order(compare, pairs, jobs), strict=True)
        for done, ((_, new), outcome) in enumerate(outcomes, start=1):
            if isinstance(outcome, Finding):
                diff.findings.append(outcome)
                progress(Step(done, len(pairs), "NOT COMPARED", new.name, has_failed=True))
            else:
                diff.code[new.name] = outcome
                progress(Step(done, len(pairs), "compared", new.name))


def _read_side(path: str, arches: Sequence[str]) -> Side:
    side = Side(path)
    for found in read_code_or_raise(Path(path), side.left_out, arches):
        if isinstance(found, Unread):
            if found.is_damaged and not (found.name or side.objects):
                raise FormatError(f"{path}: {found.explanation}")
            side.findings.append(_not_compared(path, found.name, found.cause, found.repair))
            continue
        for name, content in found.variants:
            try:
                parsed = code_object.read(content)
            except FormatError as error:
                side.findings.append(_not_compared(path, name, *error.cause_and_repair))
            else:
                built = record_of(name or path, content, parsed)
                placement = found.placement if name else Placement.LINKED
                target = parsed.target.name
                side.objects.append(
                    InnerObject(built.name, target, placement, found.library, built, found.place)
                )
    return side


def _extract(path: str, arches: Sequence[str], digests: Collection[str], folder: Path) -> None:
    for found in read_code_or_raise(Path(path), LeftOut(), arches) if digests else ():
        for _, content in () if isinstance(found, Unread) else found.variants:
            if (digest := sha256(content)) in digests:
                (folder / digest).write_bytes(content)


def _not_compared(path: str, name: str, cause: str, repair: str = "") -> Finding:
    advice = Advice(repair or "give a whole file, or select the other objects with --targets")
    return Finding(Code.CODE_NOT_COMPARED, path, f"{name} {cause}".strip(), advice)


def _has_changed(old: InnerObject | None, new: InnerObject | None) -> bool:
    return not (old and new) or old.built.sha256 != new.built.sha256 or _is_renamed(old, new)


def _is_renamed(old: InnerObject, new: InnerObject) -> bool:
    return old.name != new.name and old.placement is new.placement is Placement.NAMED


class _Judge:
    """Finds the regressions kernel by kernel, since a kernel can move to another source file."""

    def __init__(
        self,
        successors: dict[InnerObject, InnerObject],
        old_objects: Sequence[InnerObject],
        new_objects: Sequence[InnerObject],
    ) -> None:
        self._successors = successors
        self._old_holders, self._new_holders = _by_symbol(old_objects), _by_symbol(new_objects)
        self._new_libraries = {new.library for new in new_objects}
        self._new_places = {new.place for new in new_objects}
        self._candidates = 0
        self._holders: dict[tuple[str, str], list[InnerObject]] = {}  # by target and symbol
        for new in new_objects:
            for symbol in new.kernels if new.placement is Placement.LINKED else ():
                self._holders.setdefault((new.target, symbol), []).append(new)
        # The new kernels that are known to succeed an old one
        self._claimed = {
            (new, symbol)
            for old, new in successors.items()
            for symbol in old.kernels.keys() & new.kernels.keys()
        }
        self._libraries = {(old.library, new.library) for old, new in successors.items()}
        self._assessment = Assessment()

    def assess(self, changes: Sequence[ObjectPair]) -> Assessment:
        """Return the regressions of the changed objects."""
        # All moves are found first, so that no kernel that has moved in counts as new.
        gone = {old: list(self._follow_moves(old)) for old, _ in changes if old}
        for old, new in changes:
            if old and new:
                self._compare(old, new, gone[old])
            if old and new and _is_renamed(old, new):
                self._add(old.name, RegressionKind.REMOVED, f"renamed to {new.name}")
            if old and gone[old]:
                # A mangled symbol changes with the arguments, so a missing one may be either.
                change = f"lost {_name_kernels(gone[old])}"
                self._add(old.name, RegressionKind.ABI, change)
                self._add(old.name, RegressionKind.REMOVED, change if new else "removed")
        self._judge_unpaired(changes, gone)
        # Several kernels of an object, or several old objects, can give the same regression.
        regressions = self._assessment.regressions
        regressions[:] = {
            replace(one, old_interface=None, new_interface=None): one for one in regressions
        }.values()
        return self._assessment

    def _judge_unpaired(
        self, changes: Sequence[ObjectPair], gone: dict[InnerObject, list[Kernel]]
    ) -> None:
        """Judge the kernels that take over some GPUs from an object that is not their pair.

        A target can split by xnack, or give way to a generic target, which one pair cannot express.
        """
        for old, kernels in gone.items():
            for kernel in kernels:
                for heir in self._find_rivals(old, self._new_holders.get(kernel.symbol, {})):
                    if self._takes_over(old, heir):
                        self._compare_kernel(old, heir, kernel.symbol)
        for paired, new in changes:
            if new is None:
                continue
            for symbol in new.kernels:
                if paired is None or symbol not in paired.kernels:
                    for earlier in self._find_earlier(new, symbol):
                        self._compare_kernel(earlier, new, symbol)

    def _find_earlier(self, new: InnerObject, symbol: str) -> list[InnerObject]:
        """Return the old objects whose kernel of this symbol the new object's may stand in for."""
        rivals = self._find_rivals(new, self._old_holders.get(symbol, {}))
        holders = [old for old in rivals if self._takes_over(old, new)]
        # Several sources of a library may each have a copy of a kernel. One more is no change, and
        # one that has moved has been compared with its own old self.
        alike = [old.kernels[symbol] for old in holders if old.setting == new.setting]
        if (new, symbol) in self._claimed or new.kernels[symbol] in alike:
            return [old for old in holders if old.setting != new.setting]
        return holders

    def _find_rivals(self, one: InnerObject, holders: _BySetting) -> Iterator[InnerObject]:
        """Yield the objects of the other file that load on some GPU on which this one does."""
        for setting, others in holders.items():
            # Objects that are loaded as a whole often share a symbol, as unrelated variants.
            if setting == one.setting and one.placement is not Placement.LINKED:
                continue
            if share_a_gpu(setting, one.setting):
                self._candidates += len(others)
                require_few_candidates(self._candidates)
                yield from others

    def _takes_over(self, old: InnerObject, new: InnerObject) -> bool:
        """Return whether a user of the old object's kernel may now get the new object's."""
        if old.placement is Placement.NAMED:
            return old.place == new.place or old.place not in self._new_places
        return self._is_same_library(old, new) or old.library not in self._new_libraries

    def _is_same_library(self, old: InnerObject, new: InnerObject) -> bool:
        return old.library == new.library or (old.library, new.library) in self._libraries

    def _compare_kernel(self, old: InnerObject, new: InnerObject, symbol: str) -> None:
        """Judge the figures and the interface of one kernel of two objects that are no pair."""
        judged = Assessment()
        before, after = _with(old, [old.kernels[symbol]]), _with(new, [new.kernels[symbol]])
        abi = "; ".join(_kernel_changes(old, new, [symbol]))
        judged.add(new.name, before, after, (old.target, new.target), abi)
        self._assessment.regressions += [
            replace(one, kernel=None if one.kind is RegressionKind.ABI else symbol)
            for one in judged.regressions
        ]

    def _follow_moves(self, old: InnerObject) -> Iterator[Kernel]:
        """Judge the kernels that another object has now, and yield those that are gone."""
        successor = self._successors.get(old)
        for symbol, kernel in old.kernels.items():
            if successor and symbol in successor.kernels:
                continue
            holders = self._holders.get((old.target, symbol), [])
            holders = [new for new in holders if self._can_stand_in(old, new)]
            if not holders:
                yield kernel
                continue
            new = min(holders, key=lambda new: (new, symbol) in self._claimed)
            self._claimed.add((new, symbol))
            self._compare_kernel(old, new, symbol)
            if features := _abi(old, new, []):
                self._add(new.name, RegressionKind.ABI, features)

    def _can_stand_in(self, old: InnerObject, new: InnerObject) -> bool:
        """Return whether a user of the old object's kernel would find it in the new object."""
        return (
            old.placement is Placement.LINKED
            and new.built.features in ((), old.built.features)
            and self._is_same_library(old, new)
        )

    def _compare(self, old: InnerObject, new: InnerObject, gone: list[Kernel]) -> None:
        shared = [symbol for symbol in new.kernels if symbol in old.kernels]
        before = [old.kernels[symbol] for symbol in shared] + gone
        after = [
            kernel
            for symbol, kernel in new.kernels.items()
            if symbol in old.kernels or (new, symbol) not in self._claimed
        ]
        self._assessment.add(
            new.name,
            _with(old, before),
            _with(new, after),
            (old.target,) * 2,
            _abi(old, new, shared),
        )

    def _add(self, name: str, kind: RegressionKind, change: str) -> None:
        self._assessment.regressions.append(Regression(name, kind, change=change))


def _with(inner: InnerObject, kernels: Sequence[Kernel]) -> BuiltObject:
    return replace(inner.built, kernels=tuple(kernels))


def _abi(old: InnerObject, new: InnerObject, symbols: Sequence[str]) -> str:
    """Describe the changes of the objects' features, and of the interfaces of these kernels."""
    features = interface_changes(_with(old, []), _with(new, []))
    return "; ".join([*features, *_kernel_changes(old, new, symbols)])


def _kernel_changes(old: InnerObject, new: InnerObject, symbols: Sequence[str]) -> Iterator[str]:
    for symbol in symbols:
        before, after = old.kernels[symbol], new.kernels[symbol]
        if before != after:
            found = interface_changes(_with(new, [before]), _with(new, [after]))
            yield from (f"{symbol}: {change}" for change in found)


def _by_symbol(objects: Sequence[InnerObject]) -> dict[str, _BySetting]:
    holders: dict[str, _BySetting] = {}
    for one in objects:
        for symbol in one.kernels:
            holders.setdefault(symbol, {}).setdefault(one.setting, []).append(one)
    return holders


def _name_kernels(kernels: Sequence[Kernel]) -> str:
    names = ", ".join(kernel.symbol for kernel in kernels[:_MOST_NAMED_KERNELS])
    rest = len(kernels) - _MOST_NAMED_KERNELS
    return f"{names} and {rest:,} more" if rest > 0 else names
