"""Turn the flags that several commands share into values."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.errors import KreproError
from krepro.model.narrowing import Narrowing
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection, select

if TYPE_CHECKING:
    from krepro.operations.gc.revisions import Retention


def narrowing(arguments: Namespace) -> Narrowing:
    lists = (
        getattr(arguments, flag, ())
        for flag in ("ops", "targets", "names", "arch", "producer", "without")
    )
    return Narrowing(*(tuple(split_names(*each)) for each in lists))


def selected(arguments: Namespace) -> tuple[Workspace, Selection]:
    workspace = Workspace.find()
    return workspace, select(workspace, narrowing(arguments))


def path(text: str | None) -> Path | None:
    """An empty one is refused: `--key "$UNSET"` must not switch a check off."""
    if text == "":
        raise KreproError("a flag was given an empty path; name a file, or drop the flag")
    return None if text is None else Path(text).resolve()


def out(arguments: Namespace) -> Path | None:
    """`--out`. An empty one means the usual place."""
    return path(arguments.out or None)


def retention(arguments: Namespace) -> "Retention":
    from krepro.operations.gc.revisions import Retention

    def patterns(kind: str) -> tuple[str, ...] | None:
        if getattr(arguments, f"no_{kind}"):
            return ()
        given = getattr(arguments, kind)
        if not all(map(split_names, given)):  # `--tags "$UNSET"` must not give every tag away
            raise KreproError(f"--{kind} was given no name; name some, or use --no-{kind}")
        return tuple(split_names(*given)) or None

    return Retention(
        patterns("tags"),
        patterns("branches"),
        arguments.days,
        arguments.commits,
        tuple(arguments.rev),
    )
