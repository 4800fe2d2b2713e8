"""Defines the repairs that findings suggest.

`str` of a repair gives the line to paste into a shell at the workspace's root, or the advice.
"""

import shlex
from dataclasses import dataclass

from krepro.model.folder import Folder


@dataclass(frozen=True)
class Regenerate:
    """A repair that regenerates some folders, or the whole workspace if none is given."""

    folders: tuple[Folder, ...] = ()
    is_fresh: bool = False  # whether to compile again, whatever is stored or cached
    then_pack: bool = False

    def __str__(self) -> str:
        words = ["snakemake"] if self.then_pack else ["snakemake", "regen"]
        settings = config_filters(*self.folders)
        if self.is_fresh:
            settings.append("fresh=true")
        if settings:
            words += ["--config", *settings]
        return shlex.join(words)


@dataclass(frozen=True)
class Pull:
    """A repair that fetches some folders' objects from their remotes."""

    folders: tuple[Folder, ...]

    def __str__(self) -> str:
        return shlex.join(["dvc", "pull", *(folder.pointer for folder in self.folders)])


@dataclass(frozen=True)
class CheckOut:
    """A repair that takes some folders' objects from DVC's cache."""

    folders: tuple[Folder, ...]

    def __str__(self) -> str:
        return shlex.join(["dvc", "checkout", *(folder.pointer for folder in self.folders)])


@dataclass(frozen=True)
class Variable:
    """A word of a command that the shell fills in from the environment."""

    name: str


@dataclass(frozen=True)
class Command:
    """A repair that runs any other command, and then the repair `then` if the command succeeds."""

    words: tuple[str | Variable, ...]
    then: "Repair | None" = None

    def __str__(self) -> str:
        line = " ".join(map(_quote, self.words))
        return f"{line} && {self.then}" if self.then else line


@dataclass(frozen=True)
class Advice:
    """A repair that is a sentence of advice, for a problem that no command can fix."""

    text: str

    def __str__(self) -> str:
        return self.text


Repair = Regenerate | Pull | CheckOut | Command | Advice


def command(*words: str | Variable, then: Repair | None = None) -> Command:
    """Return a repair that runs these words as one command, with each word quoted for a shell."""
    return Command(words, then)


def regenerate(folder: Folder, *, is_fresh: bool = False) -> Regenerate:
    """Return a repair that regenerates one folder."""
    return Regenerate((folder,), is_fresh)


def pull(folder: Folder) -> Pull:
    """Return a repair that pulls one folder."""
    return Pull((folder,))


def import_again(folder: Folder) -> Command:
    """Return the command that imports a folder's op again. The user must fill in `DIR`."""
    return command("krepro", "import", "DIR", "--op", folder.op_name)


def fetch_every_version(folder: Folder) -> Command:
    """Return the command that fetches a folder's objects from every commit, as a merge needs."""
    return command("dvc", "fetch", "--all-commits", folder.pointer)


def config_filters(*folders: Folder) -> list[str]:
    """Return the settings of Snakemake's `--config` that select these folders' ops and targets."""
    if not folders:
        return []
    ops = dict.fromkeys(folder.op_name for folder in folders)
    targets = dict.fromkeys(folder.target for folder in folders)
    return [f"ops={','.join(ops)}", f"targets={','.join(targets)}"]


def _quote(word: str | Variable) -> str:
    return f'"${word.name}"' if isinstance(word, Variable) else shlex.quote(word)
