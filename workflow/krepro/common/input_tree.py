"""Inspect a workspace as a compile sees it, and check whether recorded inputs have changed.

The observer records inputs with this module, and `krepro status` checks them with it, so the two
cannot disagree.
"""

import contextlib
import os
import posixpath
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from krepro.common.digests import sha256
from krepro.common.inputs import (
    FOLDER_MARK,
    LINK_MARK,
    Change,
    Event,
    Input,
    Inputs,
    Kind,
    bare_name,
    join,
    module_in,
)

# The suffixes of a target's folder, and of the files that krepro and DVC keep beside it.
_TARGET_SUFFIXES = (
    "",
    ".dvc",
    ".sha256",
    ".lock.json",
    ".tuning.json",
    ".krepro-new",
    ".krepro-old",
)
# What krepro, DVC, Snakemake and git keep in the workspace's root.
_GENERATED_IN_ROOT = "build .dvc .dvc-remote .gitattributes .snakemake .venv .venv-light".split()
_CONTROL_BYTES = bytes({*range(32), 127} - {*b"\b\t\n\f\r\x1b"})
_MAX_LINKS = 40  # Linux has the same limit on the links in one path.


class Route(NamedTuple):
    """A resolved path, with the links and folders that the resolution depended on."""

    end: str  # the resolved path
    links: list[Input]  # links inside the workspace that were followed
    visited_folders: list[str]  # folders that were entered, and left again by `..`
    exits: list[str]  # links that lead out of the workspace, and count as what they lead to


