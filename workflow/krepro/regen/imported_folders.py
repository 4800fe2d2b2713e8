"""Regenerate a folder of imported objects from their stored bytes, since no row builds them.

After a merge, the folder must hold what either branch imported. The digests file lists those
objects, because git keeps the lines of both sides there. The lock supplies any that it lacks.
"""

from dataclasses import replace

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, FormatError
from krepro.formats import code_object, sha256sums
from krepro.formats.code_object import CodeObject
from krepro.model.attributes import with_attributes
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.repairs import fetch_every_version, import_again, pull
from krepro.model.workspace import Workspace
from krepro.workspace.merges import find_files_removed_by_merge, read_lock_sides
from krepro.workspace.stored_objects import find_stored_object


def create_imported_entry(op: Op, file: str, content: bytes, code: CodeObject) -> BuiltObject:
    """Return the lock entry of an imported object, with the attributes that its op gives it."""
    loadable_first = sorted(code.kernels, key=lambda kernel: kernel.symbol not in code.loadable)
    built = BuiltObject(
        name=file,
        file=file,
        sha256=sha256(content),
        size=len(content),
        priority=0,
        row={},
        spec={},
        ir_sha256=None,
        inputs=frozenset(),
        kernels=tuple(loadable_first),
        features=code.features,
    )
    return with_attributes(built, op.attributes.of(code.target.name, file))


def read_recorded_digests(workspace: Workspace, folder: Folder) -> dict[str, list[str]]:
    """Return the recorded digests of a folder's objects, by file name.

    A file that both branches of a merge changed has two digests.
    """
    listed = sha256sums.read_merged(workspace.read(folder.digests) or b"")
    prefix = f"{folder.target}/"
    digests = {}
    for path, versions in listed.items():
        if path.startswith(prefix):
            digests[path.removeprefix(prefix)] = versions
    digests.pop(MANIFEST, None)
    for lock in read_lock_sides(workspace, folder):
        for built in lock.objects.values():
            digests.setdefault(built.file, [built.sha256])
    return digests


def load_imported_objects(workspace: Workspace, folder: Folder) -> list[tuple[BuiltObject, bytes]]:
    """Return the lock entry and the bytes of each object in a folder whose op has no source."""
    recorded = read_recorded_digests(workspace, folder)
    for file in find_files_removed_by_merge(workspace, folder):
        recorded.pop(file, None)
    if not recorded:
        raise CheckFailedError(
            f"{folder.lock}: is missing or unreadable; restore it from git, "
            f"or run `{import_again(folder)}`"
        )
    return [_load_object(workspace, folder, file, recorded[file]) for file in sorted(recorded)]


def load_kept_objects(workspace: Workspace, folder: Folder) -> list[tuple[BuiltObject, bytes]]:
    """Return the lock entry and the bytes of each adopted object that op.yaml lists as `kept`."""
    objects = []
    for file, digest in workspace.ops[folder.op_path].kept_in(folder.target).items():
        built, content = _load_object(workspace, folder, file, [digest])
        objects.append((replace(built, name=file.removesuffix(".hsaco"), is_kept=True), content))
    return objects


def _load_object(
    workspace: Workspace, folder: Folder, file: str, digests: list[str]
) -> tuple[BuiltObject, bytes]:
    op = workspace.ops[folder.op_path]
    path = f"{folder.path}/{file}"
    if len(digests) > 1:
        raise CheckFailedError(
            f"{path}: the branches hold different versions of it; delete the line of the unwanted "
            f"version from {folder.digests}, and run `snakemake regen` again"
        )
    content = find_stored_object(workspace, folder, file, digests[0], search=True)
    if content is None:
        last_resort = f"`{import_again(folder)}`"
        if op.has_source:
            last_resort = "remove it from `kept` in op.yaml"
        raise CheckFailedError(
            f"{path}: has no source to compile; run `{pull(folder)}`, or after a merge "
            f"`{fetch_every_version(folder)}`, or else {last_resort}"
        )
    try:
        code = code_object.read(content)
        if code.target.name != folder.target:
            raise FormatError(f"is built for {code.target.name}")
    except FormatError as error:
        raise CheckFailedError(f"{path}: {error}; run `{import_again(folder)}`") from None
    return create_imported_entry(op, file, content, code), content
