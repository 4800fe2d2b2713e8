"""Answer the Tab key with commands, flags, and the workspace's ops, targets and objects."""

import argparse
import contextlib
from collections.abc import Callable, Iterable

import argcomplete

from krepro.cli.parser import all_parsers
from krepro.errors import KreproError
from krepro.formats.amdgpu import members_of
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS

NameSource = Callable[[Workspace], Iterable[str]]


def complete(parser: argparse.ArgumentParser) -> None:
    """Print the completions that the shell has asked for, and exit."""
    for command in all_parsers(parser):
        for action in command._actions:
            if action.dest in _NAME_SOURCES and not action.choices:
                completer = _completer(_NAME_SOURCES[action.dest], with_files=action.dest == "what")
                action.completer = completer  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser, always_complete_options=False, exclude=["job"])


def _ops(workspace: Workspace) -> set[str]:
    return {op.name for op in workspace.ops.values()}


def _targets(workspace: Workspace) -> set[str]:
    targets = {folder.target for folder in workspace.folders()}
    return targets | members_of(targets)


def _objects(workspace: Workspace) -> set[str]:
    names: set[str] = set()
    for op in workspace.ops.values():
        names.update(instance.name for instance in op.instances)
    return names


def _objects_with_and_without_target(workspace: Workspace) -> set[str]:
    names = _objects(workspace)
    for op in workspace.ops.values():
        for instance in op.instances:
            names.update(f"{target}/{instance.name}" for target in instance.targets)
    return names


# The names that an argument may take, by the argument's `dest`.
_NAME_SOURCES: dict[str, NameSource] = {
    "op": _ops,
    "ops": _ops,
    "targets": _targets,
    "arch": _targets,
    "producer": lambda _: PRODUCERS,
    "without": lambda workspace: (folder.path for folder in workspace.folders()),
    "name": _objects_with_and_without_target,
    "names": _objects,
    "what": _objects_with_and_without_target,
}


def _completer(names_in: NameSource, *, with_files: bool) -> Callable[..., list[str]]:
    """Return a completer for the last name of a list that is separated by commas."""

    def candidates(prefix: str, **context: object) -> list[str]:
        earlier_names, comma, _ = prefix.rpartition(",")
        words = list(argcomplete.FilesCompleter()(prefix, **context)) if with_files else []
        with contextlib.suppress(KreproError, OSError):
            words += [earlier_names + comma + name for name in sorted(names_in(Workspace.find()))]
        return words

    return candidates