class Tree:
    """A view of a workspace's files that leaves out what krepro hides from a compile."""

    def __init__(self, root: str, outputs: Collection[str]) -> None:
        """Create a view of `root` that hides `outputs`, which are the targets' folders."""
        self.root = root
        self._outputs = tuple(f"{folder}/" for folder in outputs)
        self._hidden = {"dvc.lock"}
        for folder in outputs:
            self._hidden.update(folder + suffix for suffix in _TARGET_SUFFIXES)
            self._hidden.add(f"{posixpath.dirname(folder)}/.gitignore")
        self._digests: dict[tuple[str, tuple[int, ...]], str] = {}
        self._exact: dict[tuple[str, tuple[int, ...] | None], Input | None] = {}

    def is_hidden(self, path: str) -> bool:
        """Return whether a compile is told that a path does not exist."""
        return path in self._hidden or is_bytecode(path)

    def is_unseen(self, path: str) -> bool:
        """Return whether a path is recorded as absent, even if something is there."""
        return self.is_hidden(path) or self._is_sqlite_leftover(path)

    def is_in_output(self, path: str) -> bool:
        """Return whether a path lies inside a target's folder."""
        return path.startswith(self._outputs)

    def route(self, path: str) -> Route:
        """Resolve a path as the system does: `..` after a link starts from the link's target."""
        resolved: list[str] = []
        links: list[Input] = []
        visited_folders: list[str] = []
        exits: list[str] = []
        pending = path.split("/")[::-1]
        while pending:
            part = pending.pop()
            if part in ("", "."):
                continue
            if part == ".." and resolved and resolved[-1] != "..":
                folder = "/".join(resolved)
                if folder not in exits:
                    visited_folders.append(folder)
                    resolved.pop()
                    continue
            resolved.append(part)
            name = "/".join(resolved)
            target = self._link_target(name)
            if target is None or len(links) == _MAX_LINKS:
                continue
            if exits or _leads_out(name, target):
                exits.append(name)
            else:
                links.append(Input(name, Kind.LINK, target))
                resolved.pop()
                pending += target.split("/")[::-1]
        return Route("/".join(resolved) or ".", links, visited_folders, exits)

    def look(self, path: str) -> Input:
        """Return the input for a resolved path: a folder, a file with its digest, or absent."""
        status = self._stat(path)
        if status is not None and stat.S_ISDIR(status.st_mode):
            return Input(path, Kind.FOLDER)
        if status is None or not stat.S_ISREG(status.st_mode):
            return Input(path, Kind.ABSENT)
        key = (path, _stamp(status))
        if key not in self._digests:
            with open(f"{self.root}/{path}", "rb") as file:
                self._digests[key] = input_digest(file.read())
        return Input(path, Kind.FILE, self._digests[key])

    def exact(self, path: str) -> Input | None:
        """Return the input for a text file's exact bytes, including its line endings.

        Return None for anything else, since the result of `look` already covers every byte.
        """
        if self.look(path).kind is not Kind.FILE:
            return None
        key = (path, self.stamp(path))
        if key not in self._exact:
            with open(f"{self.root}/{path}", "rb") as file:
                content = file.read()
            if b"\n" in content and _is_text_to_git(content):
                self._exact[key] = Input(path, Kind.EXACT, sha256(content))
            else:
                self._exact[key] = None
        return self._exact[key]

    def exit(self, link: str) -> Input | None:
        """Return the input for a link that leads out of the workspace, or None for a non-link.

        The input holds only the digest of the link's target, which is a path on this machine.
        """
        target = self._link_target(link)
        return None if target is None else Input(link, Kind.EXIT, sha256(os.fsencode(target)))

    def stamp(self, path: str) -> tuple[int, ...] | None:
        """Return a value that changes with every write to a path, or None if the path is absent.

        It changes even when a write restores the old content.
        """
        status = self._stat(path)
        return None if status is None else _stamp(status)

    def names(self, folder: str) -> tuple[str, ...]:
        """Return a folder's sorted listing, without what krepro, git and Python put there."""
        names = []
        with os.scandir(f"{self.root}/{folder}") as entries:
            for entry in entries:
                path = join(folder, entry.name)
                if entry.name == ".git" or path in _GENERATED_IN_ROOT or self.is_unseen(path):
                    continue
                is_exit = entry.is_symlink() and _leads_out(path, os.readlink(entry))
                if entry.is_symlink() and not is_exit:
                    names.append(entry.name + LINK_MARK)
                else:
                    names.append(entry.name + (FOLDER_MARK if entry.is_dir() else ""))
        return tuple(sorted(names))

    def module_files(self, module: str) -> list[str]:
        """Return the files from which some version of Python could import `folder/name`."""
        parent, name = posixpath.split(module)
        paths = []
        for folder, stem in ((module, "__init__"), (parent or ".", name)):
            if not self.is_hidden(folder):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    files = os.listdir(f"{self.root}/{folder}")
                    paths += [join(folder, file) for file in files if module_in(file) == stem]
        return sorted(paths)

    def changes(self, inputs: Inputs) -> list[Change]:
        """Return how the workspace differs from the inputs that a compile recorded."""
        recorded_paths = {path for path, kind, _ in inputs if kind is not Kind.IMPORT}
        changes: set[Change] = set()
        for recorded in inputs:
            changes.update(self._changes_to(recorded, recorded_paths))
        return sorted(changes)

    def _changes_to(self, old: Input, recorded_paths: set[str]) -> Iterator[Change]:
        """Yield the changes that affect one recorded input."""
        # Recorded paths are resolved, so any link on the way to one is new.
        resolved = posixpath.dirname(old.path) if old.kind in (Kind.LINK, Kind.IMPORT) else old.path
        if new_links := self.route(resolved).links:
            is_new = old.kind is Kind.ABSENT and new_links[0].path == old.path
            yield Change(new_links[0].path, Event.APPEARED if is_new else Event.CHANGED)
        elif old.kind is Kind.IMPORT:
            for file in self.module_files(old.path):
                if file not in recorded_paths:
                    yield Change(file, Event.APPEARED)
        elif old.kind is Kind.LINK:
            if self._link_target(old.path) != old.value:
                yield Change(old.path, Event.CHANGED)
        elif old.kind in (Kind.EXACT, Kind.EXIT):
            # A deleted path is reported through its other input, which is of another kind.
            current = self.exact(old.path) if old.kind is Kind.EXACT else self.exit(old.path)
            if current not in (old, None):
                yield Change(old.path, Event.CHANGED)
        elif old.kind is Kind.LISTING and self.look(old.path).kind is Kind.FOLDER:
            before = set(old.value)
            now = set(self.names(old.path))
            for name in now - before:
                yield Change(join(old.path, bare_name(name)), Event.APPEARED)
            for name in before - now:
                yield Change(join(old.path, bare_name(name)), Event.DELETED)
        else:
            new = self.look(old.path)
            if new != old:
                yield Change(old.path, _event_between(old, new))

    def _link_target(self, path: str) -> str | None:
        """Return the target of a link, or None if the path is hidden or is not a link."""
        if self.is_hidden(path):
            return None
        try:
            return os.readlink(f"{self.root}/{path}")
        except (OSError, ValueError):
            return None

    def _stat(self, path: str) -> os.stat_result | None:
        """Return the result of `os.stat`, or None if the path counts as absent."""
        if self.is_unseen(path):
            return None
        try:
            return os.stat(f"{self.root}/{path}")
        except PermissionError:
            raise
        except (OSError, ValueError):
            return None

    def _is_sqlite_leftover(self, path: str) -> bool:
        """Return whether a path is the index or the empty log of an SQLite database.

        SQLite can leave both files behind even when the database was only read.
        """
        if not path.endswith(("-shm", "-wal")):
            return False
        try:
            with open(f"{self.root}/{path[:-4]}", "rb") as database:
                is_database = database.read(16) == b"SQLite format 3\0"
        except OSError:
            return False
        log = f"{self.root}/{path}"
        holds_data = path.endswith("-wal") and os.path.isfile(log) and os.path.getsize(log) > 0
        return is_database and not holds_data


def input_digest(content: bytes) -> str:
    """Return a file's SHA-256, with CRLF read as LF if git would treat the file as text."""
    if b"\r\n" in content and _is_text_to_git(content):
        content = content.replace(b"\r\n", b"\n")
    return sha256(content)


def is_bytecode(path: str) -> bool:
    """Return whether a path is a `__pycache__` folder, or lies inside one."""
    return "/__pycache__/" in f"/{path}/"


def _event_between(old: Input, new: Input) -> Event:
    if old.kind is Kind.ABSENT:
        return Event.APPEARED
    return Event.DELETED if new.kind is Kind.ABSENT else Event.CHANGED


def _leads_out(link: str, target: str) -> bool:
    """Return whether a link's target is absolute, or lies outside the workspace."""
    end = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return os.path.isabs(target) or end.split("/")[0] == ".."


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_text_to_git(content: bytes) -> bool:
    """Return whether git treats the content as text.

    Git's rule is: no NUL, no lone CR, and at most one control byte for every 128 printable bytes.
    """
    line_ends = content.count(b"\r\n")
    if b"\0" in content or content.count(b"\r") != line_ends:
        return False
    controls = len(content) - len(content.translate(None, _CONTROL_BYTES))
    printable = len(content) - controls - line_ends - content.count(b"\n")
    return printable // 128 >= controls - content.endswith(b"\x1a")
