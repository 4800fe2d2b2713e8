"""Ask git about the commit graph: its refs, its ancestry, and the files that commits changed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from krepro.storage.git import Commit, Git, find_repository_root

_EVERY_CHANGE = ("--full-history", "--diff-merges=separate", "--root", "--no-renames")


class FileEdit(NamedTuple):
    """The blob ids of a file that a commit changed. An id is None where the file is absent."""

    before: tuple[str | None, ...]  # one for each parent
    after: str | None


class LoggedCommit(NamedTuple):
    """A commit with some of the files that it changed."""

    commit: Commit
    first_parent: str | None
    edits: dict[str, FileEdit]  # by path


class Graph(Git):
    """The commit graph of a repository. Commits are given by their full ids."""

    def tags(self) -> dict[str, str]:
        """Return the commit of each tag, by name."""
        return self._ref_commits("refs/tags/")

    def branches(self) -> dict[str, str]:
        """Return the commit of each local branch, by name."""
        return self._ref_commits("refs/heads/")

    def fetched_branches(self) -> dict[str, str]:
        """Return the commit of each remote-tracking branch, by a name such as `origin/main`."""
        refs = self._ref_commits("refs/remotes/").items()
        return {name: commit for name, commit in refs if not name.endswith("/HEAD")}

    def in_use(self) -> list[str]:
        """Return the commits that any working tree has checked out, and those of the stashes."""
        heads = self._worktree_values("HEAD")
        # A stash's parents hold what was staged, and what was untracked.
        stashes = self._output("stash", "list", "--format=%H %P").split()
        return [commit for commit in heads + stashes if commit.strip("0")]

    def since(self, time: int) -> list[str]:
        """Return the commits made at or after a Unix time.

        Git's own `--since` is not used, because it stops at the first commit with a wrong date.
        """
        lines = self._output("rev-list", "--all", "--timestamp").splitlines()
        return [commit for stamp, commit in map(str.split, lines) if int(stamp) >= time]

    def latest(self, tip: str, count: int) -> list[str]:
        """Return the last `count` commits of a tip, following first parents."""
        return self._output("rev-list", "--first-parent", tip, "--").split()[:count]

    def remotes(self) -> list[str]:
        """Return the names of the git remotes."""
        return self._output("remote").split()

    def unfetched(self, remote: str) -> list[str]:
        """Return a git remote's branches and tags that are missing or different in this clone."""
        fetched = {f"refs/tags/{name}": tag for name, tag in self._ref_ids("refs/tags/").items()}
        for name, commit in self._ref_ids(f"refs/remotes/{remote}/").items():
            fetched[f"refs/heads/{name}"] = commit
        lines = self._output("ls-remote", "--refs", "--heads", "--tags", "--", remote).splitlines()
        return [ref for commit, ref in map(str.split, lines) if fetched.get(ref) != commit]

    def ancestors(self, tip: str | None) -> set[str]:
        """Return a tip and its ancestors. With None, return those of every branch and tag."""
        tips = [tip] if tip else self._all_tips()
        return set(self._output("rev-list", *tips, "--").split())

    def descends_from(self, commit: str, ancestor: str) -> bool:
        """Return whether `ancestor` is the commit or one of its ancestors. False if unknown."""
        if self.commit_named(ancestor) is None:
            return False
        return not self._output("rev-list", "-1", ancestor, f"^{commit}", "--")

    def working_trees(self) -> list[Path]:
        """Return the top of each working tree of this clone, and of each submodule in them."""
        pending = [find_repository_root(self._root) or self._root]
        pending += filter(_is_checkout, map(Path, self._worktree_values("worktree")))
        tops = []
        while pending:
            top = pending.pop()
            tops.append(top)
            for submodule in Graph(top)._submodules_in_index():
                if _is_checkout(top / submodule):
                    pending.append(top / submodule)
        return list(dict.fromkeys(tops))

    def log(
        self, suffix: str, tip: str | None, *, start: str | None = None, is_linear: bool = False
    ) -> list[LoggedCommit]:
        """Return the commits that changed the workspace's files with a suffix, parents first.

        They are ancestors of `tip`, or of every branch and tag if that is None, but not of `start`.
        `tip` may be `HEAD`, even before the first commit.
        A merge has the files that differ from every parent. With `is_linear`, only first parents are
        followed, so a merge has all that it brought in.
        """
        if self.prefix is None or (tip == "HEAD" and self.head() is None):
            return []
        # No other entry at the place of a commit's id starts with a slash.
        options = ["-z", "--format=/%H%x00%an%x00%cI%x00%s%x00%P", "--raw", "--no-abbrev", "--root"]
        options += ["--no-renames", "--no-relative", "--full-history", "--date-order", "--reverse"]
        options += ["--first-parent", "--diff-merges=first-parent"] if is_linear else ["-c"]
        options += [tip] if tip else self._all_tips()
        options += [f"^{start}"] if start else []
        entries = iter(self._run("log", *options, "--", f":(glob)**/*{suffix}").split(b"\0"))
        commits: list[LoggedCommit] = []
        for entry in entries:
            header = entry.decode().lstrip("\n")
            if header.startswith("/"):
                author, date, subject, parents = (
                    next(entries).decode(errors="replace") for _ in range(4)
                )
                commit = Commit(header[1:], author, date, subject)
                commits.append(LoggedCommit(commit, parents.partition(" ")[0] or None, {}))
            elif header:
                path = os.fsdecode(next(entries)).removeprefix(self.prefix)
                commits[-1].edits[path] = _read_raw_diff(header)
        return commits

    def changes(self, patterns: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield (commit, path) for each write to a file that matches a pattern, newest first.

        The whole repository is searched, so a path may lead out of the workspace.
        """
        # No path starts with a slash, so a slash marks the commits in the output.
        options = ("--all", "-z", "--format=/%H", "--name-only", "--no-relative", "--diff-filter=d")
        commit = ""
        for entry in self._names("log", *options, *_EVERY_CHANGE, "--", *_pathspecs(patterns)):
            entry = entry.removeprefix("\n")
            if entry.startswith("/"):
                commit = entry[1:]
            else:
                yield commit, os.path.relpath(f"/{entry}", f"/{self.prefix}")

    def working_tree_files(self, patterns: Sequence[str]) -> list[str]:
        """Return the files in the whole working tree that match a pattern, tracked or not.

        Untracked files that git ignores are left out.
        """
        options = ("-z", "--cached", "--others", "--exclude-standard")
        return self._names("ls-files", *options, "--", *_pathspecs(patterns))

    def _may_have_submodules(self, commit: str) -> bool:
        """Return True, since even a submodule that `.gitmodules` omits may hold pointers."""
        return True

    def _worktree_values(self, attribute: str) -> list[str]:
        """Return one attribute of each working tree, as `git worktree list` prints it."""
        lines = self._output("worktree", "list", "--porcelain").splitlines()
        prefix = f"{attribute} "
        return [line.removeprefix(prefix) for line in lines if line.startswith(prefix)]

    def _ref_ids(self, prefix: str) -> dict[str, str]:
        """Return the object id of each ref below a prefix, by its name without the prefix."""
        output = self._output("for-each-ref", "--format=%(objectname) %(refname)", prefix)
        ids = {}
        for line in output.splitlines():
            object_id, ref = line.split()
            ids[ref.removeprefix(prefix)] = object_id
        return ids

    def _ref_commits(self, prefix: str) -> dict[str, str]:
        """Return the commit of each ref below a prefix, by its name without the prefix.

        A tag may point to another tag. A tag that leads to no commit is left out.
        """
        commits = {}
        for name, object_id in self._ref_ids(prefix).items():
            if commit := self.commit_named(object_id):
                commits[name] = commit
        return commits


def _read_raw_diff(line: str) -> FileEdit:
    """Parse a line of `git log --raw`: a mode and then an id for each side, and a status."""
    fields = line.split()[:-1]
    *before, after = (blob if blob.strip("0") else None for blob in fields[len(fields) // 2 :])
    return FileEdit(tuple(before), after)


def _pathspecs(patterns: Sequence[str]) -> list[str]:
    """Return pathspecs that match these file name patterns anywhere in the repository."""
    return [f":(top,glob)**/{pattern}" for pattern in patterns]


def _is_checkout(folder: Path) -> bool:
    return find_repository_root(folder) == folder
