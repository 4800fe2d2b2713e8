"""Are a folder's bytes the recorded ones? Every byte is read, and no cached hash is trusted."""

import functools
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from krepro import __version__
from krepro.common.cache import Cache
from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import code_object, pointer
from krepro.formats.pointer import Pointer
from krepro.formats.text import our_side
from krepro.model import manifest
from krepro.model.contract import load_faults
from krepro.model.finding import Finding
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import VERSION, BuiltObject, Lock
from krepro.model.workspace import Workspace
from krepro.storage.dvc import DvcProject
from krepro.storage.files import list_files, read_if_present


@dataclass
class Data:
    findings: list[Finding] = field(default_factory=list)
    sound: set[str] = field(default_factory=set)  # objects whose stored bytes can be used
    unfit: set[str] = field(default_factory=set)  # objects that are wrong although digests agree


def check_data(
    workspace: Workspace,
    folder: Folder,
    record: Lock,
    tracked: Pointer | None,
    verdicts: Cache | None = None,
) -> Data:
    """`tracked` is the pointer, if it can be trusted to fetch these files.

    With `verdicts`, files that once agreed with this very lock are hashed, but not parsed again.
    """
    data = Data()
    remake = folder.import_command if record.recipe.producer == "prebuilt" else folder.regen_command
    dvc = dvc_of(workspace)
    present = list_files(workspace.root / folder.path)
    if not present:
        data.findings.append(_not_pulled(dvc, folder, tracked, remake))
        return data

    def report(code: str, file: str, message: str, repair: str = remake) -> None:
        data.findings.append(Finding(code, f"{folder.path}/{file}", message, repair))

    can_pull = functools.cache(dvc.can_pull)

    def restore(file: str) -> str:
        if tracked is None or not can_pull(tracked) or dvc.cache_is_damaged(tracked, file):
            return remake
        pull = f"dvc pull --force {shlex.quote(folder.pointer)}"
        # DVC goes by size and mtime, so it may not notice the damage unless the file is gone.
        return f"rm {shlex.quote(f'{folder.path}/{file}')} && {pull}" if file in present else pull

    key = _verdict_key(workspace, folder, tracked) if verdicts else ""
    is_known_fit = verdicts is not None and verdicts.get("fit", key) is not None
    expected = record.digests()
    by_file = {built.file: built for built in record.objects.values()}
    md5s, size = {}, 0
    for file in sorted(expected.keys() | present.keys()):
        if file not in expected:
            path = shlex.quote(f"{folder.path}/{file}")
            report("data-extra", file, f"is not listed in {folder.digests}", f"rm {path}")
            continue
        content = read_if_present(present[file].path) if file in present else None
        if content is None:
            report("data-missing", file, "is missing", restore(file))
        elif sha256(content) != expected[file]:
            report(
                "data-damaged",
                file,
                f"does not have the SHA-256 in {folder.digests}",
                restore(file),
            )
        elif is_known_fit:
            data.sound.update([by_file[file].name] if file in by_file else [])
        else:
            md5s[file], size = pointer.md5(content), size + len(content)
            if file == MANIFEST:
                for fault in _manifest_faults(content, record, folder):
                    report("manifest-mismatch", file, fault)
            elif faults := list(_object_faults(content, by_file[file], record)):
                report("object-unfit", file, "; ".join(faults))
                data.unfit.add(by_file[file].name)
            else:
                data.sound.add(by_file[file].name)
    if (
        tracked
        and len(md5s) == len(expected)
        and pointer.contents_of(md5s, size) != tracked.contents
    ):
        message = "points at other files than the digests name"
        data.findings.append(
            Finding("pointer-mismatch", folder.pointer, message, folder.regen_command)
        )
    if verdicts and not (is_known_fit or data.findings):
        verdicts.put("fit", key, b"")
    return data


def read_object(workspace: Workspace, folder: Folder, built: BuiltObject) -> bytes | None:
    """An object's bytes from its folder, if they are the recorded ones."""
    content = read_if_present(os.path.join(workspace.root, folder.path, built.file))
    return content if content is not None and sha256(content) == built.sha256 else None


def stored_object(
    workspace: Workspace, folder: Folder, file: str, digest: str, *, search: bool = False
) -> bytes | None:
    """An object from its folder, DVC's cache or a folder remote. It reaches no network.

    With `search` it looks beyond what the folder's pointer names, for one that cannot be compiled.
    """
    content = read_if_present(os.path.join(workspace.root, folder.path, file))
    if content is not None and sha256(content) == digest:
        return content
    return dvc_of(workspace).near_file(_pointer_of(workspace, folder), file, digest, search=search)


@functools.lru_cache(maxsize=1)
def dvc_of(workspace: Workspace) -> DvcProject:
    return DvcProject(workspace.root)


@functools.lru_cache(maxsize=1)
def _pointer_of(workspace: Workspace, folder: Folder) -> Pointer:
    """As much of it as a merge has left."""
    content = workspace.read(folder.pointer) or b""
    try:
        contents = pointer.read(our_side(content)).contents
    except FormatError:
        contents = pointer.contents_of({}, 0)
    return Pointer(folder.target, contents, pointer.remote_of(content))


def _verdict_key(workspace: Workspace, folder: Folder, tracked: Pointer | None) -> str:
    return sha256(
        f"{__version__} {VERSION} {tracked}".encode() + (workspace.read(folder.lock) or b"")
    )


def _not_pulled(dvc: DvcProject, folder: Folder, tracked: Pointer | None, remake: str) -> Finding:
    if tracked is None:
        return Finding("data-not-pulled", folder.path, "has no data", remake)
    remote = dvc.remote_name(tracked)
    if dvc.is_on_a_server(tracked):
        message = "has not been pulled. If the pull fails, `krepro audit --remote` says why"
        return Finding("data-not-pulled", folder.path, message, folder.pull_command)
    lost = dvc.lost_files(tracked)
    if lost == []:
        return Finding("data-not-pulled", folder.path, "has not been pulled", folder.pull_command)
    if lost:
        more = f" and {len(lost) - 1} more" if lost[1:] else ""
        message = (
            f"cannot be pulled, as the blob of {lost[0]}{more} is missing or corrupt on the remote "
            f"{remote!r}. Make it again; `snakemake publish` then mends the remote"
        )
    else:
        message = (
            f"has no data, and the remote {remote!r} has none either. Make it again, or set a "
            f"shared remote with `dvc remote modify {remote} url URL` and run `dvc pull`"
        )
    return Finding("data-not-pulled", folder.path, message, remake)


def _manifest_faults(content: bytes, record: Lock, folder: Folder) -> Iterator[str]:
    try:
        yield from manifest.disagreements(content, record, f"{folder.path}/{MANIFEST}")
    except FormatError as error:
        yield str(error)


def _object_faults(content: bytes, built: BuiltObject, record: Lock) -> Iterator[str]:
    try:
        code = code_object.read(content)
    except FormatError as error:
        yield str(error)
        return
    # Whatever is odd about a vendor's object was a warning when it was imported.
    if record.recipe.producer != "prebuilt" or code.target.name != record.target:
        yield from load_faults(code, record.target)
    found, recorded = set(code.kernels), set(built.kernels)
    if found != recorded and record.version == 1:  # it has these from the metadata note alone
        found = {replace(kernel, lds_bytes=0, scratch_bytes=0) for kernel in found}
        recorded = {replace(kernel, lds_bytes=0, scratch_bytes=0) for kernel in recorded}
    if found != recorded or len(content) != built.size:
        yield "holds other kernels, arguments or registers than the lock records"
