"""What git says of its commits as a whole: their names, their ages and what each one changed."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from krepro.storage.git import SUBMODULE, Git, repository_of

_EACH_FILE = ("--full-history", "--diff-merges=separate", "--root", "--no-renames")


class Graph(Git):
    """The commits of a repository. Each is given by its full id."""

    def tags(self) -> dict[str, str]:
        return self._refs("refs/tags/")

    def branches(self) -> dict[str, str]:
        return self._refs("refs/heads/")

    def fetched_branches(self) -> dict[str, str]:
        """By names such as `origin/main`."""
        refs = self._refs("refs/remotes/").items()
        return {name: commit for name, commit in refs if not name.endswith("/HEAD")}

    def in_use(self) -> list[str]:
        """What any of its working trees has checked out, and the stashes."""
        lines = self._output("worktree", "list", "--porcelain").splitlines()
        heads = [line.removeprefix("HEAD ") for line in lines if line.startswith("HEAD ")]
        # A stash's parents hold what was staged, and what was untracked.
        stashes = self._output("stash", "list", "--format=%H %P").split()
        return [commit for commit in heads + stashes if commit.strip("0")]

    def since(self, time: int) -> list[str]:
        """Git's own `--since` would stop at the first commit with a wrong date."""
        lines = self._output("rev-list", "--all", "--timestamp").splitlines()
        return [commit for stamp, commit in map(str.split, lines) if int(stamp) >= time]

    def latest(self, tip: str, count: int) -> list[str]:
        return self._output("rev-list", "--first-parent", tip, "--").split()[:count]

    def remotes(self) -> list[str]:
        return self._output("remote").split()

    def unfetched(self, remote: str) -> list[str]:
        """The branches and tags that a git remote has now, and this clone does not have as they are."""
        here = {f"refs/tags/{name}": commit for name, commit in self._ids("refs/tags/").items()}
        for name, commit in self._ids(f"refs/remotes/{remote}/").items():
            here[f"refs/heads/{name}"] = commit
        lines = self._output("ls-remote", "--refs", "--heads", "--tags", "--", remote).splitlines()
        return [ref for commit, ref in map(str.split, lines) if here.get(ref) != commit]

    def ancestors(self, tip: str | None) -> set[str]:
        """With the tip itself. With no tip, those of every branch and tag."""
        return set(
            self._output("rev-list", *([tip] if tip else self._every_branch()), "--").split()
        )

    def descends_from(self, commit: str, ancestor: str) -> bool:
        """Return whether the ancestor is that commit or lies before it. An unknown one does not."""
        if self.commit_named(ancestor) is None:
            return False
        return not self._output("rev-list", "-1", ancestor, f"^{commit}", "--")

    def working_trees(self) -> list[Path]:
        """Return the top of each working tree of this clone, and of each submodule in them."""
        lines = self._output("worktree", "list", "--porcelain").splitlines()
        tops = [
            Path(line.removeprefix("worktree ")) for line in lines if line.startswith("worktree ")
        ]
        pending = [repository_of(self._root) or self._root, *filter(_is_a_checkout, tops)]
        found = []
        while pending:
            found.append(top := pending.pop())
            staged = Graph(top)._names("ls-files", "-z", "--stage")
            inner = (top / line.partition("\t")[2] for line in staged if line.startswith(SUBMODULE))
            pending += filter(_is_a_checkout, inner)
        return list(dict.fromkeys(found))

    def _may_have_submodules(self, commit: str) -> bool:
        return True  # even one that `.gitmodules` does not name may hold pointers

    def parents(self, commit: str) -> list[str]:
        return self._output("rev-list", "-1", "--parents", commit, "--").split()[1:]

    def changes(self, patterns: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Each commit that wrote a file whose name fits, with that file. Newest first.

        It looks at the whole repository, so a path may lead out of the workspace.
        """
        paths = (f":(top,glob)**/{pattern}" for pattern in patterns)
        log = (
            "log",
            "--all",
            "-z",
            "--format=/%H",
            "--name-only",
            "--no-relative",
            "--diff-filter=d",
        )
        commit = ""
        for word in self._names(*log, *_EACH_FILE, "--", *paths):
            word = word.removeprefix("\n")
            if word.startswith("/"):
                commit = word[1:]
            else:
                yield commit, os.path.relpath(f"/{word}", f"/{self.prefix}")

    def files_here(self, patterns: Sequence[str]) -> list[str]:
        """The same of the working tree, whether they are committed or not."""
        paths = (f":(top,glob)**/{pattern}" for pattern in patterns)
        return self._names(
            "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths
        )

    def _ids(self, start: str) -> dict[str, str]:
        lines = self._output(
            "for-each-ref", "--format=%(objectname) %(refname)", start
        ).splitlines()
        return {ref.removeprefix(start): identifier for identifier, ref in map(str.split, lines)}

    def _refs(self, start: str) -> dict[str, str]:
        """A tag may name another tag, or no commit at all."""
        commits = {name: self.commit_named(each) for name, each in self._ids(start).items()}
        return {name: commit for name, commit in commits.items() if commit}


def _is_a_checkout(folder: Path) -> bool:
    return repository_of(folder) == folder
