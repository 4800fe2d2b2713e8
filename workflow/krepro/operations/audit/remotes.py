"""Check every blob on each pointer's own remote, and repair those that are lost or corrupt.

DVC takes a folder's listing on the remote as proof of its files, and never replaces a blob.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, FormatError
from krepro.formats import pointer
from krepro.model.finding import Code, Finding, warning
from krepro.model.repairs import Advice, command, narrowed_to
from krepro.model.workspace import Workspace
from krepro.operations.survey.folders import FolderState
from krepro.operations.survey.records import pointer_mismatch
from krepro.operations.survey.stored import dvc_of
from krepro.storage.dvc import blob_path
from krepro.storage.git import repository_of
from krepro.storage.remote import Remote, WithheldError, open_remote

_CONNECTIONS = 10


class Remotes:
    """The remotes that a workspace's pointers name. Each is opened once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._dvc = dvc_of(workspace)
        self._open = functools.cache(functools.partial(open_remote, self._dvc))

    def check(self, state: FolderState) -> Iterator[Finding]:
        """A pointer that disagrees with its lock is a finding already, and is not followed."""
        if state.pointer is None or state.lock is None:
            return
        folder = state.folder
        name = self._dvc.remote_name(state.pointer)
        remote = self._open(name)
        digests = state.lock.digests()
        repair = command("snakemake", "publish", "--config", *narrowed_to(folder))

        def fetch(path: str, md5: str, is_right: Callable[[bytes], bool]) -> bytes | Finding:
            blob = f"its blob {blob_path(md5)} on the remote {name!r}"
            try:
                content = remote.get(md5)
            except WithheldError:
                message = f"{blob} is missing, or these credentials may not read it"
                return Finding(Code.REMOTE_MISSING, path, message, repair)
            if content is None:
                return Finding(Code.REMOTE_MISSING, path, f"{blob} is missing", repair)
            if not is_right(content):
                return Finding(Code.REMOTE_CORRUPT, path, f"{blob} is corrupt", repair)
            return content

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
            yield pointer_mismatch(folder)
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
                advice = Advice(f"share one with `dvc remote modify {name} url URL`")
                yield warning(Code.REMOTE_INSIDE, path, message, advice)

    def repair(self, state: FolderState) -> Iterator[str]:
        """Upload from the verified folder whatever the remote lacks. The listing goes last."""
        assert state.pointer is not None and state.lock is not None
        remote = self._open(self._dvc.remote_name(state.pointer))
        md5s = {}
        for file, digest in state.lock.digests().items():
            path = f"{state.folder.path}/{file}"
            content = self._workspace.read(path)
            if content is None or sha256(content) != digest:
                raise CheckFailedError(f"{path}: changed while it was read; run it again")
            md5s[file] = pointer.md5(content)
            if _replace(remote, md5s[file], content):
                yield path
        if _replace(remote, state.pointer.contents.md5, pointer.listing(md5s)):
            yield state.folder.pointer


def _replace(remote: Remote, md5: str, content: bytes) -> bool:
    try:
        is_wrong = remote.get(md5) != content
    except WithheldError:
        is_wrong = True
    if is_wrong:
        remote.put(md5, content)
    return is_wrong
