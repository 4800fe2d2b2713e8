"""The git repository around a workspace. Paths are from the workspace's root, and it only reads."""

import functools
import posixpath
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from krepro.errors import KreproError

# Whatever the user's settings, the output must be plain.
_GIT = ["git", "--no-optional-locks", "-c", "core.quotepath=off", "-c", "log.showSignature=false"]
_PLAIN_DIFF = "--no-color --no-ext-diff --no-textconv --no-renames --no-prefix --relative".split()
_EVERY_BRANCH = ["--ignore-missing", "HEAD", "--branches", "--tags", "--remotes"]


@dataclass(frozen=True)
class Commit:
    id: str
    author: str
    date: str
    subject: str


class ChangedLine(NamedTuple):
    commit: str
    path: str
    was_added: bool
    text: str


class Git:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._commits: dict[str, Commit] = {}

    @functools.cached_property
    def prefix(self) -> str | None:
        """The workspace's place in the repository, or None if it is in none."""
        try:
            return self._output("rev-parse", "--show-prefix").removesuffix("\n")
        except KreproError:
            return None

    @property
    def is_shallow(self) -> bool:
        return self.prefix is not None and "true" in self._output(
            "rev-parse", "--is-shallow-repository"
        )

    def resolve(self, revision: str) -> str:
        try:
            return self._output(
                "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"
            ).strip()
        except KreproError:
            hint = (
                "this clone is shallow, so try `git fetch --unshallow`"
                if self.is_shallow
                else "see `git log`"
            )
            raise KreproError(f"git knows no commit {revision!r} here; {hint}") from None

    def head(self) -> str | None:
        try:
            return self.resolve("HEAD")
        except KreproError:
            return None

    def public_url(self) -> str | None:
        """The origin's address without any credentials. A path would mean nothing elsewhere."""
        url = self._output("config", "--default", "", "--get", "remote.origin.url").strip()
        is_remote = re.match(r"(https?|ssh|git)://|[\w.-]+@", url)
        return re.sub(r"://[^/]*@", "://", url) if is_remote else None

    def merge_base(self, one: str, other: str) -> str:
        return self._output("merge-base", self.resolve(one), self.resolve(other)).strip()

    def commit(self, commit: str) -> Commit:
        if commit not in self._commits:
            fields = self._output("log", "-1", "--format=%H%x00%an%x00%cI%x00%s", commit, "--")
            self._commits[commit] = Commit(*fields.strip().split("\0"))
        return self._commits[commit]

    def files(self, commit: str) -> list[str]:
        return self._output("ls-tree", "-r", "-z", "--name-only", commit).split("\0")[:-1]

    def read(self, commit: str, path: str) -> bytes | None:
        place = posixpath.normpath(f"{self.prefix}{path}")
        if "\n" in place or place.startswith("../"):
            return None
        done = self._run(
            "cat-file", "--batch", "--follow-symlinks", feed=f"{commit}:{place}\n".encode()
        )
        header, _, rest = done.partition(b"\n")
        return rest[:-1] if header.split()[1:2] == [b"blob"] else None

    def commits_touching(self, paths: list[str]) -> list[str]:
        """Newest first, on any branch."""
        literal = [f":(literal){path}" for path in paths]
        return self._output("rev-list", "--full-history", *_EVERY_BRANCH, "--", *literal).split()

    def changed_lines(self, suffix: str, containing: str | None = None) -> Iterator[ChangedLine]:
        """Every line ever added to or removed from files with a suffix, oldest first.

        A merge counts against its first parent, since resolving a conflict can add new lines.
        """
        if self.prefix is None:
            return
        search = [f"-S{containing}"] if containing else []
        options = [
            "--reverse",
            "--topo-order",
            "--full-history",
            "--diff-merges=first-parent",
            "--root",
        ]
        log = [
            "log",
            "--format=commit %H",
            "-p",
            "-U0",
            *options,
            *_PLAIN_DIFF,
            *search,
            *_EVERY_BRANCH,
        ]
        commit = path = ""
        for line in self._output(*log, "--", f":(glob)**/*{suffix}").split("\n"):
            if line.startswith("commit "):
                commit = line.removeprefix("commit ")
            elif line.startswith(("--- ", "+++ ")):
                path = path if line.endswith("/dev/null") else line[4:].rstrip("\t")
            elif line.startswith(("+", "-")) and (containing or "") in line:
                yield ChangedLine(commit, path, line[0] == "+", line[1:].rstrip("\r"))

    def _output(self, *arguments: str) -> str:
        return self._run(*arguments).decode(errors="replace")

    def _run(self, *arguments: str, feed: bytes = b"") -> bytes:
        try:
            done = subprocess.run(
                [*_GIT, *arguments], cwd=self._root, input=feed, capture_output=True
            )
        except FileNotFoundError:
            raise KreproError("git is not on PATH; install it") from None
        if done.returncode:
            raise KreproError(
                f"`git {arguments[0]}` failed: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout
