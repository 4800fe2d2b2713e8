"""Compare what a lock records with something later: inputs, a recipe or a row."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from krepro.common.cells import is_ambiguous_number
from krepro.common.digests import canonical
from krepro.common.inputs import Change, Inputs
from krepro.model import old_formats
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject, Lock, Recipe
from krepro.model.toolchain import ToolchainIdentity
from krepro.model.workspace import Workspace


@dataclass(frozen=True)
class RecipeChange:
    """One way in which two recipes differ."""

    message: str
    toolchain_key: str | None = None  # which either params.yaml or op.yaml may set
    file: str | None = None  # that holds the change, if it is neither of those


def changed_inputs(workspace: Workspace, inputs: Inputs, lock: Lock) -> list[Change]:
    """Return how the workspace differs from some of the inputs that a lock records."""
    changes = workspace.changes(inputs)
    return old_formats.confirmed_changes(lock, inputs, changes, workspace.source_digest)


def recipe_changes(old: Recipe, new: Recipe) -> Iterator[RecipeChange]:
    if old.producer != new.producer or old.version != new.version:
        move = f"from {old.producer} {old.version} to {new.producer} {new.version}"
        yield RecipeChange(f"the recipe went {move}")
    if _requirements_of(old.toolchain) != _requirements_of(new.toolchain):
        before, after = (
            each.toolchain.requirements if each.toolchain else None for each in (old, new)
        )
        message = "the toolchain's requirements changed"
        if before == after:
            yield RecipeChange(message, file=after)
        else:
            yield RecipeChange(message, toolchain_key="lock" if before and after else None)
    for key in sorted(changed_keys(_parts_of(old.toolchain), _parts_of(new.toolchain))):
        yield RecipeChange(f"toolchain.{key} changed", toolchain_key=key)
    for key in sorted(changed_keys(old.settings, new.settings)):
        yield RecipeChange(f"`{key}` changed")


def changed_fields(instance: Instance, built: BuiltObject) -> set[str]:
    """The fields in which a row differs from the one that an object was built from."""
    row = dict(instance.row)
    now_refused = set()
    for field, text in instance.cells.items():
        # A table's cell is recorded as text if its field is text, and else as what it spells.
        if built.row.get(field) == text:
            row[field] = text
        if type(built.spec.get(field)) is int and is_ambiguous_number(text):
            now_refused.add(field)
    if canonical(built.row) == canonical(row):
        return now_refused
    return now_refused | changed_keys(built.row, row)


def changed_keys(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    on_one_side = old.keys() ^ new.keys()
    on_both = old.keys() & new.keys()
    return set(on_one_side) | {key for key in on_both if canonical(old[key]) != canonical(new[key])}


def _requirements_of(toolchain: ToolchainIdentity | None) -> object:
    return toolchain and (toolchain.requirements, toolchain.sha256, toolchain.packages)


def _parts_of(toolchain: ToolchainIdentity | None) -> Mapping[str, str]:
    return toolchain.parts if toolchain else {}
