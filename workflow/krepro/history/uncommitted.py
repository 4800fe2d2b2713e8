"""Would a clone have everything that made these folders?"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from krepro.common.inputs import Kind, bare_name, files_of, join
from krepro.history.revisions import History
from krepro.history.temporary_copy import Copy, aside
from krepro.model import params
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.folder import Folder
from krepro.model.lock import Lock, inputs_of
from krepro.model.repairs import Advice, Command, Regenerate, command
from krepro.model.workspace import Workspace
from krepro.storage.checkout import Checkout
from krepro.storage.git import repository_of
from krepro.workspace.changes import changed_inputs


def untracked_inputs(
    workspace: Workspace, locks: Mapping[Folder, Lock], severity: Severity
) -> Iterator[Finding]:
    """`severity` is that of a file which `git add -A` would take. Any other is an error."""
    git = Checkout(workspace.root)
    if git.prefix is None:
        return
    paths = {_as_git_names_it(workspace, path) for path in _present_inputs(workspace, locks)}
    missing = paths - git.tracked(paths)
    ignored = git.ignored(missing)
    for path in sorted(missing):
        place = workspace.root / path
        if not git.holds(path):
            message = "is an input, but lies outside the repository, so a clone will not have it"
            advice = Advice("move it into the repository, or make it a submodule, and regenerate")
            yield Finding(Code.INPUT_UNTRACKED, path, message, advice)
        elif path in ignored:
            message = "is an input, but git ignores it, so a clone will not have it"
            yield Finding(Code.INPUT_IGNORED, path, message, _add(workspace, path, is_ignored=True))
        elif place.is_dir() and not any(place.iterdir()):
            message = "is an input, but git keeps no empty folder, so a clone will not have it"
            keeper = f"{path}/.gitkeep"
            repair = command(
                "touch", keeper, then=replace(_add(workspace, keeper), then=Regenerate())
            )
            yield Finding(Code.INPUT_UNTRACKED, path, message, repair)
        else:
            message = "is an input, but git does not track it yet"
            yield Finding(Code.INPUT_UNTRACKED, path, message, _add(workspace, path), severity)


def untracked_records(workspace: Workspace, folders: Iterable[Folder]) -> Iterator[Finding]:
    """Without them, no clone can pull or trace what was published."""
    git = Checkout(workspace.root)
    if git.prefix is None:
        return
    records = {folder: set(folder.records) for folder in folders}
    tracked = git.tracked(set().union(*records.values()))
    for folder, paths in records.items():
        if missing := sorted(paths - tracked):
            message = "git does not track its records yet, so a clone could not pull or trace it"
            repair = _add(workspace, *missing, is_ignored=bool(git.ignored(missing)))
            yield warning(Code.INPUT_UNTRACKED, folder.path, message, repair)


def differences(history: History, commit: str, locks: Mapping[Folder, Lock]) -> dict[Folder, str]:
    """For each folder that the commit would not make as it is here, a file that differs."""
    inputs = inputs_of(built for lock in locks.values() for built in lock.objects.values())
    if history.read(commit, params.FILE) is None:
        return dict.fromkeys(locks, params.FILE)
    with aside(history, commit, ()) as copy:
        copy.fill(inputs)
        found = {
            folder: next(_differences(history.workspace, copy, folder, lock), None)
            for folder, lock in locks.items()
        }
    return {folder: path for folder, path in found.items() if path}


def _differences(workspace: Workspace, copy: Copy, folder: Folder, lock: Lock) -> Iterator[str]:
    # After an upgrade, `lock` is the commit's own, and the records here are newer.
    is_upgraded = lock is not workspace.lock(folder)
    records = () if is_upgraded else folder.records
    for path in (*_settings_of(workspace, folder, lock), *records):
        if not copy.holds(path) or copy.source_digest(path) != workspace.source_digest(path):
            yield path
    inputs = lock.inputs
    yield from (change.path for change in changed_inputs(copy, inputs, lock))
    yield from (path for path in files_of(inputs) if not copy.holds(path))


def _settings_of(workspace: Workspace, folder: Folder, lock: Lock) -> list[str]:
    """The files that krepro itself reads for a folder."""
    op = workspace.ops[folder.op_path]
    files = [params.FILE, op.file, *op.other_files]
    if lock.recipe.toolchain:
        files.append(lock.recipe.toolchain.requirements)
    return files


def _present_inputs(workspace: Workspace, locks: Mapping[Folder, Lock]) -> Iterable[str]:
    for folder, lock in locks.items():
        yield from _settings_of(workspace, folder, lock)
        for path, kind, value in lock.inputs:
            if kind is Kind.LISTING:
                yield from (join(path, bare_name(name)) for name in value)
            if kind not in (Kind.ABSENT, Kind.IMPORT):
                yield path


def _as_git_names_it(workspace: Workspace, path: str) -> str:
    """Git follows no link on the way to a file."""
    folder, name = os.path.split(os.path.normpath(workspace.root / path))
    return os.path.relpath(os.path.join(os.path.realpath(folder), name), workspace.root)


def _add(workspace: Workspace, *paths: str, is_ignored: bool = False) -> Command:
    """For files of one folder. A submodule's have to be added from inside it."""
    add = ["add", "--force", "--"] if is_ignored else ["add", "--"]
    places = [Path(os.path.normpath(workspace.root / path)) for path in paths]
    top = repository_of(places[0].parent)
    if top is None or top == repository_of(workspace.root):
        return command("git", *add, *paths)
    inside = (place.relative_to(top).as_posix() for place in places)
    return command("git", "-C", os.path.relpath(top, workspace.root), *add, *inside)
