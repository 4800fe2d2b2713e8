"""Read the git repository around a workspace. Paths are relative to the workspace's root."""

import functools
import os
import posixpath
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from krepro.errors import KreproError
from krepro.formats import urls

# These options keep git's output complete and parseable, whatever the user has configured.
_GIT = (
    "git --no-optional-locks -c core.quotepath=off -c log.showSignature=false -c log.follow=false "
    "-c i18n.logOutputEncoding=UTF-8"
).split()
_PLAIN_DIFF = (
    "--text --no-color --no-ext-diff --no-textconv --no-renames --no-prefix --relative"
).split()
# Git sets these for the folder in which a hook starts. They mislead git in any other folder.
_HOOK_VARIABLES = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_PREFIX GIT_COMMON_DIR".split()
# These change how git formats a diff, or how it reads a pathspec.
_OPTION_VARIABLES = (
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
)
_LINK_MODE, _EXECUTABLE_MODE, _SUBMODULE_MODE = "120000", "100755", "160000"


@dataclass(frozen=True)
class Commit:
    """The details of a commit that krepro shows to users."""

    id: str
    author: str
    date: str
    subject: str

    @property
    def time(self) -> int:
        """The commit's date, in seconds since 1970."""
        return int(datetime.fromisoformat(self.date).timestamp())


class ChangedLine(NamedTuple):
    """A line that a commit added or removed."""

    commit: str
    path: str
    was_added: bool
    text: str


class File(NamedTuple):
    """A file as it is in a commit."""

    path: str
    content: bytes  # for a link, its target
    is_link: bool
    is_executable: bool


class _TreeEntry(NamedTuple):
    """One line of `git ls-tree`."""

    path: str
    mode: str
    id: str


def find_repository_root(folder: Path) -> Path | None:
    """Return the top of the checkout that contains a folder, or None, without running git."""
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").is_file() or (candidate / ".git/HEAD").exists():
            return candidate
    return None


def git_folder_of(top: Path) -> Path:
    """Return a checkout's git folder. In a submodule or a linked working tree, `.git` names it."""
    dot_git = top / ".git"
    if dot_git.is_file():
        return top / os.fsdecode(dot_git.read_bytes()).removeprefix("gitdir:").strip()
    return dot_git


def data_folder(folder: Path) -> Path | None:
    """Return krepro's folder inside git's own folder, or None outside a repository.

    `git clean` leaves this folder alone, and all working trees of a clone share it. This function
    does not run git.
    """
    top = find_repository_root(folder)
    if top is None:
        return None
    git_folder = git_folder_of(top)
    if (git_folder / "commondir").is_file():
        git_folder /= os.fsdecode((git_folder / "commondir").read_bytes()).strip()
    return git_folder.resolve() / "krepro"


