"""The git repository around a workspace. Paths are from the workspace's root."""

import functools
import os
import posixpath
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from krepro.errors import KreproError
from krepro.formats import urls

# Whatever the user's settings, the output must be plain and whole.
_SETTINGS = (
    "core.quotepath=off log.showSignature=false log.follow=false i18n.logOutputEncoding=UTF-8"
)
_GIT = [
    "git",
    "--no-optional-locks",
    *(word for each in _SETTINGS.split() for word in ("-c", each)),
]
_PLAIN_DIFF = "--text --no-color --no-ext-diff --no-textconv --no-renames --no-prefix --relative"
# A hook gets these for the folder that it starts in. They mislead git in any other.
_OF_A_HOOK = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_PREFIX GIT_COMMON_DIR".split()
_CHANGE_THE_MEANING = (
    "GIT_DIFF_OPTS",
    *(f"GIT_{how}_PATHSPECS" for how in ("LITERAL", "GLOB", "NOGLOB", "ICASE")),
)
_LINK, _PROGRAM, SUBMODULE = "120000", "100755", "160000"


@dataclass(frozen=True)
class Commit:
    """A commit, as people are told of it."""

    id: str
    author: str
    date: str
    subject: str


class ChangedLine(NamedTuple):
    """A line that a commit added or removed."""

    commit: str
    path: str
    was_added: bool
    text: str


class File(NamedTuple):
    """A file of a commit."""

    path: str
    content: bytes  # of a link, where it leads
    is_link: bool
    is_program: bool


def repository_of(folder: Path) -> Path | None:
    """The top of the checkout that holds a folder. It needs no git."""
    for each in (folder, *folder.parents):
        if (each / ".git").is_file() or (each / ".git/HEAD").exists():
            return each
    return None


def data_folder(folder: Path) -> Path | None:
    """Return krepro's folder among git's own data, which `git clean` leaves alone. It needs no git.

    All working trees of a clone share it. There is none outside a repository.
    """
    top = repository_of(folder)
    if top is None:
        return None
    git_folder = top / ".git"
    if git_folder.is_file():
        git_folder = top / os.fsdecode(git_folder.read_bytes()).removeprefix("gitdir:").strip()
    if (git_folder / "commondir").is_file():
        git_folder /= os.fsdecode((git_folder / "commondir").read_bytes()).strip()
    return git_folder.resolve() / "krepro"


