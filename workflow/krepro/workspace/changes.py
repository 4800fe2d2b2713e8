"""Compare the inputs, recipe or row that a lock records with a later version of them."""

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
    """One difference between two recipes."""

    message: str
    toolchain_key: str | None = None  # the changed key, which params.yaml or op.yaml may set
    file: str | None = None  # the changed file, if it is neither params.yaml nor op.yaml


def changed_inputs(workspace: Workspace, inputs: Inputs, lock: Lock) -> list[Change]:
    """Return how the workspace differs from some of the inputs that a lock records."""
    changes = workspace.changes(inputs)
    return old_formats.confirmed_changes(lock, inputs, changes, workspace.source_digest)


def recipe_changes(old: Recipe, new: Recipe) -> Iterator[RecipeChange]:
    """Yield each difference in producer, requirements, toolchain parts or settings."""
    if old.producer != new.producer or old.version != new.version:
        move = f"from {old.producer} {old.version} to {new.producer} {new.version}"
        yield RecipeChange(f"the recipe went {move}")
    if _requirements_identity(old.toolchain) != _requirements_identity(new.toolchain):
        old_file = old.toolchain.requirements if old.toolchain else None
        new_file = new.toolchain.requirements if new.toolchain else None
        message = "the toolchain's requirements changed"
        if old_file == new_file:
            yield RecipeChange(message, file=new_file)
        elif old_file and new_file:
            yield RecipeChange(message, toolchain_key="lock")
        else:
            yield RecipeChange(message)
    old_parts, new_parts = _toolchain_parts(old.toolchain), _toolchain_parts(new.toolchain)
    for key in sorted(changed_keys(old_parts, new_parts)):
        yield RecipeChange(f"toolchain.{key} changed", toolchain_key=key)
    for key in sorted(changed_keys(old.settings, new.settings)):
        yield RecipeChange(f"`{key}` changed")


def changed_fields(instance: Instance, built: BuiltObject) -> set[str]:
    """Return the fields in which a row differs from the row that an object was built from.

    An integer field also counts as changed if its table cell is ambiguous, such as `16.000`,
    because a compile would refuse that cell.
    """
    row = dict(instance.row)
    ambiguous = set()
    for field, text in instance.cells.items():
        # A lock records a cell as text for a text field, and as the parsed value for any other.
        if built.row.get(field) == text:
            row[field] = text
        if type(built.spec.get(field)) is int and is_ambiguous_number(text):
            ambiguous.add(field)
    if _are_same_scalars(built.row, row) or canonical(built.row) == canonical(row):
        return ambiguous
    return ambiguous | changed_keys(built.row, row)


def _are_same_scalars(old: Mapping[str, object], new: Mapping[str, object]) -> bool:
    """Return whether two rows are equal and hold only integers and text, for which `==` is exact."""
    return old == new and {int, str}.issuperset(map(type, (*old.values(), *new.values())))


def changed_keys(old: Mapping[str, object], new: Mapping[str, object]) -> set[str]:
    """Return the keys that only one mapping has, or whose values differ as canonical JSON."""
    in_one = old.keys() ^ new.keys()
    in_both = old.keys() & new.keys()
    return set(in_one) | {key for key in in_both if canonical(old[key]) != canonical(new[key])}


def _requirements_identity(toolchain: ToolchainIdentity | None) -> object:
    if toolchain is None:
        return None
    return toolchain.requirements, toolchain.sha256, toolchain.packages


def _toolchain_parts(toolchain: ToolchainIdentity | None) -> Mapping[str, str]:
    return toolchain.parts if toolchain else {}
