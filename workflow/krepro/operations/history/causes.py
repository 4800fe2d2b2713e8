"""Say what happened to one object between two locks, and why."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from krepro.common.inputs import Kind
from krepro.common.kernel import Argument, Kernel
from krepro.formats.amdgpu import features_in_words
from krepro.formats.comparison import first_difference
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.shipping import Derived, OwnArchive
from krepro.operations.survey.changes import changed_keys, recipe_changes

_NO_CAUSE = "no recorded input changed: the compiler is not reproducible here"


class ObjectChange(NamedTuple):
    """What happened to an object, in words."""

    change: str  # added, removed or changed
    abi: str  # what host code has to follow, if anything
    cause: str


def object_change(old: Lock | None, new: Lock | None, name: str) -> ObjectChange:
    if old is None:
        return ObjectChange("added", abi="", cause="new op or target")
    if name not in old.objects:
        return ObjectChange("added", abi="", cause="new row")
    if new is None:
        return ObjectChange("removed", abi="", cause="op or target removed")
    if name not in new.objects:
        return ObjectChange("removed", abi="", cause="row removed")
    before = old.objects[name]
    after = new.objects[name]
    if before.sha256 == after.sha256:
        return ObjectChange(
            "changed", abi="", cause=f"priority {before.priority} -> {after.priority}"
        )
    abi = "; ".join(_abi_changes(before, after))
    cause = "; ".join(_causes(old, new, name))
    return ObjectChange("changed", abi, cause or _NO_CAUSE)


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
    parts: dict[str, object] = {"`engine`": op.engine}
    form = op.form
    if isinstance(form, OwnArchive):
        return {"`archive`": form}
    if isinstance(form, Derived):
        rules = {name: replace(rule, place="") for name, rule in form.fields.items()}
        parts["`descriptors`"] = replace(form, fields=rules, files={})
    return parts | dict(form.files)


def _causes(old: Lock, new: Lock, name: str) -> Iterator[str]:
    before = old.objects[name]
    after = new.objects[name]
    differing = before.inputs ^ after.inputs
    # A name that only one side looked for in vain is no cause.
    yield from sorted(
        {each.path for each in differing if each.kind not in (Kind.ABSENT, Kind.IMPORT)}
    )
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
    for name in ("symbol", "block", "kernarg_segment_size"):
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
