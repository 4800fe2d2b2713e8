"""The Tab key: commands, flags, and the names of the workspace's ops, targets and objects."""

import argparse
import contextlib
from collections.abc import Callable, Iterable, Iterator

import argcomplete

from krepro.errors import KreproError
from krepro.formats.amdgpu import members_of
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS


def script(arguments: argparse.Namespace) -> int:
    print(argcomplete.shellcode(["krepro"], shell=arguments.shell))
    return 0


def complete(parser: argparse.ArgumentParser) -> None:
    """Answer the shell, and exit."""
    for action in _actions(parser):
        if action.dest in _NAMES and not action.choices:
            action.completer = _completer(_NAMES[action.dest], is_or_a_file=action.dest == "what")  # type: ignore[attr-defined]
    argcomplete.autocomplete(parser, always_complete_options=False, exclude=["job"])


def _ops(workspace: Workspace) -> set[str]:
    return {op.name for op in workspace.ops.values()}


def _targets(workspace: Workspace) -> set[str]:
    targets = {folder.target for folder in workspace.folders()}
    return targets | members_of(targets)


def _objects(workspace: Workspace) -> set[str]:
    return {instance.name for op in workspace.ops.values() for instance in op.instances}


def _objects_and_their_targets(workspace: Workspace) -> set[str]:
    instances = (instance for op in workspace.ops.values() for instance in op.instances)
    paths = {f"{target}/{each.name}" for each in instances for target in each.targets}
    return paths | _objects(workspace)


_NAMES: dict[str, Callable[[Workspace], Iterable[str]]] = {
    "op": _ops,
    "ops": _ops,
    "targets": _targets,
    "arch": _targets,
    "producer": lambda _: PRODUCERS,
    "without": lambda workspace: (folder.path for folder in workspace.folders()),
    "name": _objects_and_their_targets,
    "names": _objects,
    "what": _objects_and_their_targets,
}


def _completer(
    names_in: Callable[[Workspace], Iterable[str]], *, is_or_a_file: bool
) -> Callable[..., list[str]]:
    def names(prefix: str, **rest: object) -> list[str]:
        earlier, comma, _ = prefix.rpartition(",")
        found = list(argcomplete.FilesCompleter()(prefix, **rest)) if is_or_a_file else []
        with contextlib.suppress(KreproError, OSError):
            found += [earlier + comma + name for name in sorted(names_in(Workspace.find()))]
        return found

    return names


def _actions(parser: argparse.ArgumentParser) -> Iterator[argparse.Action]:
    for action in parser._actions:
        yield action
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from _actions(command)
