"""Check every blob on each pointer's own remote, and repair those that are lost or corrupt.

DVC takes a folder's listing on the remote as proof of its files, and never replaces a blob.
"""

import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from krepro.errors import CheckFailedError, FormatError
from krepro.formats import pointer
from krepro.formats.sha256sums import sha256
from krepro.model.finding import Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.operations.verify.survey import FolderState, survey
from krepro.storage.dvc import DvcProject, blob_path
from krepro.storage.remote import Remote, open_remote

_CONNECTIONS = 10


@dataclass
class Published:
    folders: int = 0
    repaired: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class Remotes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._dvc = workspace, DvcProject(workspace.root)
        self._open = functools.cache(functools.partial(open_remote, self._dvc))

    def check(self, state: FolderState) -> Iterator[Finding]:
        """A pointer that disagrees with its lock is a finding already, and is not followed."""
        if state.pointer is None or state.record is None:
            return
        folder, name = state.folder, self._dvc.remote_name(state.pointer)
        remote, digests = self._open(name), state.record.digests()
        repair = f"snakemake publish --config ops={folder.op_name} targets={folder.target}"

        def finding(path: str, md5: str, content: bytes | None) -> Finding:
            code, fault = (
                ("remote-missing", "is missing")
                if content is None
                else ("remote-corrupt", "is corrupt")
            )
            return Finding(
                code, path, f"its blob {blob_path(md5)} on the remote {name!r} {fault}", repair
            )

        listing_md5 = state.pointer.contents.md5
        listing = remote.get(listing_md5)
        if listing is None or pointer.md5(listing) + ".dir" != listing_md5:
            yield finding(folder.pointer, listing_md5, listing)
            return
        try:
            md5s = pointer.read_listing(listing)
        except FormatError:
            md5s = {}
        if md5s.keys() != digests.keys():
            message = "points at other files than the digests name"
            yield Finding("pointer-mismatch", folder.pointer, message, folder.regen_command)
            return

        def examine(file: str) -> Finding | None:
            content = remote.get(md5s[file])
            if content is not None and sha256(content) == digests[file]:
                return None
            return finding(f"{folder.path}/{file}", md5s[file], content)

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            yield from filter(None, pool.map(examine, md5s))

    def repair(self, state: FolderState) -> Iterator[str]:
        """Upload from the verified folder whatever the remote lacks. The listing goes last."""
        assert state.pointer is not None and state.record is not None
        remote, md5s = self._open(self._dvc.remote_name(state.pointer)), {}
        for file, digest in state.record.digests().items():
            path = f"{state.folder.path}/{file}"
            content = self._workspace.read(path)
            if content is None or sha256(content) != digest:
                raise CheckFailedError(f"{path}: changed while it was read; run it again")
            md5s[file] = pointer.md5(content)
            if _replace(remote, md5s[file], content):
                yield path
        if _replace(remote, state.pointer.contents.md5, pointer.listing(md5s)):
            yield state.folder.pointer


def publish(workspace: Workspace, folders: Sequence[Folder]) -> Published:
    """A folder that was not pulled is only verified: most maintainers hold some of the data."""
    states = [survey(workspace, folder) for folder in folders]
    findings = [
        each for state in states for each in state.findings if each.code != "data-not-pulled"
    ]
    result = Published(len(states), findings=findings)
    if errors_in(findings):
        return result
    local = [state for state in states if state.data.sound]
    if local:
        DvcProject(workspace.root).run("push", "--", *(state.folder.pointer for state in local))
    remotes = Remotes(workspace)
    for state in states:
        faults = list(remotes.check(state))
        if faults and state.data.sound:
            result.repaired += remotes.repair(state)
            faults = list(remotes.check(state))
        result.findings += faults
    return result


def _replace(remote: Remote, md5: str, content: bytes) -> bool:
    is_wrong = remote.get(md5) != content
    if is_wrong:
        remote.put(md5, content)
    return is_wrong
