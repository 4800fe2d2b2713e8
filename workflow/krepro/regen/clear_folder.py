"""Clear a target's old folder away. Only what can be had again is deleted, and the rest is displaced.

That is a file which the new folder has too, the manifest, and an object that krepro compiled and
DVC's cache holds. Each file is judged by its bytes at the moment when it goes.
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
from krepro.storage.dvc import DvcProject
from krepro.storage.files import (
    is_the_same_file,
    list_files,
    read_if_present,
    remove_empty_folders,
    write_atomically,
)
from krepro.workspace.quarantine import move_to_quarantine


class Clearing:
    """Clears folders away, and remembers what it had to displace."""

    def __init__(self, root: Path, dvc: DvcProject) -> None:
        self._root = root
        self._dvc = dvc
        self.quarantined: list[str] = []

    def empty(self, old: Path, folder: Folder, new: Path | None) -> None:
        """`old` holds what was the folder, and is gone afterwards."""
        if old.is_symlink() or old.is_file():
            self._displace(old, folder.path)
        if not old.exists():
            return
        names = []
        for name, entry in list_files(old).items():
            if new and is_the_same_file(entry.path, f"{new}/{name}"):
                os.unlink(entry.path)
            else:
                names.append(name)
        claims = manifest.claims_of(read_if_present(old / MANIFEST))
        compiled = self._compiled(folder, claims) if set(names) - {MANIFEST} else set()
        # The manifest goes last, so that a step that was cut short still has it.
        for name in sorted(names, key=lambda name: name == MANIFEST):
            content = read_if_present(old / name)
            if content is None:
                is_spare = False
            elif name == MANIFEST:
                is_spare = claims is not None
            elif new and read_if_present(new / name) == content:
                is_spare = True
            else:
                is_spare = (name, sha256(content)) in compiled and self._dvc.has_cached(content)
            if is_spare:
                (old / name).unlink()
            else:
                self._displace(old / name, f"{folder.path}/{name}")
        remove_empty_folders(old)

    def make_room_for_records(self, folder: Folder) -> None:
        """A pointer or digests with no lock beside them may be someone else's."""
        if not (self._root / folder.lock).exists():
            self._displace_records(folder)

    def remove(self, folder: Folder) -> None:
        """A folder that no op declares any more, with its records and its line in `.gitignore`."""
        self.empty(self._root / folder.path, folder, None)
        lock = self._lock(folder)
        if lock is None or not all(map(lock.has_source_of, lock.objects.values())):
            self._displace_records(folder)
        for path in reversed(folder.records):  # the lock last: it marks the others as krepro's
            (self._root / path).unlink(missing_ok=True)
        ignores = self._root / folder.op_path / ".gitignore"
        lines = (read_if_present(ignores) or b"").splitlines(keepends=True)
        kept = [line for line in lines if line.strip() != f"/{folder.target}".encode()]
        if not b"".join(kept).strip():
            ignores.unlink(missing_ok=True)
        elif kept != lines:
            write_atomically(ignores, b"".join(kept))
        with contextlib.suppress(OSError):
            (self._root / folder.op_path).rmdir()

    def _compiled(self, folder: Folder, claims: manifest.Claims | None) -> set[tuple[str, str]]:
        """After a checkout the data may be another revision's, which only its manifest knows."""
        digests = set()
        lock = self._lock(folder)
        if lock:
            compiled = filter(lock.has_source_of, lock.objects.values())
            digests |= {(built.file, built.sha256) for built in compiled}
        if claims and not is_imported(claims.producer):
            digests |= {each for each in claims.digests.items() if each[0] not in claims.kept}
        return digests

    def _lock(self, folder: Folder) -> Lock | None:
        try:
            return lock_file.read(read_if_present(self._root / folder.lock) or b"", folder.lock)
        except FormatError:
            return None

    def _displace_records(self, folder: Folder) -> None:
        for path in reversed(folder.records):
            if os.path.lexists(self._root / path):
                self._displace(self._root / path, path)

    def _displace(self, file: Path, name: str) -> None:
        move_to_quarantine(self._root, file, name)
        self.quarantined.append(name)