class Git:
    """The history of a repository.

    If git fails, a method raises KreproError. It never returns an empty result instead.
    """

    def __init__(self, root: Path, *, is_bare: bool = False) -> None:
        """Open the repository that contains `root`.

        With `is_bare`, `root` is the git folder of a submodule that is not checked out.
        """
        self._root = root.resolve()
        self._variables = {"GIT_DIR": ".", "GIT_WORK_TREE": "."} if is_bare else {}
        self._commits: dict[str, Commit] = {}
        self._submodules: dict[str, dict[str, tuple[Git | None, str]]] = {}

    @functools.cached_property
    def prefix(self) -> str | None:
        """Return the workspace's path in the repository, or None outside a repository.

        The path ends with a slash, and is empty for a workspace at the top.
        """
        if find_repository_root(self._root) is None and not _explicit_repository(self._root):
            return None
        return self._output("rev-parse", "--show-prefix").removesuffix("\n")

    @property
    def is_shallow(self) -> bool:
        if self.prefix is None:
            return False
        return "true" in self._output("rev-parse", "--is-shallow-repository")

    def create(self) -> None:
        """Create a repository in the workspace's root."""
        self._run("init", "--quiet")

    def resolve(self, revision: str) -> str:
        """Return the id of the commit that a revision names, or raise KreproError."""
        if self.prefix is None:
            raise KreproError(f"{self._root} is in no git repository; run `git init`, and commit")
        if commit := self.commit_named(revision):
            return commit
        hint = "see `git log`, or run `git fetch` if the commit is on a remote"
        if self.is_shallow:
            hint = "this clone is shallow, so try `git fetch --unshallow`"
        raise KreproError(f"git knows no commit {revision!r} here; {hint}")

    def head(self) -> str | None:
        """Return the id of HEAD, or None before the first commit and outside a repository."""
        if self.prefix is None:
            return None
        # HEAD is not peeled to a commit, so that a lost commit fails later instead of giving None.
        output = self._run("rev-parse", "--quiet", "--verify", "HEAD", may_find_nothing=True)
        return output.decode().strip() or None

    def _all_tips(self) -> list[str]:
        """Return the arguments with which git selects HEAD, every branch and every tag."""
        refs = ["--branches", "--tags", "--remotes"]
        head = self.head()
        return [head, *refs] if head else refs

    def commit_named(self, revision: str) -> str | None:
        """Return the id of the commit that a revision names, or None if there is none."""
        # `:/text` always names a commit, and would take the suffix for more of its text.
        peeled = revision if revision.startswith(":/") else f"{revision}^{{commit}}"
        arguments = ("--quiet", "--verify", "--end-of-options", peeled)
        commit = self._run("rev-parse", *arguments, may_find_nothing=True).decode().strip()
        return commit if commit.isalnum() else None  # A range gives more than one id.

    def public_url(self) -> str | None:
        """Return the origin's URL without any credentials, or None if it has no URL.

        An origin that is a local path also gives None, since the path means nothing elsewhere.
        """
        url = self._output("config", "--default", "", "--get", "remote.origin.url").strip()
        is_remote = re.match(r"(https?|ssh|git)://|[\w.-]+@", url)
        return urls.bare(url) if is_remote else None

    def last_merge_parents(self) -> list[str]:
        """Return the commits being merged, or else the parents of HEAD if it is a merge."""
        if self.head() is None:
            return []
        names = ("HEAD", "MERGE_HEAD") if self.commit_named("MERGE_HEAD") else ("HEAD^1", "HEAD^2")
        return list(filter(None, map(self.commit_named, names)))

    def merge_base(self, one: str, other: str) -> str:
        """Return the best common ancestor of two revisions, or raise KreproError."""
        commits = self.resolve(one), self.resolve(other)
        if base := self._run("merge-base", *commits, may_find_nothing=True).decode().strip():
            return base
        hint = "name a revision of the same history"
        if self.is_shallow:
            hint = "this clone is shallow, so try `git fetch --unshallow`"
        raise KreproError(f"{one} and {other} have no commit in common; {hint}")

    def commit(self, commit: str) -> Commit:
        """Return the id, author, date and subject of a commit."""
        if commit not in self._commits:
            fields = self._output("log", "-1", "--format=%H%x00%an%x00%cI%x00%s", commit, "--")
            self._commits[commit] = Commit(*fields.strip().split("\0"))
        return self._commits[commit]

    def files(self, commit: str) -> list[str]:
        """Return the paths of a commit's files, including those of readable submodules."""
        return list(self.file_ids(commit))

    def file_ids(self, commit: str) -> dict[str, str]:
        """Return an id for each file of a commit, by path. Equal ids mean equal content.

        A link gets the commit's id, because what it leads to can change while the link does not.
        """
        ids = {}
        for entry in self._list_tree("-r", commit):
            ids[entry.path] = commit if entry.mode == _LINK_MODE else entry.id
        for folder, (submodule, submodule_commit) in self.submodules(commit).items():
            if not folder.startswith("../"):
                for path, file_id in submodule.file_ids(submodule_commit).items():
                    ids[f"{folder}/{path}"] = file_id
        return ids

    def read(self, commit: str, path: str) -> bytes | None:
        """Return a file's content in a commit, or None. Links and submodules are followed."""
        from_top = posixpath.normpath(f"{self.prefix}{path}")
        if "\n" in from_top or from_top.startswith("../"):
            return None
        for folder, (submodule, submodule_commit) in self.submodules(commit).items():
            if path.startswith(f"{folder}/"):
                return submodule.read(submodule_commit, path.removeprefix(f"{folder}/"))
        request = f"{commit}:{from_top}\n".encode()
        output = self._run("cat-file", "--batch", "--follow-symlinks", stdin=request)
        header, _, content = output.partition(b"\n")
        return content[:-1] if header.split()[1:2] == [b"blob"] else None

    def export(self, commit: str, paths: Sequence[str] = (".",)) -> Iterator[File]:
        """Yield every file of a commit at or below these paths, including those of submodules."""
        pathspecs = [f":(literal){path}" for path in paths if self.holds(path)]
        entries = self._list_tree("-r", commit, "--", *pathspecs) if pathspecs else []
        blobs = [entry for entry in entries if entry.mode != _SUBMODULE_MODE]
        yield from self._export_submodules(commit, paths)

        contents = self.blobs([blob.id for blob in blobs])
        for (path, mode, _), content in zip(blobs, contents, strict=True):
            if content is None:
                raise KreproError(f"git has lost {path} of {commit[:12]}; run `git fsck`")
            yield File(path, content, mode == _LINK_MODE, mode == _EXECUTABLE_MODE)

    def blobs(self, ids: Sequence[str]) -> Iterator[bytes | None]:
        """Yield the content of each blob, or None for one that git has lost."""
        # For each id, git prints a header line that ends in the size, the content, and a newline.
        requests = "".join(f"{blob_id}\n" for blob_id in ids).encode()
        output = self._run("cat-file", "--batch", stdin=requests)
        offset = 0
        for _ in ids:
            start = output.index(b"\n", offset) + 1
            size = output[offset:start].split()[-1]
            if size.isdigit():
                yield output[start : start + int(size)]
                offset = start + int(size) + 1
            else:
                yield None
                offset = start

    def _export_submodules(self, commit: str, paths: Sequence[str]) -> Iterator[File]:
        for folder, (submodule, submodule_commit) in self.submodules(commit).items():
            prefix = f"{folder}/"
            if any(self._is_at_or_below(folder, path) for path in paths):
                inner_paths = ["."]
            else:
                inner_paths = [path[len(prefix) :] for path in paths if path.startswith(prefix)]
            for file in submodule.export(submodule_commit, inner_paths):
                yield file._replace(path=prefix + file.path)

    def _is_at_or_below(self, path: str, folder: str) -> bool:
        """Return whether a path is the folder itself, or lies inside it."""
        absolute = Path(os.path.normpath(self._root / path))
        return absolute.is_relative_to(os.path.normpath(self._root / folder))

    def submodules(self, commit: str) -> dict[str, tuple["Git", str]]:
        """Return the repository and commit of each submodule that this clone can read, by path.

        The result covers the whole repository, so a path may lead out of the workspace.
        """
        readable = {}
        for path, (submodule, submodule_commit) in self._all_submodules(commit).items():
            if submodule is not None:
                readable[path] = (submodule, submodule_commit)
        return readable

    def unreadable_submodules(self, commit: str) -> list[str]:
        """Return the paths of the submodules, at any depth, whose commit this clone lacks."""
        paths = []
        for path, (submodule, submodule_commit) in self._all_submodules(commit).items():
            if submodule is None:
                paths.append(path)
            else:
                nested = submodule.unreadable_submodules(submodule_commit)
                paths += [f"{path}/{inner_path}" for inner_path in nested]
        return paths

    def _all_submodules(self, commit: str) -> dict[str, tuple["Git | None", str]]:
        """Return each submodule's repository and commit. An unreadable repository is None."""
        if commit not in self._submodules:
            submodules = {}
            if self._may_have_submodules(commit):
                for entry in self._list_tree("-r", "-d", commit, "--", ":/"):
                    if entry.mode == _SUBMODULE_MODE:
                        repository = self._find_submodule(entry.path, entry.id)
                        submodules[entry.path] = (repository, entry.id)
            self._submodules[commit] = submodules
        return self._submodules[commit]

    def _may_have_submodules(self, commit: str) -> bool:
        """Return whether a commit has a `.gitmodules` file.

        This quick test avoids listing a large repository, since few have submodules.
        """
        return bool(self._run("ls-tree", "--full-tree", commit, "--", ".gitmodules"))

    def _find_submodule(self, path: str, commit: str) -> "Git | None":
        """Return a repository that has a submodule's commit, or None.

        Git keeps a removed submodule's repository under `modules`, so that is searched too.
        """
        checkout = (self._root / path).resolve()
        candidates = [Git(checkout)] if find_repository_root(checkout) == checkout else []
        common = self._output("rev-parse", "--git-common-dir").removesuffix("\n")
        for folder, subfolders, files in os.walk(self._root / common / "modules"):
            if "HEAD" in files:
                subfolders.clear()
                candidates.append(Git(Path(folder), is_bare=True))
        return next((git for git in candidates if git.commit_named(commit)), None)

    def _submodules_in_index(self, pathspecs: Sequence[str] = ()) -> list[str]:
        """Return the paths of the submodules that git's index lists."""
        lines = self._names("ls-files", "-z", "--stage", "--", *pathspecs)
        return [line.partition("\t")[2] for line in lines if line.startswith(_SUBMODULE_MODE)]

    def contents(self, commit: str, suffixes: tuple[str, ...], known: set[str]) -> Iterator[bytes]:
        """Yield the content of each file with one of these suffixes, but no content twice.

        The whole repository and its submodules are searched. `known` has the ids of the files and
        commits that were read before, and the new ids are added to it.
        """
        if commit in known:
            return
        known.add(commit)
        for path, mode, blob_id in self._list_tree("-r", "--full-tree", commit):
            if path.endswith(suffixes) and mode != _SUBMODULE_MODE and blob_id not in known:
                known.add(blob_id)
                yield self._run("cat-file", "blob", blob_id)
        for submodule, submodule_commit in self.submodules(commit).values():
            yield from submodule.contents(submodule_commit, suffixes, known)

    def holds(self, path: str) -> bool:
        """Return whether a path lies inside the repository."""
        return posixpath.normpath(f"{self.prefix}{path}").split("/")[0] != ".."

    def first_commit(self) -> str | None:
        """Return the root commit, which every full clone shares, or None if it is not known."""
        if self.head() is None or self.is_shallow:
            return None
        return self._output("rev-list", "--first-parent", "--max-parents=0", "HEAD").strip()

    def commits_touching(self, paths: list[str], tip: str | None = None) -> list[str]:
        """Return the commits that changed these paths, newest first and before their parents.

        The search starts at `tip`, or at every branch and tag if `tip` is None.
        """
        if self.prefix is None:
            return []
        pathspecs = [f":(literal){path}" for path in paths]
        tips = [tip] if tip else self._all_tips()
        options = ("--full-history", "--date-order")
        return self._output("rev-list", *options, *tips, "--", *pathspecs).split()

    def ever_contained(self, path: str, text: str) -> bool:
        """Return whether a file contains a text in any commit of any branch."""
        if self.prefix is None:
            return False
        search = ("-1", "--format=%H", "--full-history", "--diff-merges=first-parent", f"-S{text}")
        pathspec = f":(literal){path}"
        return bool(self._output("log", *search, *_PLAIN_DIFF, *self._all_tips(), "--", pathspec))

    def changed_lines(self, suffix: str, containing: str | None = None) -> Iterator[ChangedLine]:
        """Yield every line ever added to or removed from files with a suffix, oldest first.

        A merge is compared with its first parent, since resolving a conflict can add new lines.
        """
        if self.prefix is None:
            return
        options = ["--format=commit %H", "-p", "-U0", "--reverse", "--topo-order", "--root"]
        options += ["--full-history", "--diff-merges=first-parent", *_PLAIN_DIFF]
        if containing:
            options.append(f"-S{containing}")
        log = self._output("log", *options, *self._all_tips(), "--", f":(glob)**/*{suffix}")
        commit = path = ""
        for line in log.split("\n"):
            if line.startswith("commit "):
                commit = line.removeprefix("commit ")
            elif line.startswith(("--- ", "+++ ")):
                if not line.endswith("/dev/null"):
                    path = line[4:].rstrip("\t")
            elif line.startswith(("+", "-")) and (containing is None or containing in line):
                yield ChangedLine(commit, path, line[0] == "+", line[1:].rstrip("\r"))

    def _list_tree(self, *arguments: str) -> list[_TreeEntry]:
        """Run `git ls-tree` and return its entries."""
        entries = []
        for line in self._names("ls-tree", "-z", *arguments):
            header, _, path = line.partition("\t")
            mode, _, object_id = header.split()
            entries.append(_TreeEntry(path, mode, object_id))
        return entries

    def _output(self, *arguments: str) -> str:
        """Run git and return its output as text."""
        return self._run(*arguments).decode(errors="replace")

    def _names(self, *arguments: str) -> list[str]:
        """Run git and return the NUL-terminated entries of its output."""
        return [os.fsdecode(name) for name in self._run(*arguments).split(b"\0")[:-1]]

    def _run(self, *arguments: str, stdin: bytes = b"", may_find_nothing: bool = False) -> bytes:
        """Run git and return its output. Raises KreproError if git fails.

        With `may_find_nothing`, exit code 1 is accepted, as some commands use it for "no match".
        """
        try:
            process = subprocess.run(
                [*_GIT, *arguments],
                cwd=self._root,
                env=plain_environment(self._root) | self._variables,
                input=stdin,
                capture_output=True,
            )
        except FileNotFoundError:
            raise KreproError("git is not on PATH; install it") from None
        if process.returncode and not (may_find_nothing and process.returncode == 1):
            raise KreproError(
                f"`git {arguments[0]}` failed: {process.stderr.decode(errors='replace').strip()}"
            )
        return process.stdout


def plain_environment(folder: Path) -> dict[str, str]:
    """Return an environment in which git finds the repository that contains `folder`.

    Variables that would change the meaning of git's arguments or output are removed.
    """
    unwanted = (*_OPTION_VARIABLES, *_HOOK_VARIABLES)
    plain = {name: value for name, value in os.environ.items() if name not in unwanted}
    return plain | _explicit_repository(folder)


def _explicit_repository(folder: Path) -> dict[str, str]:
    """Return GIT_DIR and GIT_WORK_TREE as absolute paths, if git needs them to find `folder`.

    That is so in a working tree that has no `.git`. In any other case the result is empty.
    """
    if not os.environ.get("GIT_DIR") or find_repository_root(folder):
        return {}
    git_folder = Path(os.environ["GIT_DIR"]).resolve()
    work_tree = Path(os.environ.get("GIT_WORK_TREE", ".")).resolve()
    if not folder.is_relative_to(work_tree):
        return {}
    return {"GIT_DIR": str(git_folder), "GIT_WORK_TREE": str(work_tree)}
