"""Describe what happened to an object between two locks, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from krepro.common.digests import digest_of
from krepro.common.inputs import Kind
from krepro.common.kernel import Argument, Kernel
from krepro.common.launch import Launch
from krepro.formats.amdgpu import format_features
from krepro.formats.comparison import first_difference
from krepro.model import old_formats
from krepro.model.launches import describe_launch
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.shipping import Derived, OwnArchive
from krepro.workspace.changes import changed_keys, recipe_changes

_KERNEL_ABI_FIELDS = ("symbol", "block", "most_threads", "kernarg_segment_size")
_INTERFACE_DIGEST_LENGTH = 16


class ObjectChange(NamedTuple):
    """A description of one object's change. The field names are JSON keys and CSV columns."""

    change: str  # "added", "removed" or "changed"; in a history, also "renamed" or "unknown"
    abi: str  # the changes that host code has to follow; empty if there are none
    cause: str


def object_change(old: Lock | None, new: Lock | None, name: str) -> ObjectChange | None:
    """Return how the named object differs between two locks, or None if it does not.

    A lock is None if the folder does not exist on that side.
    """
    if old is None:
        return ObjectChange("added", abi="", cause="new op or target")
    if name not in old.objects:
        return ObjectChange("added", abi="", cause="new row")
    if new is None:
        return ObjectChange("removed", abi="", cause="op or target removed")
    if name not in new.objects:
        cause = "its row is refused now" if name in new.skipped else "row removed"
        return ObjectChange("removed", abi="", cause=cause)

    before = old.objects[name]
    after = new.objects[name]
    had_source = old.has_source_of(before)
    has_source = new.has_source_of(after)
    if before.sha256 != after.sha256 or _recorded_launch_changes(old, before, new, after):
        return ObjectChange(
            "changed", abi_changes(old, before, new, after), _explain_change(old, new, name)
        )
    if not (had_source or has_source) and before.spec != after.spec:
        return ObjectChange("changed", abi="", cause="its metadata changed")
    if before.priority != after.priority:
        cause = f"priority {before.priority} -> {after.priority}"
        return ObjectChange("changed", abi="", cause=cause)
    return None


def abi_changes(old: Lock, before: BuiltObject, new: Lock, after: BuiltObject) -> str:
    """Return the changes of an object that host code has to follow, or an empty string."""
    changes = [
        *interface_changes(before, after),
        *_recorded_launch_changes(old, before, new, after),
    ]
    return "; ".join(dict.fromkeys(changes))


def interface_digest(built: BuiltObject) -> str:
    """Return a digest of all that `abi_changes` compares."""
    kernels = []
    for kernel in built.kernels:
        arguments = [argument.to_json() for argument in kernel.arguments]
        kernels.append([*(getattr(kernel, name) for name in _KERNEL_ABI_FIELDS), arguments])
    launches = [[one.symbol, describe_launch(one), one.launcher_sha256] for one in built.launches]
    return digest_of([built.features, kernels, launches])[:_INTERFACE_DIGEST_LENGTH]


def _recorded_launch_changes(
    old: Lock, before: BuiltObject, new: Lock, after: BuiltObject
) -> list[str]:
    """Return how an object's launches changed, if both locks could have recorded the same ones."""
    both_record_launches = old_formats.records_launches(old) and old_formats.records_launches(new)
    if both_record_launches and old.has_source_of(before) == new.has_source_of(after):
        return list(launch_changes(before.launches, after.launches))
    return []


def launch_changes(before: Sequence[Launch], after: Sequence[Launch]) -> Iterator[str]:
    """Yield a description of each difference between two sequences of launches.

    A launch or a field that was unknown and has become known does not count as changed.
    """
    old_order = _describe_order(before)
    new_order = _describe_order(after)
    if before and old_order != new_order:
        yield f"launches {old_order} -> {new_order}"
    for old, new in zip(before, after, strict=False):
        old_fields = describe_launch(old)
        new_fields = describe_launch(new)
        qualifier = f" of {new.symbol}" if len(after) > 1 else ""
        for key in old_fields | new_fields:
            if old_fields.get(key) not in (new_fields.get(key), "unknown"):
                old_text = old_fields.get(key, "none")
                new_text = new_fields.get(key, "none")
                yield f"{key}{qualifier} {old_text} -> {new_text}"
        if old_fields == new_fields and old.launcher_sha256 != new.launcher_sha256:
            yield f"the launcher{qualifier} changed, and is not traced in full"


