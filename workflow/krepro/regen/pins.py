"""Decide whether an object that `op.yaml` pins stays, although its compile gave other bytes.

A pin holds for the sources that the object was made from. The lock normally says which those were,
but it may be in conflict, lost or not yet written.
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
from krepro.workspace.merges import committed_locks, sides_of_lock
from krepro.workspace.stored_objects import stored_object


def still_holds(
    workspace: Workspace, op: Op, folder: Folder, recipe: Recipe, compiled: BuiltObject
) -> bool:
    digest = op.pins[folder.target, compiled.name].sha256
    present = list(sides_of_lock(workspace, folder))
    was_recorded = False
    for lock in itertools.chain(present, committed_locks(workspace, folder)):
        earlier = lock.trusted.get(compiled.name)
        if earlier and earlier.sha256 == digest:
            if _has_the_same_sources(workspace, op, lock, recipe, compiled):
                return True
            was_recorded = True
    if was_recorded:
        return False
    claims = manifest.claims_of(workspace.read(f"{folder.path}/{MANIFEST}"))
    if claims and claims.digests.get(compiled.file) == digest:
        return _agrees_with(claims, op, folder, recipe, compiled)
    content = read_if_present(workspace.root / folder.path / compiled.file)
    # With no record at all, only someone's putting the file there ties it to these sources.
    if content is not None and sha256(content) == digest:
        return True
    if any(compiled.name in lock.objects for lock in present):
        return False
    raise CheckFailedError(
        f"{folder.path}/{compiled.file}: is pinned, so it is never replaced, but no record says which "
        f"sources it came from; restore {folder.lock}, put the file there, "
        f"or remove the pin at {op.pins[folder.target, compiled.name].place}"
    )


def stored_bytes(workspace: Workspace, op: Op, folder: Folder, name: str) -> bytes:
    pin = op.pins[folder.target, name]
    file = f"{name}.hsaco"
    content = stored_object(workspace, folder, file, pin.sha256, search=True)
    if content is None:
        raise CheckFailedError(
            f"{folder.path}/{file}: is pinned, so it is never replaced, but it is not at hand; run "
            f"`{fetch_every_version(folder)}`, put the file there, or remove the pin at {pin.place}"
        )
    return content


def _in_todays_digests(workspace: Workspace, op: Op, lock: Lock) -> Recipe:
    """Return a lock's recipe, with today's digest for each library that is unchanged."""
    identity = lock.recipe.toolchain
    if identity is None or not old_formats.needs_upgrade(lock):
        return lock.recipe
    parts = dict(identity.parts)
    for key, path in setup_for(workspace, op).libraries.items():
        if parts.get(key) == old_formats.old_library_digest(Path(path)):
            parts[key] = libraries.digest_of_path(Path(path))
    return replace(lock.recipe, toolchain=replace(identity, parts=parts))


def _has_the_same_sources(
    workspace: Workspace, op: Op, lock: Lock, recipe: Recipe, compiled: BuiltObject
) -> bool:
    """Either the IR or the inputs must agree: the IR, too, may differ from run to run."""
    earlier = lock.objects[compiled.name]
    has_same_environment = lock.recipe.settings.get("environment") == recipe.settings.get(
        "environment"
    )
    if compiled.gap is None and has_same_environment and earlier.ir_sha256 == compiled.ir_sha256:
        return True
    has_same_recipe = _in_todays_digests(workspace, op, lock) == recipe
    if not has_same_recipe or canonical(earlier.spec) != canonical(compiled.spec):
        return False
    if not (earlier.is_in_doubt or compiled.is_in_doubt):
        return earlier.inputs == compiled.inputs
    # One of the two may not know all of its inputs.
    is_unchanged = not changed_inputs(workspace, earlier.inputs, lock)
    known = files_of(earlier.inputs).keys()
    return is_unchanged and (compiled.gap is not None or files_of(compiled.inputs).keys() <= known)


def _agrees_with(
    claims: manifest.Claims, op: Op, folder: Folder, recipe: Recipe, compiled: BuiltObject
) -> bool:
    """A manifest holds the inputs of all its objects together."""
    now = manifest.claims_of(manifest.write(op, folder.target, recipe, {compiled.name: compiled}))
    assert now is not None
    return (
        now.producer == claims.producer
        and now.toolchain == claims.toolchain
        and now.specs.items() <= claims.specs.items()
        and now.inputs.items() <= claims.inputs.items()
    )
