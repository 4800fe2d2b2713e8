"""Check every blob on each pointer's own remote, and repair those that are lost or corrupt.

DVC takes a folder's listing on the remote as proof of its files, and never replaces a blob.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, FormatError
from krepro.formats import pointer
from krepro.model.finding import Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.operations.audit.committed import untracked_inputs
from krepro.operations.survey.data import dvc_of
from krepro.operations.survey.folders import FolderState, leftovers, survey
from krepro.storage.dvc import blob_path
from krepro.storage.git import repository_of
from krepro.storage.remote import Remote, WithheldError, open_remote

_CONNECTIONS = 10


@dataclass
class Published:
    folders: int = 0
    repaired: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


class Remotes:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._dvc = workspace, dvc_of(workspace)
        self._open = functools.cache(functools.partial(open_remote, self._dvc))

    def check(self, state: FolderState) -> Iterator[Finding]:
        """A pointer that disagrees with its lock is a finding already, and is not followed."""
        if state.pointer is None or state.record is None:
            return
        folder, name = state.folder, self._dvc.remote_name(state.pointer)
        remote, digests = self._open(name), state.record.digests()
        repair = f"snakemake publish --config ops={folder.op_name} targets={folder.target}"

        def fetch(path: str, md5: str, is_right: Callable[[bytes], bool]) -> bytes | Finding:
            try:
                content = remote.get(md5)
            except WithheldError:
                code, fault = "remote-missing", "is missing, or these credentials may not read it"
            else:
                if content is None:
                    code, fault = "remote-missing", "is missing"
                elif is_right(content):
                    return content
                else:
                    code, fault = "remote-corrupt", "is corrupt"
            message = f"its blob {blob_path(md5)} on the remote {name!r} {fault}"
            return Finding(code, path, message, repair)

        md5 = state.pointer.contents.md5
        listing = fetch(folder.pointer, md5, lambda content: pointer.md5(content) + ".dir" == md5)
        if isinstance(listing, Finding):
            yield listing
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
            path = f"{folder.path}/{file}"
            found = fetch(path, md5s[file], lambda content: sha256(content) == digests[file])
            return found if isinstance(found, Finding) else None

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            yield from filter(None, pool.map(examine, md5s))

    def reach(self, states: Sequence[FolderState]) -> Iterator[Finding]:
        """Before a push: raises for a remote that is unfit or cannot be reached."""
        pointers = {
            self._dvc.remote_name(each.pointer): each.pointer for each in states if each.pointer
        }
        checkout = repository_of(self._workspace.root) or self._workspace.root
        for name, tracked in pointers.items():
            with contextlib.suppress(WithheldError):
                self._open(name).get(tracked.contents.md5)
            settings = self._dvc.remote(name)
            if settings and settings.folder and settings.folder.resolve().is_relative_to(checkout):
                message = (
                    f"the remote {name!r} lies inside this checkout, where `git clean -x` would "
                    "delete the last copy of each object"
                )
                path = os.path.relpath(settings.folder, self._workspace.root)
                advice = f"share one with `dvc remote modify {name} url URL`"
                yield Finding("remote-inside", path, message, advice, "warning")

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
    result = Published(len(states), findings=[*findings, *leftovers(workspace, ())])
    if errors_in(result.findings):
        return result
    remotes = Remotes(workspace)
    result.findings += remotes.reach(states)
    local = [state for state in states if state.data.sound]
    if local:
        dvc_of(workspace).run("push", "--", *(state.folder.pointer for state in local))
    for state in states:
        faults = list(remotes.check(state))
        if faults and state.data.sound:
            result.repaired += remotes.repair(state)
            faults = list(remotes.check(state))
        result.findings += faults
    records = {state.folder: state.record for state in states if state.record}
    result.findings += untracked_inputs(workspace, records, "warning")
    return result


def _replace(remote: Remote, md5: str, content: bytes) -> bool:
    try:
        is_wrong = remote.get(md5) != content
    except WithheldError:
        is_wrong = True
    if is_wrong:
        remote.put(md5, content)
    return is_wrong
