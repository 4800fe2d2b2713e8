"""What git says of the working tree: what it tracks, what it ignores and what it has left out."""

import os
import posixpath
from collections.abc import Collection, Iterable

from krepro.storage.git import SUBMODULE, Git, repository_of


class Checkout(Git):
    """The working tree of a repository."""

    def empty_submodules(self, folders: Iterable[str]) -> list[str]:
        """Those among these folders that are not checked out. Git runs only if one may be."""
        if not self._has_submodules():
            return []
        empty = []
        for folder in folders:
            place = self._root / folder
            if place.is_dir() and not any(place.iterdir()):
                empty.append(f":(literal){folder}")
        if not empty:
            return []
        listed = self._names("ls-files", "-z", "--stage", "--", *empty)
        return [line.partition("\t")[2] for line in listed if line.startswith(SUBMODULE)]

    def tracked(self, paths: Collection[str]) -> set[str]:
        """Those of these files that git tracks, and of these folders that hold such a file."""
        places = {"."} | {path for path in paths if path.startswith("../") and self.holds(path)}
        literal = (f":(literal){path}" for path in sorted(places))
        found = {"."}
        for path in self._names("ls-files", "-z", "--recurse-submodules", "--", *literal):
            while path and path not in found:
                found.add(path)
                path = posixpath.dirname(path)
        return found.intersection(paths)

    def ignored(self, paths: Collection[str]) -> set[str]:
        feed = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths if self.holds(path))
        arguments = ("check-ignore", "-z", "--no-index", "--stdin")
        found = self._run(*arguments, feed=feed, may_find_nothing=True) if feed else b""
        return {os.fsdecode(path).removeprefix("./") for path in found.split(b"\0")[:-1]}

    def uncommitted(self) -> list[str]:
        """The workspace's files that differ from HEAD, or that git neither tracks nor ignores."""
        options = (
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        )
        lines = self._names("status", *options, "--", ".")
        return sorted({line[3:].removeprefix(self.prefix or "") for line in lines})

    def left_out(self) -> list[str]:
        """The files that a sparse checkout leaves out. Git runs only if this is one."""
        top = repository_of(self._root)
        if top is None:
            return []
        folder = top / ".git"
        if folder.is_file():
            folder = top / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
        if not (folder / "info/sparse-checkout").exists():
            return []
        return [line[2:] for line in self._names("ls-files", "-z", "-t") if line.startswith("S ")]
