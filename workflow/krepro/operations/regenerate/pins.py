"""Decide whether an object that `op.yaml` pins stays, although its compile gave other bytes.

A pin holds for the sources that the object was made from. The lock normally says which those were,
but it may be in conflict, lost or not yet written.
"""

import itertools

from krepro.common.digests import canonical, sha256
from krepro.common.inputs import files_of
from krepro.errors import CheckFailedError
from krepro.model import manifest
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import BuiltObject, Lock, Recipe
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.operations.merging import committed_locks, sides_of_lock
from krepro.operations.survey.data import stored_object
from krepro.operations.survey.sources import changed_inputs
from krepro.storage.files import read_if_present


def still_holds(
    workspace: Workspace, op: Op, folder: Folder, recipe: Recipe, compiled: BuiltObject
) -> bool:
    digest = op.pinned[folder.target, compiled.name].sha256
    present = list(sides_of_lock(workspace, folder))
    was_recorded = False
    for record in itertools.chain(present, committed_locks(workspace, folder)):
        earlier = record.trusted.get(compiled.name)
        if earlier and earlier.sha256 == digest:
            if _has_the_same_sources(workspace, record, recipe, compiled):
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
    workspace: Workspace, record: Lock, recipe: Recipe, compiled: BuiltObject
) -> bool:
    """Either the IR or the inputs must agree: the IR, too, may differ from run to run."""
    earlier = record.objects[compiled.name]
    if compiled.gap is None and earlier.ir_sha256 == compiled.ir_sha256:
        return True
    if record.recipe != recipe or canonical(earlier.knobs) != canonical(compiled.knobs):
        return False
    if earlier.gap is None and compiled.gap is None:
        return earlier.inputs == compiled.inputs
    # One of the two may not know all of its inputs.
    is_unchanged = not changed_inputs(workspace, earlier.inputs, record.version)
    known = files_of(earlier.inputs).keys()
    return is_unchanged and (compiled.gap is not None or files_of(compiled.inputs).keys() <= known)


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
