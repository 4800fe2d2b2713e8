"""Remove a target's old folder without losing a file that exists nowhere else.

Three kinds of file are deleted: a file that the new folder has too, a manifest that krepro wrote,
and an object that krepro compiled and DVC's cache holds. Every other file moves to the quarantine.
The decision is made from each file's content at the moment when the file is removed.
"""

import contextlib
import os
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.model import lock_file, manifest
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import Lock
from krepro.producers import is_imported
from krepro.storage.dvc.project import DvcProject
from krepro.storage.files import (
    are_hard_links,
    list_files,
    read_if_present,
    remove_empty_folders,
    write_atomically,
)
from krepro.workspace.quarantine import move_to_quarantine


class FolderCleaner:
    """Removes old folders, and lists in `quarantined` the files that it moved to the quarantine."""

    def __init__(self, root: Path, dvc: DvcProject) -> None:
        self._root = root
        self._dvc = dvc
        self.quarantined: list[str] = []

    def remove_data(self, old: Path, folder: Folder, new: Path | None) -> None:
        """Remove `old`, which holds a folder's previous files. `new` holds their replacements."""
        if old.is_symlink() or old.is_file():
            self._quarantine(old, folder.path)
        if not old.exists():
            return
        names = []
        for name, entry in list_files(old).items():
            if new and are_hard_links(entry.path, f"{new}/{name}"):
                os.unlink(entry.path)
            else:
                names.append(name)
        compiled = self._list_compiled(folder, old) if set(names) - {MANIFEST} else set()
        # The manifest is removed last, because a retry after an interruption needs it.
        for name in sorted(names, key=lambda name: name == MANIFEST):
            content = read_if_present(old / name)
            if content is None:
                can_delete = False
            elif name == MANIFEST:
                can_delete = self._is_own_manifest(folder, content)
            elif new and read_if_present(new / name) == content:
                can_delete = True
            else:
                can_delete = (name, sha256(content)) in compiled and self._dvc.has_cached(content)
            if can_delete:
                (old / name).unlink()
            else:
                self._quarantine(old / name, f"{folder.path}/{name}")
        remove_empty_folders(old)

    def quarantine_foreign_records(self, folder: Folder) -> None:
        """Quarantine a pointer or digests with no lock beside them: they may not be krepro's."""
        if not (self._root / folder.lock).exists():
            self._quarantine_records(folder)

    def remove_orphan(self, folder: Folder) -> None:
        """Remove a folder that no op declares, with its records and its line in `.gitignore`.

        The records move to the quarantine unless the lock shows that every object has a source.
        """
        self.remove_data(self._root / folder.path, folder, None)
        lock = self._read_lock(folder)
        if lock is None or not all(map(lock.has_source_of, lock.objects.values())):
            self._quarantine_records(folder)
        # The lock is removed last, because it marks the other records as krepro's.
        for path in reversed(folder.records):
            (self._root / path).unlink(missing_ok=True)
        self._remove_from_gitignore(folder)
        with contextlib.suppress(OSError):
            (self._root / folder.op_path).rmdir()

    def _remove_from_gitignore(self, folder: Folder) -> None:
        gitignore = self._root / folder.op_path / ".gitignore"
        lines = (read_if_present(gitignore) or b"").splitlines(keepends=True)
        remaining = [line for line in lines if line.strip() != f"/{folder.target}".encode()]
        if not b"".join(remaining).strip():
            gitignore.unlink(missing_ok=True)
        elif remaining != lines:
            write_atomically(gitignore, b"".join(remaining))

    def _is_own_manifest(self, folder: Folder, content: bytes) -> bool:
        """Return whether krepro wrote a manifest. One that the lock records need not be parsed."""
        lock_text = read_if_present(self._root / folder.lock) or b""
        is_recorded = f'\n  "manifest_sha256": "{sha256(content)}"'.encode() in lock_text
        return is_recorded or manifest.read_claims(content) is not None

    def _list_compiled(self, folder: Folder, old: Path) -> set[tuple[str, str]]:
        """Return the file name and digest of each object that krepro compiled for a folder.

        The manifest counts as well as the lock. After a `git checkout` the data may belong to
        another revision, and then only its manifest describes it.
        """
        compiled = set()
        if lock := self._read_lock(folder):
            for built in lock.objects.values():
                if lock.has_source_of(built):
                    compiled.add((built.file, built.sha256))
        claims = manifest.read_claims(read_if_present(old / MANIFEST))
        if claims and not is_imported(claims.producer):
            for file, digest in claims.digests.items():
                if file not in claims.kept:
                    compiled.add((file, digest))
        return compiled

    def _read_lock(self, folder: Folder) -> Lock | None:
        """Return a folder's lock, or None if it is missing or unreadable."""
        try:
            return lock_file.read(read_if_present(self._root / folder.lock) or b"", folder.lock)
        except FormatError:
            return None

    def _quarantine_records(self, folder: Folder) -> None:
        for path in reversed(folder.records):
            if os.path.lexists(self._root / path):
                self._quarantine(self._root / path, path)

    def _quarantine(self, file: Path, name: str) -> None:
        move_to_quarantine(self._root, file, name)
        self.quarantined.append(name)
