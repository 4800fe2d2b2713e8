"""Make a folder of imported objects again, from their bytes. No row makes them.

After a merge it holds what either branch imported. The digests name those, as git keeps the lines of
both sides there, and the lock adds any that they lack.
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
from krepro.workspace.merges import sides_of_lock, withdrawn_by_a_side
from krepro.workspace.stored_objects import stored_object


def as_imported(op: Op, file: str, content: bytes, code: CodeObject) -> BuiltObject:
    kernels = sorted(code.kernels, key=lambda kernel: kernel.symbol not in code.loadable)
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
        kernels=tuple(kernels),
        features=code.features,
    )
    return with_attributes(built, op.attributes.of(code.target.name, file))


def recorded_digests(workspace: Workspace, folder: Folder) -> dict[str, list[str]]:
    """By file. One that both branches changed has two."""
    listed = sha256sums.read_merged(workspace.read(folder.digests) or b"")
    prefix = f"{folder.target}/"
    digests = {
        path.removeprefix(prefix): listed[path] for path in listed if path.startswith(prefix)
    }
    digests.pop(MANIFEST, None)
    for lock in sides_of_lock(workspace, folder):
        for built in lock.objects.values():
            digests.setdefault(built.file, [built.sha256])
    return digests


def gather(workspace: Workspace, folder: Folder) -> list[tuple[BuiltObject, bytes]]:
    recorded = recorded_digests(workspace, folder)
    for file in withdrawn_by_a_side(workspace, folder):
        recorded.pop(file, None)
    if not recorded:
        raise CheckFailedError(
            f"{folder.lock}: is missing or unreadable; restore it from git, "
            f"or run `{import_again(folder)}`"
        )
    return [_gather_one(workspace, folder, file, recorded[file]) for file in sorted(recorded)]


def gather_kept(workspace: Workspace, folder: Folder) -> list[tuple[BuiltObject, bytes]]:
    """The adopted objects that stay in a folder whose op has a source."""
    found = []
    for file, digest in workspace.ops[folder.op_path].kept_in(folder.target).items():
        built, content = _gather_one(workspace, folder, file, [digest])
        found.append((replace(built, name=file.removesuffix(".hsaco"), is_kept=True), content))
    return found


def _gather_one(
    workspace: Workspace, folder: Folder, file: str, digests: list[str]
) -> tuple[BuiltObject, bytes]:
    path = f"{folder.path}/{file}"
    if len(digests) > 1:
        raise CheckFailedError(
            f"{path}: the branches hold different versions of it; delete the line of the one that "
            f"you do not want from {folder.digests}, and run `snakemake regen` again"
        )
    content = stored_object(workspace, folder, file, digests[0], search=True)
    if content is None:
        is_kept = workspace.ops[folder.op_path].has_source
        last = "remove it from `kept` in op.yaml" if is_kept else f"`{import_again(folder)}`"
        raise CheckFailedError(
            f"{path}: has no source to compile; run `{pull(folder)}`, or after a merge "
            f"`{fetch_every_version(folder)}`, or else {last}"
        )
    try:
        code = code_object.read(content)
        if code.target.name != folder.target:
            raise FormatError(f"is built for {code.target.name}")
    except FormatError as error:
        raise CheckFailedError(f"{path}: {error}; run `{import_again(folder)}`") from None
    return as_imported(workspace.ops[folder.op_path], file, content, code), content
