"""Turn the flags that several commands share into values."""

from argparse import Namespace
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.narrowing import Narrowing
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection, select


def narrowing(arguments: Namespace) -> Narrowing:
    lists = (getattr(arguments, flag, ()) for flag in ("ops", "targets", "names"))
    return Narrowing(*(tuple(split_names(*each)) for each in lists))


def selected(arguments: Namespace) -> tuple[Workspace, Selection]:
    workspace = Workspace.find()
    return workspace, select(workspace, arguments.arch, arguments.producer, arguments.without)


def path(text: str | None) -> Path | None:
    """An empty one is refused: `--key "$UNSET"` must not switch a check off."""
    if text == "":
        raise KreproError("a flag was given an empty path; name a file, or drop the flag")
    return None if text is None else Path(text).resolve()


def out(arguments: Namespace) -> Path | None:
    """`--out`. An empty one means the usual place."""
    return path(arguments.out or None)