class Git:
    """A repository's history. A failure of git is an error, and never passes for an empty answer."""

    def __init__(self, root: Path, *, is_bare: bool = False) -> None:
        """With `is_bare`, `root` is the git folder of a submodule that is not checked out."""
        self._root = root.resolve()
        self._variables = {"GIT_DIR": ".", "GIT_WORK_TREE": "."} if is_bare else {}
        self._commits: dict[str, Commit] = {}
        self._inner: dict[str, dict[str, tuple[Git | None, str]]] = {}

    @functools.cached_property
    def prefix(self) -> str | None:
        """The workspace's place in the repository, or None if it is in none."""
        if repository_of(self._root) is None and not _named_outright(self._root):
            return None
        return self._output("rev-parse", "--show-prefix").removesuffix("\n")

    @property
    def is_shallow(self) -> bool:
        if self.prefix is None:
            return False
        return "true" in self._output("rev-parse", "--is-shallow-repository")

    def create(self) -> None:
        self._run("init", "--quiet")

    def resolve(self, revision: str) -> str:
        if self.prefix is None:
            raise KreproError(f"{self._root} is in no git repository; run `git init`, and commit")
        if commit := self.commit_named(revision):
            return commit
        hint = "see `git log`"
        if self.is_shallow:
            hint = "this clone is shallow, so try `git fetch --unshallow`"
        raise KreproError(f"git knows no commit {revision!r} here; {hint}")

    def head(self) -> str | None:
        """None before the first commit, and outside a repository."""
        if self.prefix is None:
            return None
        # By its name alone: a commit that git has lost must fail, and not pass for none.
        named = self._run("rev-parse", "--quiet", "--verify", "HEAD", may_find_nothing=True)
        return named.decode().strip() or None

    def _every_branch(self) -> list[str]:
        return [*filter(None, [self.head()]), "--branches", "--tags", "--remotes"]

    def commit_named(self, revision: str) -> str | None:
        arguments = ("--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        named = self._run("rev-parse", *arguments, may_find_nothing=True).decode().strip()
        return named if named.isalnum() else None  # a range gives more

    def public_url(self) -> str | None:
        """The origin's address without any credentials. A path would mean nothing elsewhere."""
        url = self._output("config", "--default", "", "--get", "remote.origin.url").strip()
        is_remote = re.match(r"(https?|ssh|git)://|[\w.-]+@", url)
        return urls.bare(url) if is_remote else None

    def sides_of_the_last_merge(self) -> list[str]:
        """Return the commits that are being merged, or else the parents of HEAD if it is a merge."""
        if self.head() is None:
            return []
        names = ("HEAD", "MERGE_HEAD") if self.commit_named("MERGE_HEAD") else ("HEAD^1", "HEAD^2")
        return list(filter(None, map(self.commit_named, names)))

    def merge_base(self, one: str, other: str) -> str:
        return self._output("merge-base", self.resolve(one), self.resolve(other)).strip()

    def commit(self, commit: str) -> Commit:
        if commit not in self._commits:
            fields = self._output("log", "-1", "--format=%H%x00%an%x00%cI%x00%s", commit, "--")
            self._commits[commit] = Commit(*fields.strip().split("\0"))
        return self._commits[commit]

    def files(self, commit: str) -> list[str]:
        """With those of the submodules that this clone has."""
        return list(self.file_ids(commit))

    def file_ids(self, commit: str) -> dict[str, str]:
        """By path. Files with one id have one content, so a link has its commit's."""
        ids = {}
        for line in self._names("ls-tree", "-r", "-z", commit):
            head, _, path = line.partition("\t")
            mode, _, identifier = head.split()
            ids[path] = commit if mode == _LINK else identifier
        for path, (inner, inner_commit) in self.submodules(commit).items():
            if not path.startswith("../"):
                inner_ids = inner.file_ids(inner_commit)
                ids |= {f"{path}/{name}": each for name, each in inner_ids.items()}
        return ids

    def read(self, commit: str, path: str) -> bytes | None:
        place = posixpath.normpath(f"{self.prefix}{path}")
        if "\n" in place or place.startswith("../"):
            return None
        for folder, (inner, inner_commit) in self.submodules(commit).items():
            if path.startswith(f"{folder}/"):
                return inner.read(inner_commit, path.removeprefix(f"{folder}/"))
        done = self._run(
            "cat-file", "--batch", "--follow-symlinks", feed=f"{commit}:{place}\n".encode()
        )
        header, _, rest = done.partition(b"\n")
        return rest[:-1] if header.split()[1:2] == [b"blob"] else None

    def export(self, commit: str, paths: Sequence[str] = (".",)) -> Iterator[File]:
        """Every file of a commit at or below these paths, with those of its submodules."""
        literal = [f":(literal){path}" for path in paths if self.holds(path)]
        listed = self._run("ls-tree", "-r", "-z", commit, "--", *literal) if literal else b""
        blobs = []
        for line in listed.split(b"\0")[:-1]:
            head, _, name = line.partition(b"\t")
            mode, _, identifier = head.decode().split()
            if mode != SUBMODULE:
                blobs.append((os.fsdecode(name), mode, identifier))
        yield from self._export_submodules(commit, paths)
        questions = "".join(f"{identifier}\n" for *_, identifier in blobs).encode()
        answers = self._run("cat-file", "--batch", feed=questions)
        at = 0
        for path, mode, _ in blobs:
            start = answers.index(b"\n", at) + 1
            size = answers[at:start].split()[-1]
            if not size.isdigit():
                raise KreproError(f"git has lost {path} of {commit[:12]}; run `git fsck`")
            at = start + int(size) + 1
            yield File(path, answers[start : at - 1], mode == _LINK, mode == _PROGRAM)

    def _export_submodules(self, commit: str, paths: Sequence[str]) -> Iterator[File]:
        for folder, (inner, inner_commit) in self.submodules(commit).items():
            inside = [
                path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/")
            ]
            if any(self._is_at_or_below(folder, path) for path in paths):
                inside = ["."]
            for file in inner.export(inner_commit, inside):
                yield file._replace(path=f"{folder}/{file.path}")

    def _is_at_or_below(self, path: str, folder: str) -> bool:
        place, top = (Path(os.path.normpath(self._root / each)) for each in (path, folder))
        return place.is_relative_to(top)

    def submodules(self, commit: str) -> dict[str, tuple["Git", str]]:
        """Return each of the whole repository's that this clone can read, with its commit."""
        found = self._all_submodules(commit).items()
        return {path: (inner, its_commit) for path, (inner, its_commit) in found if inner}

    def unreadable_submodules(self, commit: str) -> list[str]:
        """Return those, at any depth, whose commit this clone lacks."""
        paths = []
        for path, (inner, its_commit) in self._all_submodules(commit).items():
            if inner is None:
                paths.append(path)
            else:
                paths += [f"{path}/{each}" for each in inner.unreadable_submodules(its_commit)]
        return paths

    def _all_submodules(self, commit: str) -> dict[str, tuple["Git | None", str]]:
        if commit not in self._inner:
            self._inner[commit] = {}
            listing = ("ls-tree", "-r", "-d", "-z", commit, "--", ":/")
            for line in self._names(*listing) if self._may_have_submodules(commit) else ():
                head, _, path = line.partition("\t")
                mode, _, identifier = head.split()
                if mode == SUBMODULE:
                    self._inner[commit][path] = (self._submodule(path, identifier), identifier)
        return self._inner[commit]

    def _may_have_submodules(self, commit: str) -> bool:
        """Listing a large repository takes long, and few have a submodule."""
        return bool(self._run("ls-tree", "--full-tree", commit, "--", ".gitmodules"))

    def _submodule(self, path: str, commit: str) -> "Git | None":
        """Return a repository that has the commit. Git keeps that of a submodule that has gone."""
        place = (self._root / path).resolve()
        candidates = [Git(place)] if repository_of(place) == place else []
        common = self._output("rev-parse", "--git-common-dir").removesuffix("\n")
        for folder, subfolders, files in os.walk(self._root / common / "modules"):
            if "HEAD" in files:
                subfolders.clear()
                candidates.append(Git(Path(folder), is_bare=True))
        return next((each for each in candidates if each.commit_named(commit)), None)

    def _has_submodules(self) -> bool:
        return ((repository_of(self._root) or self._root) / ".gitmodules").exists()

    def contents(self, commit: str, suffixes: tuple[str, ...], known: set[str]) -> Iterator[bytes]:
        """Yield each such file of the whole repository and its submodules, but none twice.

        `known` has the ids of the files and commits that were read before, and gains the new ones.
        """
        if commit in known:
            return
        known.add(commit)
        for line in self._names("ls-tree", "-r", "-z", "--full-tree", commit):
            head, _, path = line.partition("\t")
            mode, _, identifier = head.split()
            if path.endswith(suffixes) and mode != SUBMODULE and identifier not in known:
                known.add(identifier)
                yield self._run("cat-file", "blob", identifier)
        for inner, inner_commit in self.submodules(commit).values():
            yield from inner.contents(inner_commit, suffixes, known)

    def holds(self, path: str) -> bool:
        """Whether a path lies inside the repository."""
        return posixpath.normpath(f"{self.prefix}{path}").split("/")[0] != ".."

    def first_commit(self) -> str | None:
        """It is the same in every whole clone. None where it is not known."""
        if self.head() is None or self.is_shallow:
            return None
        return self._output("rev-list", "--first-parent", "--max-parents=0", "HEAD").strip()

    def commits_touching(self, paths: list[str], tip: str | None = None) -> list[str]:
        """Newest first, and each before its parents. With no tip, of any branch."""
        if self.prefix is None:
            return []
        literal = [f":(literal){path}" for path in paths]
        tips = [tip] if tip else self._every_branch()
        options = ("--full-history", "--date-order")
        return self._output("rev-list", *options, *tips, "--", *literal).split()

    def ever_held(self, path: str, text: str) -> bool:
        """Whether a file holds a text in any commit of any branch."""
        if self.prefix is None:
            return False
        search = ("-1", "--format=%H", "--full-history", "--diff-merges=first-parent", f"-S{text}")
        plain = _PLAIN_DIFF.split()
        return bool(
            self._output("log", *search, *plain, *self._every_branch(), "--", f":(literal){path}")
        )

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
            *_PLAIN_DIFF.split(),
            *search,
            *self._every_branch(),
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

    def _names(self, *arguments: str) -> list[str]:
        return [os.fsdecode(name) for name in self._run(*arguments).split(b"\0")[:-1]]

    def _run(self, *arguments: str, feed: bytes = b"", may_find_nothing: bool = False) -> bytes:
        """Git exits with 1 for "none", and with more for a failure."""
        try:
            done = subprocess.run(
                [*_GIT, *arguments],
                cwd=self._root,
                env=plain_environment(self._root) | self._variables,
                input=feed,
                capture_output=True,
            )
        except FileNotFoundError:
            raise KreproError("git is not on PATH; install it") from None
        if done.returncode and not (may_find_nothing and done.returncode == 1):
            raise KreproError(
                f"`git {arguments[0]}` failed: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout


def plain_environment(folder: Path) -> dict[str, str]:
    """The environment in which git finds the repository that holds a folder."""
    unwanted = (*_CHANGE_THE_MEANING, *_OF_A_HOOK)
    plain = {name: value for name, value in os.environ.items() if name not in unwanted}
    return plain | _named_outright(folder)


def _named_outright(folder: Path) -> dict[str, str]:
    """For a work tree with no `.git`: the variables that name its repository, made absolute."""
    if not os.environ.get("GIT_DIR") or repository_of(folder):
        return {}
    named = {
        name: Path(os.environ.get(name, ".")).resolve() for name in ("GIT_DIR", "GIT_WORK_TREE")
    }
    is_ours = folder.is_relative_to(named["GIT_WORK_TREE"])
    return {name: str(path) for name, path in named.items()} if is_ours else {}
