"""Decide whether an object that `op.yaml` pins stays, although its compile gave other bytes.

A pin holds for the sources that the object was made from. The lock normally says which those were,
but it may be in conflict, lost or not yet written.
"""

import itertools

from krepro.errors import CheckFailedError
from krepro.formats.sha256sums import sha256
from krepro.model import manifest
from krepro.model.folder import MANIFEST, Folder
from krepro.model.op import Op
from krepro.model.record import BuiltObject, Recipe
from krepro.model.workspace import Workspace
from krepro.operations.merging import committed_locks, sides_of_lock
from krepro.operations.verify.data import stored_object
from krepro.storage.files import read_if_present
from krepro.worker.inputs import files_of
from krepro.worker.protocol import canonical


def still_holds(
    workspace: Workspace, op: Op, folder: Folder, recipe: Recipe, compiled: BuiltObject
) -> bool:
    digest = op.pinned[folder.target, compiled.name].sha256
    present = list(sides_of_lock(workspace, folder))
    was_recorded = False
    for record in itertools.chain(present, committed_locks(workspace, folder)):
        earlier = record.trusted.get(compiled.name)
        if earlier and earlier.sha256 == digest:
            if _has_the_same_sources(earlier, compiled, is_same_recipe=record.recipe == recipe):
                return True
            was_recorded = True
    if was_recorded:
        return False
    origin = manifest.origin_of(workspace.read(f"{folder.path}/{MANIFEST}"))
    if origin and origin.digests.get(compiled.file) == digest:
        return _agrees_with(origin, op, folder, recipe, compiled)
    content = read_if_present(workspace.root / folder.path / compiled.file)
    is_in_place = content is not None and sha256(content) == digest
    return is_in_place or not any(compiled.name in record.objects for record in present)


def stored_bytes(workspace: Workspace, op: Op, folder: Folder, name: str) -> bytes:
    pin, file = op.pinned[folder.target, name], f"{name}.hsaco"
    content = stored_object(workspace, folder, file, pin.sha256, search=True)
    if content is None:
        raise CheckFailedError(
            f"{folder.path}/{file}: is pinned, so it is never replaced, but it is not at hand; run "
            f"`{folder.fetch_command}`, put the file there, or remove the pin at {pin.place}"
        )
    return content


def _has_the_same_sources(
    earlier: BuiltObject, compiled: BuiltObject, *, is_same_recipe: bool
) -> bool:
    """Where a compile was not observed, its IR says too little, and the files have to agree."""
    if earlier.gap is None and compiled.gap is None:
        return earlier.ir_sha256 == compiled.ir_sha256
    before, now = files_of(earlier.inputs), files_of(compiled.inputs)
    is_same_row = canonical(earlier.knobs) == canonical(compiled.knobs)
    has_same_files = all(before.get(path) == digest for path, digest in now.items())
    is_same_ir = compiled.gap is None and earlier.ir_sha256 == compiled.ir_sha256
    return is_same_ir or (is_same_recipe and is_same_row and has_same_files)


def _agrees_with(
    origin: manifest.Origin, op: Op, folder: Folder, recipe: Recipe, compiled: BuiltObject
) -> bool:
    """A manifest holds the inputs of all its objects together."""
    now = manifest.origin_of(manifest.write(op, folder.target, recipe, {compiled.name: compiled}))
    assert now is not None
    return (
        (now.producer, now.toolchain) == (origin.producer, origin.toolchain)
        and now.knobs.items() <= origin.knobs.items()
        and now.inputs.items() <= origin.inputs.items()
    )
