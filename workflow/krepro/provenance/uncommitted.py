"""Check that a fresh clone would have every file that a folder was built from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from krepro.common.inputs import Kind, bare_name, files_of, join
from krepro.model import params
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock, inputs_of
from krepro.model.repairs import Advice, Command, Regenerate, command
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.provenance.temporary_copy import Copy, temporary_copy
from krepro.storage.checkout import Checkout
from krepro.storage.git import find_repository_root
from krepro.workspace.changes import changed_inputs


def untracked_inputs(
    workspace: Workspace, locks: Mapping[Folder, Lock], severity: Severity
) -> Iterator[Finding]:
    """Yield a finding for each input of the folders that git does not track.

    `severity` applies to the files that `git add -A` would add. Every other finding is an error.
    """
    git = Checkout(workspace.root)
    if git.prefix is None:
        return
    paths = {_path_for_git(workspace, path) for path in _required_paths(workspace, locks)}
    untracked = paths - git.tracked(paths)
    ignored = git.ignored(untracked)
    for path in sorted(untracked):
        absolute_path = workspace.root / path
        if not git.holds(path):
            message = "is an input, but lies outside the repository, so a clone will not have it"
            advice = Advice("move it into the repository, or make it a submodule, and regenerate")
            yield Finding(Code.INPUT_UNTRACKED, path, message, advice)
        elif path in ignored:
            message = "is an input, but git ignores it, so a clone will not have it"
            repair = _git_add_command(workspace, path, is_ignored=True)
            yield Finding(Code.INPUT_IGNORED, path, message, repair)
        elif absolute_path.is_dir() and not any(absolute_path.iterdir()):
            message = "is an input, but git keeps no empty folder, so a clone will not have it"
            gitkeep = f"{path}/.gitkeep"
            add_and_regenerate = replace(_git_add_command(workspace, gitkeep), then=Regenerate())
            repair = command("touch", gitkeep, then=add_and_regenerate)
            yield Finding(Code.INPUT_UNTRACKED, path, message, repair)
        else:
            message = "is an input, but git does not track it yet"
            repair = _git_add_command(workspace, path)
            yield Finding(Code.INPUT_UNTRACKED, path, message, repair, severity)


def untracked_records(workspace: Workspace, folders: Iterable[Folder]) -> Iterator[Finding]:
    """Yield a warning for each folder whose lock, digests or pointer git does not track."""
    git = Checkout(workspace.root)
    if git.prefix is None:
        return
    records = {folder: set(folder.records) for folder in folders}
    tracked = git.tracked(set().union(*records.values()))
    for folder, paths in records.items():
        if untracked := sorted(paths - tracked):
            message = "git does not track its records yet, so a clone could not pull or trace it"
            is_ignored = bool(git.ignored(untracked))
            repair = _git_add_command(workspace, *untracked, is_ignored=is_ignored)
            yield warning(Code.INPUT_UNTRACKED, folder.path, message, repair)


def differences_from_commit(
    history: History, commit: str, locks: Mapping[Folder, Lock]
) -> dict[Folder, str]:
    """Return the folders that a commit would not build as recorded, each with a file that differs."""
    if history.read(commit, params.FILE) is None:
        return dict.fromkeys(locks, params.FILE)
    objects: list[BuiltObject] = []
    for lock in locks.values():
        objects += lock.objects.values()

    differences = {}
    with temporary_copy(history, commit, ()) as copy:
        copy.fill(inputs_of(objects))
        for folder, lock in locks.items():
            if path := _find_differing_file(history.workspace, copy, folder, lock):
                differences[folder] = path
    return differences


def _find_differing_file(
    workspace: Workspace, copy: Copy, folder: Folder, lock: Lock
) -> str | None:
    """Return a settings file, record or input of a folder that differs in the copy, or None."""
    paths = _settings_files(workspace, folder, lock)
    # After a format upgrade, `lock` is the commit's own. The records in the working tree are then
    # newer than the commit's, so they are expected to differ.
    if lock is workspace.lock(folder):
        paths += folder.records
    for path in paths:
        if not copy.contains(path) or copy.source_digest(path) != workspace.source_digest(path):
            return path

    inputs = lock.inputs
    if changes := changed_inputs(copy, inputs, lock):
        return changes[0].path
    for path in files_of(inputs):
        if not copy.contains(path):
            return path
    return None


def _settings_files(workspace: Workspace, folder: Folder, lock: Lock) -> list[str]:
    """Return the files that krepro itself, and not a compile, reads to build a folder."""
    op = workspace.ops[folder.op_path]
    files = [params.FILE, op.file, *op.other_files]
    if lock.recipe.toolchain:
        files.append(lock.recipe.toolchain.requirements)
    return files


def _required_paths(workspace: Workspace, locks: Mapping[Folder, Lock]) -> Iterator[str]:
    """Yield every path that must exist for the folders to be built as they were."""
    for folder, lock in locks.items():
        yield from _settings_files(workspace, folder, lock)
        for path, kind, value in lock.inputs:
            if kind is Kind.LISTING:
                for name in value:
                    yield join(path, bare_name(name))
            if kind not in (Kind.ABSENT, Kind.IMPORT):
                yield path


def _path_for_git(workspace: Workspace, path: str) -> str:
    """Return a path with the links among its parent folders resolved, since git follows none."""
    folder, name = os.path.split(os.path.normpath(workspace.root / path))
    return os.path.relpath(os.path.join(os.path.realpath(folder), name), workspace.root)


def _git_add_command(workspace: Workspace, *paths: str, is_ignored: bool = False) -> Command:
    """Return the `git add` command for files that share a folder.

    The files of a submodule have to be added from inside that submodule.
    """
    add = ["add", "--force", "--"] if is_ignored else ["add", "--"]
    absolute_paths = [Path(os.path.normpath(workspace.root / path)) for path in paths]
    repository = find_repository_root(absolute_paths[0].parent)
    if repository is None or repository == find_repository_root(workspace.root):
        return command("git", *add, *paths)
    submodule = os.path.relpath(repository, workspace.root)
    inner_paths = [path.relative_to(repository).as_posix() for path in absolute_paths]
    return command("git", "-C", submodule, *add, *inner_paths)
