"""Would a clone have everything that made these folders?"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from krepro.common.inputs import Kind, bare_name, files_of, join
from krepro.model import params
from krepro.model.finding import Code, Finding, Severity
from krepro.model.folder import Folder
from krepro.model.lock import Lock, inputs_of
from krepro.model.repairs import Advice, Command, Regenerate, command
from krepro.model.workspace import Workspace
from krepro.operations.history.copies import Copy, aside
from krepro.operations.history.revisions import History
from krepro.operations.survey.changes import changed_inputs
from krepro.storage.checkout import Checkout
from krepro.storage.git import repository_of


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
            yield Finding(Code.INPUT_IGNORED, path, message, _add(workspace, path, "--force"))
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
    yield from (change.path for change in changed_inputs(copy, inputs, lock.version))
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


def _add(workspace: Workspace, path: str, *flags: str) -> Command:
    """A submodule's file has to be added from inside it."""
    place = Path(os.path.normpath(workspace.root / path))
    top = repository_of(place.parent)
    if top is None or top == repository_of(workspace.root):
        return command("git", "add", *flags, "--", path)
    submodule = os.path.relpath(top, workspace.root)
    return command("git", "-C", submodule, "add", *flags, "--", place.relative_to(top).as_posix())
