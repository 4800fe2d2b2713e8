"""What mends a finding. `str` gives the line to paste into a shell, at the workspace's root."""

import shlex
from dataclasses import dataclass

from krepro.model.folder import Folder


@dataclass(frozen=True)
class Regenerate:
    """Regenerate these folders, or with none the whole workspace."""

    folders: tuple[Folder, ...] = ()
    is_fresh: bool = False  # compile again, whatever is stored or cached
    then_pack: bool = False

    def __str__(self) -> str:
        words = ["snakemake"] if self.then_pack else ["snakemake", "regen"]
        settings = filtered_to(*self.folders)
        if self.is_fresh:
            settings.append("fresh=true")
        if settings:
            words += ["--config", *settings]
        return shlex.join(words)


@dataclass(frozen=True)
class Pull:
    """Fetch these folders' objects from their remotes."""

    folders: tuple[Folder, ...]

    def __str__(self) -> str:
        return shlex.join(["dvc", "pull", *(folder.pointer for folder in self.folders)])


@dataclass(frozen=True)
class CheckOut:
    """Take these folders' objects from DVC's cache."""

    folders: tuple[Folder, ...]

    def __str__(self) -> str:
        return shlex.join(["dvc", "checkout", *(folder.pointer for folder in self.folders)])


@dataclass(frozen=True)
class Variable:
    """A word of a command that the shell fills in from the environment."""

    name: str


@dataclass(frozen=True)
class Command:
    """Any other command. It may be followed by one more, which runs if it succeeds."""

    words: tuple[str | Variable, ...]
    then: "Repair | None" = None

    def __str__(self) -> str:
        line = " ".join(map(_quoted, self.words))
        return f"{line} && {self.then}" if self.then else line


@dataclass(frozen=True)
class Advice:
    """What to do where no command will."""

    text: str

    def __str__(self) -> str:
        return self.text


Repair = Regenerate | Pull | CheckOut | Command | Advice


def command(*words: str | Variable, then: Repair | None = None) -> Command:
    return Command(words, then)


def regenerate(folder: Folder, *, is_fresh: bool = False) -> Regenerate:
    return Regenerate((folder,), is_fresh)


def pull(folder: Folder) -> Pull:
    return Pull((folder,))


def import_again(folder: Folder) -> Command:
    return command("krepro", "import", "DIR", "--op", folder.op_name)


def fetch_every_version(folder: Folder) -> Command:
    """For the objects of every branch, as a merge needs them."""
    return command("dvc", "fetch", "--all-commits", folder.pointer)


def filtered_to(*folders: Folder) -> list[str]:
    """The settings of Snakemake's `--config` that cover these folders."""
    if not folders:
        return []
    ops = dict.fromkeys(folder.op_name for folder in folders)
    targets = dict.fromkeys(folder.target for folder in folders)
    return [f"ops={','.join(ops)}", f"targets={','.join(targets)}"]


def _quoted(word: str | Variable) -> str:
    return f'"${word.name}"' if isinstance(word, Variable) else shlex.quote(word)
