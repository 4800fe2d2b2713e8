"""Turn the flags that several commands share into values."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.model.filters import Filters
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.workspace.selection import Selection, select

if TYPE_CHECKING:
    from krepro.remote.retention import Retention


def filters(arguments: Namespace) -> Filters:
    lists = (
        getattr(arguments, flag, ())
        for flag in ("ops", "targets", "names", "arch", "producer", "without")
    )
    return Filters(*(tuple(split_names(*each)) for each in lists))


def selected(arguments: Namespace) -> tuple[Workspace, Selection]:
    workspace = Workspace.find()
    selection = select(workspace, filters(arguments))
    return workspace, replace(selection, may_be_empty=getattr(arguments, "allow_empty", False))


def path(text: str | None) -> Path | None:
    return None if text is None else Path(text).resolve()


def out(arguments: Namespace) -> Path | None:
    return path(arguments.out)


def retention(arguments: Namespace) -> "Retention":
    from krepro.remote.retention import Retention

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
