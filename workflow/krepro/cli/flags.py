"""Turn the flags that several commands share into values."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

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
    selection = select(workspace, narrowing(arguments))
    return workspace, replace(selection, may_be_empty=getattr(arguments, "allow_empty", False))


def path(text: str | None) -> Path | None:
    return None if text is None else Path(text).resolve()


def out(arguments: Namespace) -> Path | None:
    return path(arguments.out)


def retention(arguments: Namespace) -> "Retention":
    from krepro.operations.gc.revisions import Retention

    def patterns(kind: str) -> tuple[str, ...] | None:
        if getattr(arguments, f"no_{kind}"):
            return ()
        return tuple(split_names(*getattr(arguments, kind))) or None

    return Retention(
        patterns("tags"),
        patterns("branches"),
        arguments.days,
        arguments.commits,
        tuple(arguments.rev),
    )
