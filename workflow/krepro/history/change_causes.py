"""Say what happened to one object between two locks, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from krepro.common.inputs import Kind
from krepro.common.kernel import Argument, Kernel
from krepro.common.launch import Launch
from krepro.formats.amdgpu import features_in_words
from krepro.formats.comparison import first_difference
from krepro.model import old_formats
from krepro.model.launches import launch_in_words
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.shipping import Derived, OwnArchive
from krepro.workspace.changes import changed_keys, recipe_changes

_NO_CAUSE = "no recorded input changed: the compiler is not reproducible here"


class ObjectChange(NamedTuple):
    """What happened to an object, in words."""

    change: str  # added, removed or changed
    abi: str  # what host code has to follow, if anything
    cause: str


def object_change(old: Lock | None, new: Lock | None, name: str) -> ObjectChange | None:
    """None if nothing has happened to it."""
    if old is None:
        return ObjectChange("added", abi="", cause="new op or target")
    if name not in old.objects:
        return ObjectChange("added", abi="", cause="new row")
    if new is None:
        return ObjectChange("removed", abi="", cause="op or target removed")
    if name not in new.objects:
        return ObjectChange(
            "removed",
            abi="",
            cause="its row is refused now" if name in new.skipped else "row removed",
        )
    before = old.objects[name]
    after = new.objects[name]
    both_have_launches = old_formats.records_launches(old) and old_formats.records_launches(new)
    is_comparable = both_have_launches and old.has_source_of(before) == new.has_source_of(after)
    launch = list(launch_changes(before.launches, after.launches)) if is_comparable else []
    if before.sha256 == after.sha256 and not launch:
        if (
            not (old.has_source_of(before) or new.has_source_of(after))
            and before.spec != after.spec
        ):
            return ObjectChange("changed", abi="", cause="its metadata changed")
        if before.priority == after.priority:
            return None
        return ObjectChange(
            "changed", abi="", cause=f"priority {before.priority} -> {after.priority}"
        )
    abi = "; ".join(dict.fromkeys([*_abi_changes(before, after), *launch]))
    cause = "; ".join(_causes(old, new, name))
    if before.sha256 == after.sha256 and old.contract_sha256 != new.contract_sha256:
        cause = cause or "`kernels` changed"
    if not new.has_source_of(after):
        cause = cause or ("its row changed" if before.sha256 == after.sha256 else "imported again")
    if before.quirks != after.quirks:
        cause = cause or "another release of krepro compiled it"
    return ObjectChange("changed", abi, cause or _NO_CAUSE)


def launch_changes(before: Sequence[Launch], after: Sequence[Launch]) -> Iterator[str]:
    """A launch that was not known at all, and now is, has not changed."""
    orders = [", ".join(launch.symbol for launch in each) or "unknown" for each in (before, after)]
    if before and orders[0] != orders[1]:
        yield f"launches {orders[0]} -> {orders[1]}"
    for old, new in zip(before, after, strict=False):
        ours, theirs = launch_in_words(old), launch_in_words(new)
        whose = f" of {new.symbol}" if len(after) > 1 else ""
        for key in ours | theirs:
            if ours.get(key) != theirs.get(key) and ours.get(key) != "unknown":
                yield f"{key}{whose} {ours.get(key, 'none')} -> {theirs.get(key, 'none')}"
        if ours == theirs and old.launcher_sha256 != new.launcher_sha256:
            yield f"the launcher{whose} changed, and is not traced in full"


def folder_cause(old: Lock, new: Lock) -> str:
    """Why a pointer moved although no object did."""
    causes = {cause for name in old.objects for cause in _causes(old, new, name)}
    return "; ".join(sorted(causes)) or "the manifest"


def shipping_changes(old: Op | None, new: Op | None) -> list[str]:
    """The keys and files that change an op's descriptors or archive, whatever its objects are."""
    if old is None or new is None:
        return []
    before, after = _shipping(old), _shipping(new)
    return [name for name in before | after if before.get(name) != after.get(name)]


def _shipping(op: Op) -> dict[str, object]:
    parts: dict[str, object] = {}
    form = op.form
    if isinstance(form, OwnArchive):
        return {"`archive`": form}
    if isinstance(form, Derived):
        rules = {name: replace(rule, place="") for name, rule in form.fields.items()}
        parts["`engine`"] = op.engine
        parts["`ship`"] = op.ships_only_winners
        parts |= {f"the winners of {target}": each.winners for target, each in op.tunings.items()}
        parts["`descriptors`"] = replace(form, fields=rules, files={})
    return parts | dict(form.files)


def _causes(old: Lock, new: Lock, name: str) -> Iterator[str]:
    before = old.objects[name]
    after = new.objects[name]
    if old.has_source_of(before) != new.has_source_of(after):
        yield (
            "it is built from a source now" if new.has_source_of(after) else "it has no source now"
        )
        return
    differing = before.inputs ^ after.inputs
    # A name that only one side looked for in vain is no cause.
    no_cause = {Kind.ABSENT, Kind.IMPORT}
    if before.quirks != after.quirks:  # the earlier release did not record these
        no_cause |= {Kind.EXACT, Kind.EXIT}
    yield from sorted({each.path for each in differing if each.kind not in no_cause})
    for field in sorted(changed_keys(before.row, after.row)):
        yield f"{field} in its row"
    for change in recipe_changes(old.recipe, new.recipe):
        yield change.message


def _abi_changes(before: BuiltObject, after: BuiltObject) -> Iterator[str]:
    if before.features != after.features:
        yield f"features {features_in_words(before.features)} -> {features_in_words(after.features)}"
    if len(before.kernels) != len(after.kernels):
        yield f"kernels {len(before.kernels)} -> {len(after.kernels)}"
    for old, new in zip(before.kernels, after.kernels, strict=False):
        yield from _kernel_changes(old, new)


def _kernel_changes(old: Kernel, new: Kernel) -> Iterator[str]:
    old, new = old_formats.comparable_kernels(old, new)
    for name in ("symbol", "block", "most_threads", "kernarg_segment_size"):
        if getattr(old, name) != getattr(new, name):
            yield f"{name} {getattr(old, name)} -> {getattr(new, name)}"
    if len(old.arguments) != len(new.arguments):
        yield f"arguments {len(old.arguments)} -> {len(new.arguments)}"
    elif old.arguments != new.arguments:
        at = first_difference(old.arguments, new.arguments)
        yield f"argument {at}: {_in_words(old.arguments[at])} -> {_in_words(new.arguments[at])}"


def _in_words(argument: Argument) -> str:
    layout = f"{argument.kind} of {argument.size} at {argument.offset}"
    return f"{argument.name} {layout}" if argument.name else layout