def pointer_change_cause(old: Lock, new: Lock) -> str:
    """Return why a folder's pointer changed although none of its objects did."""
    causes: set[str] = set()
    for name in old.objects:
        causes.update(_recorded_causes(old, new, name))
    if not causes:
        return "the manifest"
    return "; ".join(sorted(causes))


def shipping_changes(old: Op | None, new: Op | None) -> list[str]:
    """Return the changed keys of op.yaml, and the changed files, that affect how an op ships.

    They change the op's descriptors or its archive, even if its objects stay the same.
    """
    if old is None or new is None:
        return []
    before = _shipping_settings(old)
    after = _shipping_settings(new)
    return [name for name in before | after if before.get(name) != after.get(name)]


def _shipping_settings(op: Op) -> dict[str, object]:
    """Return each setting and file that decides how an op ships, by the name that users see."""
    form = op.form
    if isinstance(form, OwnArchive):
        return {"`archive`": form}
    settings: dict[str, object] = {}
    if isinstance(form, Derived):
        settings["`engine`"] = op.engine
        settings["`ship`"] = op.ships_only_winners
        for target, tuning in op.tunings.items():
            settings[f"the winners of {target}"] = tuning.winners
        # A rule that has only moved within op.yaml has not changed.
        rules = {name: replace(rule, place="") for name, rule in form.fields.items()}
        settings["`descriptors`"] = replace(form, fields=rules, files={})
    return settings | dict(form.files)


def _explain_change(old: Lock, new: Lock, name: str) -> str:
    """Return why an object's bytes or launches changed."""
    if causes := "; ".join(_recorded_causes(old, new, name)):
        return causes
    before = old.objects[name]
    after = new.objects[name]
    has_same_bytes = before.sha256 == after.sha256
    if has_same_bytes and old.contract_sha256 != new.contract_sha256:
        return "`kernels` changed"
    if not new.has_source_of(after):
        return "its row changed" if has_same_bytes else "imported again"
    if before.quirks != after.quirks:
        return "another release of krepro compiled it"
    return "no recorded input changed: the compiler is not reproducible here"


def _recorded_causes(old: Lock, new: Lock, name: str) -> Iterator[str]:
    """Yield each input, row field and part of the recipe that differs between two locks."""
    before = old.objects[name]
    after = new.objects[name]
    has_source = new.has_source_of(after)
    if old.has_source_of(before) != has_source:
        yield "it is built from a source now" if has_source else "it has no source now"
        return

    # A path that only one compile looked for, and did not find, is not a cause.
    ignored_kinds = {Kind.ABSENT, Kind.IMPORT}
    if before.quirks != after.quirks:
        # The release that compiled one of the two did not record these kinds of input.
        ignored_kinds |= {Kind.EXACT, Kind.EXIT}
    differing_inputs = before.inputs ^ after.inputs
    yield from sorted({path for path, kind, _ in differing_inputs if kind not in ignored_kinds})
    for field in sorted(changed_keys(before.row, after.row)):
        yield f"{field} in its row"
    for change in recipe_changes(old.recipe, new.recipe):
        yield change.message


def interface_changes(before: BuiltObject, after: BuiltObject) -> Iterator[str]:
    """Yield each change of an object's features and kernels that host code has to follow."""
    if before.features != after.features:
        yield f"features {format_features(before.features)} -> {format_features(after.features)}"
    if len(before.kernels) != len(after.kernels):
        yield f"kernels {len(before.kernels)} -> {len(after.kernels)}"
    for old, new in zip(before.kernels, after.kernels, strict=False):
        yield from _kernel_abi_changes(old, new)


def _kernel_abi_changes(old: Kernel, new: Kernel) -> Iterator[str]:
    old, new = old_formats.comparable_kernels(old, new)
    for name in _KERNEL_ABI_FIELDS:
        if getattr(old, name) != getattr(new, name):
            yield f"{name} {getattr(old, name)} -> {getattr(new, name)}"
    if len(old.arguments) != len(new.arguments):
        yield f"arguments {len(old.arguments)} -> {len(new.arguments)}"
    elif old.arguments != new.arguments:
        index = first_difference(old.arguments, new.arguments)
        old_text = _describe_argument(old.arguments[index])
        new_text = _describe_argument(new.arguments[index])
        yield f"argument {index}: {old_text} -> {new_text}"


def _describe_order(launches: Sequence[Launch]) -> str:
    if not launches:
        return "unknown"
    return ", ".join(launch.symbol for launch in launches)


def _describe_argument(argument: Argument) -> str:
    layout = f"{argument.kind} of {argument.size} at {argument.offset}"
    return f"{argument.name} {layout}" if argument.name else layout
