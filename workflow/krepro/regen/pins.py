"""Decide whether to keep a pinned object when its compile gives different bytes.

A pin is valid only for the sources that the pinned object was built from. The lock normally
records those sources, but the lock may be in conflict, lost or not yet written.
"""

import itertools
from dataclasses import replace
from pathlib import Path

from krepro.common.digests import canonical, sha256
from krepro.common.inputs import files_of
from krepro.errors import CheckFailedError
from krepro.model import manifest, old_formats
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import BuiltObject, Lock, Recipe
from krepro.model.op import Op
from krepro.model.repairs import fetch_every_version
from krepro.model.workspace import Workspace
from krepro.storage.files import read_if_present
from krepro.toolchain import libraries
from krepro.toolchain.setup import setup_for
from krepro.workspace.changes import changed_inputs
from krepro.workspace.merges import read_committed_locks, read_lock_sides
from krepro.workspace.stored_objects import find_stored_object


def pin_still_holds(
    workspace: Workspace, op: Op, folder: Folder, recipe: Recipe, compiled: BuiltObject
) -> bool:
    """Return whether the pinned object was built from the same sources as the one just compiled.

    The first kind of evidence that exists decides: any lock that records the pinned object, in the
    working tree or in git; the folder's manifest; the pinned file itself. With none of those, the
    pin has lapsed if the lock records another object of that name. Otherwise it is an error.
    """
    pin = op.pins[folder.target, compiled.name]
    current_locks = list(read_lock_sides(workspace, folder))
    was_recorded = False
    for lock in itertools.chain(current_locks, read_committed_locks(workspace, folder)):
        recorded = lock.trusted_object(compiled.name)
        if recorded and recorded.sha256 == pin.sha256:
            if _matches_lock(workspace, op, lock, recipe, compiled):
                return True
            was_recorded = True
    if was_recorded:
        return False

    claims = manifest.read_claims(workspace.read(f"{folder.path}/{MANIFEST}"))
    if claims and claims.digests.get(compiled.file) == pin.sha256:
        return _matches_manifest(claims, op, folder, recipe, compiled)

    # With no record at all, putting the file in the folder is how a user ties it to these sources.
    content = read_if_present(workspace.root / folder.path / compiled.file)
    if content is not None and sha256(content) == pin.sha256:
        return True
    if any(compiled.name in lock.objects for lock in current_locks):
        return False
    raise CheckFailedError(
        f"{folder.path}/{compiled.file}: is pinned, so it is never replaced, but no record says which "
        f"sources it came from; restore {folder.lock}, put the file there, "
        f"or remove the pin at {pin.place}"
    )


def read_pinned_object(workspace: Workspace, op: Op, folder: Folder, name: str) -> bytes:
    """Return a pinned object's bytes, and raise if this machine has no copy of them."""
    pin = op.pins[folder.target, name]
    file = f"{name}.hsaco"
    content = find_stored_object(workspace, folder, file, pin.sha256, search=True)
    if content is None:
        raise CheckFailedError(
            f"{folder.path}/{file}: is pinned, so it is never replaced, but this machine has no copy; "
            f"run `{fetch_every_version(folder)}`, put the file there, or remove the pin at {pin.place}"
        )
    return content


def _matches_lock(
    workspace: Workspace, op: Op, lock: Lock, recipe: Recipe, compiled: BuiltObject
) -> bool:
    """Return whether a compiled object has the same sources as its entry in a lock.

    Either the IR or the inputs must match. Different IR proves nothing, because the IR of an
    object that does not reproduce may differ from run to run too.
    """
    recorded = lock.objects[compiled.name]
    recorded_environment = lock.recipe.settings.get("environment")
    has_same_environment = recorded_environment == recipe.settings.get("environment")
    if compiled.gap is None and has_same_environment and recorded.ir_sha256 == compiled.ir_sha256:
        return True
    has_same_recipe = _upgrade_library_digests(workspace, op, lock) == recipe
    if not has_same_recipe or canonical(recorded.spec) != canonical(compiled.spec):
        return False
    if not (recorded.is_in_doubt or compiled.is_in_doubt):
        return recorded.inputs == compiled.inputs

    # One of the two lists of inputs may be incomplete, so they cannot be compared directly.
    if changed_inputs(workspace, recorded.inputs, lock):
        return False
    if compiled.gap is not None:
        return True
    return files_of(compiled.inputs).keys() <= files_of(recorded.inputs).keys()


def _upgrade_library_digests(workspace: Workspace, op: Op, lock: Lock) -> Recipe:
    """Return a lock's recipe, with each unchanged library's digest in the current format."""
    identity = lock.recipe.toolchain
    if identity is None or not old_formats.needs_upgrade(lock):
        return lock.recipe
    parts = dict(identity.parts)
    for key, path in setup_for(workspace, op).libraries.items():
        if parts.get(key) == old_formats.old_library_digest(Path(path)):
            parts[key] = libraries.digest_of_path(Path(path))
    return replace(lock.recipe, toolchain=replace(identity, parts=parts))


def _matches_manifest(
    claims: manifest.Claims, op: Op, folder: Folder, recipe: Recipe, compiled: BuiltObject
) -> bool:
    """Return whether a compiled object has the producer, toolchain, spec and inputs in a manifest.

    A manifest lists the inputs of all its objects together, so the object's need only be a subset.
    """
    new_manifest = manifest.write(op, folder.target, recipe, {compiled.name: compiled})
    new_claims = manifest.read_claims(new_manifest)
    assert new_claims is not None
    return (
        new_claims.producer == claims.producer
        and new_claims.toolchain == claims.toolchain
        and new_claims.specs.items() <= claims.specs.items()
        and new_claims.inputs.items() <= claims.inputs.items()
    )
