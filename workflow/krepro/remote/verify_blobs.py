"""Check every blob on each pointer's own remote, and repair those that are lost or corrupt.

DVC takes a folder's listing on the remote as proof of its files, and never replaces a blob.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, FormatError
from krepro.formats import pointer
from krepro.formats.pointer import Pointer
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.repairs import Advice, Repair, command, filtered_to
from krepro.model.workspace import Workspace
from krepro.storage import leases
from krepro.storage.dvc import blob_path
from krepro.storage.git import repository_of
from krepro.storage.remote import CONNECTIONS, Remote, WithheldError, open_remote
from krepro.workspace.checks.records import pointer_mismatch
from krepro.workspace.folder_state import FolderState
from krepro.workspace.stored_objects import dvc_of, in_its_folder


class Remotes:
    """The remotes that a workspace's pointers name. Each is opened once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._dvc = dvc_of(workspace)
        self._open = functools.cache(functools.partial(open_remote, self._dvc))
        self._sound: set[tuple[str, str, str]] = set()  # versions share most of their blobs

    def check(self, state: FolderState) -> Iterator[Finding]:
        """Check a folder, unless its pointer says `push: false` or is a finding already."""
        if state.pointer and state.pointer.is_pushed and state.lock:
            repair = command("snakemake", "publish", "--config", *filtered_to(state.folder))
            yield from self.check_version(state.folder, state.pointer, state.lock.digests(), repair)

    def check_version(
        self, folder: Folder, tracked: Pointer, digests: Mapping[str, str], repair: Repair
    ) -> Iterator[Finding]:
        name = self._dvc.remote_name(tracked)
        remote = self._open(name)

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

        md5 = tracked.contents.md5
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
            blob = (name, md5s[file], digests[file])
            if blob not in self._sound:
                path = f"{folder.path}/{file}"
                found = fetch(path, md5s[file], lambda content: sha256(content) == digests[file])
                if isinstance(found, Finding):
                    return found
                self._sound.add(blob)
            return None

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            yield from filter(None, pool.map(examine, md5s))

    def reach(self, pointers: Iterable[Pointer]) -> Iterator[Finding]:
        """Before a push: raises for a remote that is unfit or cannot be reached."""
        root = self._workspace.root
        checkout = repository_of(root) or root
        for name, tracked in {self._dvc.remote_name(each): each for each in pointers}.items():
            with contextlib.suppress(WithheldError):
                self._open(name).get(tracked.contents.md5)
            settings = self._dvc.remote(name)
            folder = settings.folder.resolve() if settings and settings.folder else None
            if (
                folder
                and folder.is_relative_to(checkout)
                and not folder.is_relative_to(checkout / ".git")
            ):
                message = (
                    f"the remote {name!r} lies inside this checkout, where `git clean` would "
                    "delete the last copy of each object"
                )
                advice = Advice(
                    f"move that folder elsewhere, and run `dvc remote modify {name} url PLACE`"
                )
                yield Finding(Code.REMOTE_INSIDE, os.path.relpath(folder, root), message, advice)

    def announce(
        self, versions: Mapping[Pointer, Callable[[], Mapping[str, bytes]]], base: str | None
    ) -> None:
        """Tell any `gc` of the versions that are about to go up. Each comes with a reader of its files."""
        by_remote: dict[str, dict[str, list[str]]] = {}
        for tracked, read_files in versions.items():
            name, listing = self._dvc.remote_name(tracked), tracked.contents.md5
            is_there = False  # the listing, which then names its files to `gc`
            with contextlib.suppress(WithheldError):
                is_there = pointer.md5(self._open(name).get(listing) or b"") + ".dir" == listing
            files = () if is_there else read_files().values()
            by_remote.setdefault(name, {})[listing] = sorted(map(pointer.md5, files))
        for name, folders in by_remote.items():
            leases.announce(self._open(name), base, folders)

    def wait_for_gc(self, pointers: Iterable[Pointer]) -> bool:
        """Return once no `gc` deletes from these remotes, and say whether one did."""
        names = {self._dvc.remote_name(tracked) for tracked in pointers}
        waits = [leases.wait_for_gc(self._open(name)) for name in sorted(names)]
        if any(waits):
            self._sound.clear()
        return any(waits)

    def files_of(self, state: FolderState) -> dict[str, bytes]:
        """Read the files of a verified folder."""
        assert state.lock is not None
        files = {}
        for file, digest in state.lock.digests().items():
            content = in_its_folder(self._workspace, state.folder, file, digest)
            if content is None:
                raise CheckFailedError(
                    f"{state.folder.path}/{file}: changed while it was read; run it again"
                )
            files[file] = content
        return files

    def upload(self, folder: Folder, tracked: Pointer, files: Mapping[str, bytes]) -> Iterator[str]:
        """Whatever the remote lacks of a folder. The listing goes last."""
        remote = self._open(self._dvc.remote_name(tracked))
        md5s = {file: pointer.md5(content) for file, content in files.items()}
        for file, content in files.items():
            if _replace(remote, md5s[file], content):
                yield f"{folder.path}/{file}"
        if _replace(remote, tracked.contents.md5, pointer.listing(md5s)):
            yield folder.pointer

    def sound_files(self, tracked: Pointer, digests: Mapping[str, str]) -> dict[str, bytes]:
        """Those that the remote still has of a version."""
        remote = self._open(self._dvc.remote_name(tracked))
        files = {}
        with contextlib.suppress(FormatError, WithheldError):
            for file, md5 in pointer.read_listing(remote.get(tracked.contents.md5) or b"").items():
                with contextlib.suppress(WithheldError):
                    content = remote.get(md5)
                    if content is not None and sha256(content) == digests.get(file):
                        files[file] = content
        return files

    def unlisted_objects(self, tracked: Pointer, wanted: Sequence[BuiltObject]) -> dict[str, bytes]:
        """By file. With their listing lost, only their sizes say which blobs they may be."""
        if not wanted:
            return {}
        remote = self._open(self._dvc.remote_name(tracked))
        sizes, digests = {each.size for each in wanted}, {each.sha256 for each in wanted}
        contents = (remote.get(md5) or b"" for md5, size in remote.sizes().items() if size in sizes)
        found = {digest: each for each in contents if (digest := sha256(each)) in digests}
        return {each.file: found[each.sha256] for each in wanted if each.sha256 in found}


def _replace(remote: Remote, md5: str, content: bytes) -> bool:
    try:
        is_wrong = remote.get(md5) != content
    except WithheldError:
        is_wrong = True
    if is_wrong:
        remote.put(md5, content)
    return is_wrong
