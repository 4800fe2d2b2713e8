"""Ask git about the working tree: which files are tracked, ignored, changed or not checked out."""

import os
import posixpath
from collections.abc import Collection, Iterable

from krepro.storage.git import Git, find_repository_root, git_folder_of


class Checkout(Git):
    """The working tree of a repository."""

    def empty_submodules(self, folders: Iterable[str]) -> list[str]:
        """Return the folders among these that are submodules and are not checked out.

        Git is run only if the repository has submodules and one of the folders is empty.
        """
        if not self._has_submodules():
            return []
        pathspecs = []
        for folder in folders:
            path = self._root / folder
            if path.is_dir() and not any(path.iterdir()):
                pathspecs.append(f":(literal){folder}")
        if not pathspecs:
            return []
        return self._submodules_in_index(pathspecs)

    def tracked(self, paths: Collection[str]) -> set[str]:
        """Return the paths among these that are tracked files, or folders that contain one."""
        above_workspace = {path for path in paths if path.startswith("../") and self.holds(path)}
        pathspecs = [f":(literal){path}" for path in sorted({".", *above_workspace})]
        tracked = {"."}
        for path in self._names("ls-files", "-z", "--recurse-submodules", "--", *pathspecs):
            while path and path not in tracked:
                tracked.add(path)
                path = posixpath.dirname(path)
        return tracked.intersection(paths)

    def ignored(self, paths: Collection[str]) -> set[str]:
        """Return the paths among these that match an ignore rule, even if they are tracked."""
        stdin = b"".join(b"./" + os.fsencode(path) + b"\0" for path in paths if self.holds(path))
        if not stdin:
            return set()
        arguments = ("check-ignore", "-z", "--no-index", "--stdin")
        output = self._run(*arguments, stdin=stdin, may_find_nothing=True)
        return {os.fsdecode(path).removeprefix("./") for path in output.split(b"\0")[:-1]}

    def uncommitted(self) -> list[str]:
        """Return the workspace's files that differ from HEAD, or are untracked and not ignored."""
        options = (
            "--porcelain",
            "-z",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        )
        lines = self._names("status", *options, "--", ".")
        return sorted({line[3:].removeprefix(self.prefix or "") for line in lines})

    def changed_since(self, commit: str) -> list[str]:
        """Return the files of the whole repository that differ from a commit, or are untracked.

        A submodule in which anything differs is given as one path.
        """
        options = ("--name-only", "-z", "--no-renames", "--no-relative", "--ignore-submodules=none")
        from_top = self._names("diff", *options, commit, "--")
        untracked = ("-z", "--others", "--exclude-standard", "--full-name")
        from_top += self._names("ls-files", *untracked, "--", ":/")
        return sorted(posixpath.relpath(f"/{path}", f"/{self.prefix}") for path in from_top)

    def left_out(self) -> list[str]:
        """Return the files that a sparse checkout leaves out.

        Git is run only if the checkout is sparse.
        """
        top = find_repository_root(self._root)
        if top is None or not (git_folder_of(top) / "info/sparse-checkout").exists():
            return []
        return [line[2:] for line in self._names("ls-files", "-z", "-t") if line.startswith("S ")]

    def _has_submodules(self) -> bool:
        top = find_repository_root(self._root) or self._root
        return (top / ".gitmodules").exists()
