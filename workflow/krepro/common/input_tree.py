"""Look at a workspace as a compile sees it, and say whether recorded inputs still hold.

The observer records with this module and `krepro status` checks with it, so the two cannot disagree.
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

# What krepro and its engines keep beside a target's folder, and in the workspace's root.
_BESIDE_A_TARGET = (
    "",
    ".dvc",
    ".sha256",
    ".lock.json",
    ".tuning.json",
    ".krepro-new",
    ".krepro-old",
)
_IN_THE_ROOT = "build .dvc .dvc-remote .gitattributes .snakemake .venv .venv-light".split()
_CONTROL_BYTES = bytes({*range(32), 127} - {*b"\b\t\n\f\r\x1b"})
_MOST_LINKS = 40  # Linux gives up there too


class Route(NamedTuple):
    """The way to a path."""

    end: str
    links: list[Input]
    turns: list[str]  # folders that were entered, and left again by `..`
    exits: list[str]  # links that lead out of the workspace, and count as what they lead to


class Tree:
    """A workspace's files, without what krepro hides from a compile."""

    def __init__(self, root: str, outputs: Collection[str]) -> None:
        """`outputs` are the targets' folders, which a compile does not see."""
        self.root = root
        self._outputs = tuple(f"{folder}/" for folder in outputs)
        self._hidden = {folder + suffix for folder in outputs for suffix in _BESIDE_A_TARGET}
        self._hidden |= {f"{posixpath.dirname(folder)}/.gitignore" for folder in outputs}
        self._hidden.add("dvc.lock")
        self._digests: dict[tuple[str, tuple[int, ...]], str] = {}
        self._exact: dict[tuple[str, tuple[int, ...] | None], Input | None] = {}

    def is_hidden(self, path: str) -> bool:
        """Whether a compile is told that it does not exist."""
        return path in self._hidden or is_bytecode(path)

    def is_unseen(self, path: str) -> bool:
        """Whether it counts as absent, whatever is there."""
        return self.is_hidden(path) or self._is_left_by_sqlite(path)

    def is_in_output(self, path: str) -> bool:
        return path.startswith(self._outputs)

    def route(self, path: str) -> Route:
        """Follow links as the system does: `..` after one starts from where the link leads."""
        here: list[str] = []
        links: list[Input] = []
        turns: list[str] = []
        exits: list[str] = []
        pending = path.split("/")[::-1]
        while pending:
            part = pending.pop()
            if part in ("", "."):
                continue
            if part == ".." and here and here[-1] != ".." and "/".join(here) not in exits:
                turns.append("/".join(here))
                here.pop()
                continue
            here.append(part)
            name = "/".join(here)
            target = self._link_target(name)
            if target is None or len(links) == _MOST_LINKS:
                continue
            if exits or _leads_out(name, target):
                exits.append(name)
            else:
                links.append(Input(name, Kind.LINK, target))
                here.pop()
                pending += target.split("/")[::-1]
        return Route("/".join(here) or ".", links, turns, exits)

    def look(self, path: str) -> Input:
        """What is at the end of a route."""
        status = self._status(path)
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
        """Return the digest of a file's very bytes, or None if `look` already depends on them all."""
        if self.look(path).kind is not Kind.FILE:
            return None
        key = (path, self.stamp(path))
        if key not in self._exact:
            with open(f"{self.root}/{path}", "rb") as file:
                content = file.read()
            has_line_endings = b"\n" in content and _is_text_to_git(content)
            self._exact[key] = (
                Input(path, Kind.EXACT, sha256(content)) if has_line_endings else None
            )
        return self._exact[key]

    def exit(self, link: str) -> Input | None:
        """Return the digest of a link's target. The target itself is a path of this machine."""
        target = self._link_target(link)
        return None if target is None else Input(link, Kind.EXIT, sha256(os.fsencode(target)))

    def stamp(self, path: str) -> tuple[int, ...] | None:
        """It changes with every write, even one that puts the old content back."""
        status = self._status(path)
        return None if status is None else _stamp(status)

    def names(self, folder: str) -> tuple[str, ...]:
        """A folder's listing, sorted, without what krepro, git and Python put there."""
        names = []
        with os.scandir(f"{self.root}/{folder}") as entries:
            for entry in entries:
                path = join(folder, entry.name)
                if entry.name == ".git" or path in _IN_THE_ROOT or self.is_unseen(path):
                    continue
                is_exit = entry.is_symlink() and _leads_out(path, os.readlink(entry))
                if entry.is_symlink() and not is_exit:
                    names.append(entry.name + LINK_MARK)
                else:
                    names.append(entry.name + (FOLDER_MARK if entry.is_dir() else ""))
        return tuple(sorted(names))

    def module_files(self, module: str) -> list[str]:
        """The files that could provide `folder/name` to some version of Python."""
        folder, name = posixpath.split(module)
        found = []
        for place, stem in ((module, "__init__"), (folder or ".", name)):
            if not self.is_hidden(place):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    files = os.listdir(f"{self.root}/{place}")
                    found += [join(place, file) for file in files if module_in(file) == stem]
        return sorted(found)

    def changes(self, inputs: Inputs) -> list[Change]:
        """How the tree differs from what a compile saw of it."""
        known = {each.path for each in inputs if each.kind is not Kind.IMPORT}
        return sorted({change for each in inputs for change in self._changes(each, known)})

    def _changes(self, old: Input, known: set[str]) -> Iterator[Change]:
        way = posixpath.dirname(old.path) if old.kind in (Kind.LINK, Kind.IMPORT) else old.path
        if new_links := self.route(way).links:
            is_new = old.kind is Kind.ABSENT and new_links[0].path == old.path
            yield Change(new_links[0].path, Event.APPEARED if is_new else Event.CHANGED)
        elif old.kind is Kind.IMPORT:
            files = self.module_files(old.path)
            yield from (Change(file, Event.APPEARED) for file in files if file not in known)
        elif old.kind is Kind.LINK:
            if self._link_target(old.path) != old.value:
                yield Change(old.path, Event.CHANGED)
        elif old.kind in (Kind.EXACT, Kind.EXIT):
            # If it is gone, so is an input of another kind, and that one reports it.
            now_there = self.exact(old.path) if old.kind is Kind.EXACT else self.exit(old.path)
            if now_there not in (old, None):
                yield Change(old.path, Event.CHANGED)
        elif old.kind is Kind.LISTING and self.look(old.path).kind is Kind.FOLDER:
            before = set(old.value)
            now = set(self.names(old.path))
            for names, event in ((now - before, Event.APPEARED), (before - now, Event.DELETED)):
                yield from (Change(join(old.path, bare_name(name)), event) for name in names)
        elif (new := self.look(old.path)) != old:
            yield Change(old.path, _event_between(old, new))

    def _link_target(self, path: str) -> str | None:
        if self.is_hidden(path):
            return None
        try:
            return os.readlink(f"{self.root}/{path}")
        except (OSError, ValueError):
            return None

    def _status(self, path: str) -> os.stat_result | None:
        if self.is_unseen(path):
            return None
        try:
            return os.stat(f"{self.root}/{path}")
        except PermissionError:
            raise
        except (OSError, ValueError):
            return None

    def _is_left_by_sqlite(self, path: str) -> bool:
        """Only reading a database can leave an index and an empty log beside it."""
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
    """SHA-256 of a file. What git takes for text counts the same with either line ending."""
    if b"\r\n" in content and _is_text_to_git(content):
        content = content.replace(b"\r\n", b"\n")
    return sha256(content)


def is_bytecode(path: str) -> bool:
    return "/__pycache__/" in f"/{path}/"


def _event_between(old: Input, new: Input) -> Event:
    if old.kind is Kind.ABSENT:
        return Event.APPEARED
    return Event.DELETED if new.kind is Kind.ABSENT else Event.CHANGED


def _leads_out(link: str, target: str) -> bool:
    end = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return os.path.isabs(target) or end.split("/")[0] == ".."


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_text_to_git(content: bytes) -> bool:
    """Git's own rule: no NUL, no lone CR, and at most one control byte in 128 printable ones."""
    line_ends = content.count(b"\r\n")
    if b"\0" in content or content.count(b"\r") != line_ends:
        return False
    controls = len(content) - len(content.translate(None, _CONTROL_BYTES))
    printable = len(content) - controls - line_ends - content.count(b"\n")
    return printable // 128 >= controls - content.endswith(b"\x1a")
