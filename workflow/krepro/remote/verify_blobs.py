"""Check every blob on each pointer's own remote, and repair those that are lost or corrupt.

DVC cannot do this itself: it takes a folder's listing on the remote as proof that the files are
there, and it never replaces a blob.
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
from krepro.model.repairs import Advice, Repair, command, config_filters
from krepro.model.workspace import Workspace
from krepro.storage import leases
from krepro.storage.dvc.project import blob_path
from krepro.storage.git import find_repository_root
from krepro.storage.remote import CONNECTIONS, Remote, WithheldError, download_files, open_remote
from krepro.workspace.checks.records import pointer_mismatch
from krepro.workspace.folder_state import FolderState
from krepro.workspace.stored_objects import prepare_dvc_project, read_from_folder


class Remotes:
    """Access to the remotes that a workspace's pointers name. Each remote is opened only once."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._dvc = prepare_dvc_project(workspace)
        self._open = functools.cache(functools.partial(open_remote, self._dvc))
        # Versions share most of their blobs, so each (remote, MD5, SHA-256) is read only once.
        self._verified_blobs: set[tuple[str, str, str]] = set()

    def check(self, state: FolderState) -> Iterator[Finding]:
        """Yield a finding for each blob of a folder that is missing or corrupt on its remote.

        A folder is skipped if its pointer says `push: false`, or if its pointer or lock is
        unusable, which another check reports.
        """
        if state.pointer and state.pointer.is_pushed and state.lock:
            repair = command("snakemake", "publish", "--config", *config_filters(state.folder))
            yield from self.check_version(state.folder, state.pointer, state.lock.digests(), repair)

    def check_version(
        self, folder: Folder, tracked: Pointer, digests: Mapping[str, str], repair: Repair
    ) -> Iterator[Finding]:
        """Download a version's listing and files, and yield a finding for each bad blob."""
        name = self._dvc.remote_name(tracked)
        remote = self._open(name)

        def fetch(path: str, md5: str, is_intact: Callable[[bytes], bool]) -> bytes | Finding:
            """Return a blob's content, or a finding about `path` if the blob is bad."""
            blob = f"its blob {blob_path(md5)} on the remote {name!r}"
            try:
                content = remote.get(md5)
            except WithheldError:
                message = f"{blob} is missing, or these credentials may not read it"
                return Finding(Code.REMOTE_MISSING, path, message, repair)
            if content is None:
                return Finding(Code.REMOTE_MISSING, path, f"{blob} is missing", repair)
            if not is_intact(content):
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

        def check_file(file: str) -> Finding | None:
            blob = (name, md5s[file], digests[file])
            if blob not in self._verified_blobs:
                path = f"{folder.path}/{file}"
                fetched = fetch(path, md5s[file], lambda content: sha256(content) == digests[file])
                if isinstance(fetched, Finding):
                    return fetched
                self._verified_blobs.add(blob)
            return None

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            yield from filter(None, pool.map(check_file, md5s))

    def check_before_push(self, pointers: Iterable[Pointer]) -> Iterator[Finding]:
        """Yield a finding for each of the pointers' remotes that lies inside the checkout.

        Raise an error if a remote cannot be reached, or is of a kind that krepro does not support.
        """
        root = self._workspace.root
        checkout = find_repository_root(root) or root
        pointer_by_remote = {self._dvc.remote_name(tracked): tracked for tracked in pointers}
        for name, tracked in pointer_by_remote.items():
            with contextlib.suppress(WithheldError):
                self._open(name).get(tracked.contents.md5)
            settings = self._dvc.remote(name)
            if settings is None or settings.folder is None:
                continue
            folder = settings.folder.resolve()
            if folder.is_relative_to(checkout) and not folder.is_relative_to(checkout / ".git"):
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
        """Leave a note on each remote that tells `gc` which versions are about to be uploaded.

        `versions` maps each pointer to a function that reads the folder's files. `base` is the
        commit that the versions were published from.
        """
        by_remote: dict[str, dict[str, list[str]]] = {}
        for tracked, read_files in versions.items():
            name = self._dvc.remote_name(tracked)
            listing = tracked.contents.md5
            has_listing = False
            with contextlib.suppress(WithheldError):
                has_listing = pointer.md5(self._open(name).get(listing) or b"") + ".dir" == listing
            # If the remote has the listing, `gc` learns the files from it and the note omits them.
            files = () if has_listing else read_files().values()
            by_remote.setdefault(name, {})[listing] = sorted(map(pointer.md5, files))
        for name, folders in by_remote.items():
            leases.announce(self._open(name), base, folders)

    def wait_for_gc(self, pointers: Iterable[Pointer]) -> bool:
        """Wait until no `gc` is deleting from the pointers' remotes, and return whether one was."""
        names = {self._dvc.remote_name(tracked) for tracked in pointers}
        waits = [leases.wait_for_gc(self._open(name)) for name in sorted(names)]
        if any(waits):
            self._verified_blobs.clear()
        return any(waits)

    def read_local_files(self, state: FolderState) -> dict[str, bytes]:
        """Return the files of a verified folder in the working tree, by name."""
        assert state.lock is not None
        files = {}
        for file, digest in state.lock.digests().items():
            content = read_from_folder(self._workspace, state.folder, file, digest)
            if content is None:
                raise CheckFailedError(
                    f"{state.folder.path}/{file}: changed while it was read; run it again"
                )
            files[file] = content
        return files

    def upload(self, folder: Folder, tracked: Pointer, files: Mapping[str, bytes]) -> Iterator[str]:
        """Upload each blob of a folder that is missing or corrupt, and yield its file's path.

        The listing goes last, since DVC takes it as proof that the files are there.
        """
        remote = self._open(self._dvc.remote_name(tracked))
        md5s = {file: pointer.md5(content) for file, content in files.items()}
        for file, content in files.items():
            if _upload_unless_intact(remote, md5s[file], content):
                yield f"{folder.path}/{file}"
        if _upload_unless_intact(remote, tracked.contents.md5, pointer.listing(md5s)):
            yield folder.pointer

    def upload_beside_gc(
        self, folder: Folder, tracked: Pointer, files: Mapping[str, bytes]
    ) -> Iterator[str]:
        """Do what `upload` does for an announced folder, while no `gc` is deleting."""
        self.wait_for_gc([tracked])
        yield from self.upload(folder, tracked, files)
        # A `gc` that started meanwhile may have deleted blobs, so upload again after it has ended.
        while self.wait_for_gc([tracked]):
            yield from self.upload(folder, tracked, files)

    def download_intact_files(
        self, tracked: Pointer, digests: Mapping[str, str]
    ) -> dict[str, bytes]:
        """Return the files of a version that the remote still has with the right digest, by name."""
        return download_files(self._open(self._dvc.remote_name(tracked)), tracked, digests)

    def find_unlisted_objects(
        self, tracked: Pointer, wanted: Sequence[BuiltObject]
    ) -> dict[str, bytes]:
        """Search the remote for objects whose listing is lost, and return them by file name.

        Only the listing knew their MD5s, so every blob of the right size is downloaded and hashed.
        """
        if not wanted:
            return {}
        remote = self._open(self._dvc.remote_name(tracked))
        sizes = {built.size for built in wanted}
        digests = {built.sha256 for built in wanted}
        by_digest = {}
        for md5, size in remote.sizes().items():
            if size in sizes:
                content = remote.get(md5) or b""
                digest = sha256(content)
                if digest in digests:
                    by_digest[digest] = content
        return {
            built.file: by_digest[built.sha256] for built in wanted if built.sha256 in by_digest
        }


def _upload_unless_intact(remote: Remote, md5: str, content: bytes) -> bool:
    """Upload a blob unless the remote already has it intact, and return whether it was uploaded."""
    try:
        needs_upload = remote.get(md5) != content
    except WithheldError:
        needs_upload = True
    if needs_upload:
        remote.put(md5, content)
    return needs_upload
