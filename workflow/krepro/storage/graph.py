"""Ask git about the commit graph: its refs, its ancestry, and the files that commits changed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from krepro.storage.git import Commit, Git, find_repository_root

_EVERY_CHANGE = ("--full-history", "--diff-merges=separate", "--root", "--no-renames")
# No other entry at the place of a commit's id starts with a slash.
_RAW_LOG = (
    "-z --format=/%H%x00%an%x00%cI%x00%s%x00%P --raw --no-abbrev --no-renames --no-relative"
).split()


class FileEdit(NamedTuple):
    """The blob ids of a file that a commit changed. An id is None where the file is absent."""

    before: tuple[str | None, ...]  # one for each parent
    after: str | None


class LoggedCommit(NamedTuple):
    """A commit with some of the files that it changed."""

    commit: Commit
    parents: tuple[str, ...]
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

    def parents(self, tip: str | None) -> dict[str, list[str]]:
        """Return the parents of each commit that `log` would search, parents first."""
        if self._has_no_commit(tip):
            return {}
        tips = [tip] if tip else self._all_tips()
        lines = self._output("rev-list", "--parents", "--topo-order", "--reverse", *tips, "--")
        return {commit: parents for commit, *parents in map(str.split, lines.splitlines())}

    def log(self, suffix: str, tip: str | None, *, is_linear: bool = False) -> list[LoggedCommit]:
        """Return the commits that changed the workspace's files with a suffix, parents first.

        They are ancestors of `tip`, or of every branch and tag if that is None. `tip` may be `HEAD`,
        even before the first commit. A merge has the files that differ from any parent. With
        `is_linear`, each commit has only its first parent.
        """
        if self._has_no_commit(tip):
            return []
        pathspec = f":(glob)**/*{suffix}"
        options = [*_RAW_LOG, "--root", "--full-history", "--date-order", "--reverse"]
        if is_linear:
            options += ["--first-parent", "--diff-merges=first-parent"]
        else:
            options += ["--no-diff-merges"]
        options += [tip] if tip else self._all_tips()
        commits = self._read_raw_log(self._run("log", *options, "--", pathspec))
        if is_linear:
            return [one._replace(parents=one.parents[:1]) for one in commits]

        # `git log` would not say which parent a difference is from, so each is asked for by name.
        merges = [one for one in commits if len(one.parents) > 1]
        if merges:
            pairs = "".join(f"{one.commit.id} {p}\n" for one in merges for p in one.parents)
            options = [*_RAW_LOG, "-r", "--always", "--stdin", "--", pathspec]
            diffs = iter(self._read_raw_log(self._run("diff-tree", *options, stdin=pairs.encode())))
            for merge in merges:
                merge.edits.update(_combine_edits([next(diffs).edits for _ in merge.parents]))
        return commits

    def _has_no_commit(self, tip: str | None) -> bool:
        return self.prefix is None or (tip == "HEAD" and self.head() is None)

    def _read_raw_log(self, output: bytes) -> list[LoggedCommit]:
        """Parse what git prints with the options `_RAW_LOG`."""
        entries = iter(output.split(b"\0"))
        commits: list[LoggedCommit] = []
        for entry in entries:
            header = entry.decode().lstrip("\n")
            if header.startswith("/"):
                author, date, subject, parents = (
                    next(entries).decode(errors="replace") for _ in range(4)
                )
                commit = Commit(header[1:], author, date, subject)
                commits.append(LoggedCommit(commit, tuple(parents.split()), {}))
            elif header:
                path = os.fsdecode(next(entries)).removeprefix(self.prefix or "")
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
    """Parse a line of `git log --raw`: two modes, two ids and a status."""
    before, after = (blob if blob.strip("0") else None for blob in line.split()[2:4])
    return FileEdit((before,), after)


def _combine_edits(by_parent: list[dict[str, FileEdit]]) -> dict[str, FileEdit]:
    """Return a merge's edits, given those against each of its parents."""
    results = {path: edit.after for edits in by_parent for path, edit in edits.items()}
    combined = {}
    for path, after in sorted(results.items()):
        before = (edits[path].before[0] if path in edits else after for edits in by_parent)
        combined[path] = FileEdit(tuple(before), after)
    return combined


def _pathspecs(patterns: Sequence[str]) -> list[str]:
    """Return pathspecs that match these file name patterns anywhere in the repository."""
    return [f":(top,glob)**/{pattern}" for pattern in patterns]


def _is_checkout(folder: Path) -> bool:
    return find_repository_root(folder) == folder
