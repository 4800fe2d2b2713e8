"""Would a clone have everything that made these folders?"""

import os
import shlex
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from krepro.common.inputs import Kind, bare_name, files_of, join
from krepro.model import params
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.lock import Lock, merged_inputs
from krepro.model.workspace import Workspace
from krepro.operations.history.copies import Copy, aside
from krepro.operations.history.revisions import History
from krepro.operations.survey.sources import changed_inputs
from krepro.storage.checkout import Checkout
from krepro.storage.git import repository_of


def untracked_inputs(
    workspace: Workspace, records: Mapping[Folder, Lock], severity: Literal["error", "warning"]
) -> Iterator[Finding]:
    """`severity` is that of a file which `git add -A` would take. Any other is an error."""
    git = Checkout(workspace.root)
    if git.prefix is None:
        return
    paths = {_as_git_names_it(workspace, path) for path in _present_inputs(workspace, records)}
    missing = paths - git.tracked(paths)
    ignored = git.ignored(missing)
    for path in sorted(missing):
        place = workspace.root / path
        if not git.holds(path):
            message = "is an input, but lies outside the repository, so a clone will not have it"
            repair = "move it into the repository, or make it a submodule, and regenerate"
            yield Finding("input-untracked", path, message, repair)
        elif path in ignored:
            message = "is an input, but git ignores it, so a clone will not have it"
            yield Finding("input-ignored", path, message, _add(workspace, path, "--force "))
        elif place.is_dir() and not any(place.iterdir()):
            message = "is an input, but git keeps no empty folder, so a clone will not have it"
            keeper = f"{path}/.gitkeep"
            repair = f"touch {shlex.quote(keeper)} && {_add(workspace, keeper)} && snakemake regen"
            yield Finding("input-untracked", path, message, repair)
        else:
            message = "is an input, but git does not track it yet"
            yield Finding("input-untracked", path, message, _add(workspace, path), severity)


def differences(history: History, commit: str, records: Mapping[Folder, Lock]) -> dict[Folder, str]:
    """For each folder that the commit would not make as it is here, a file that differs."""
    inputs = merged_inputs(*(record.objects for record in records.values()))
    if history.read(commit, params.FILE) is None:
        return dict.fromkeys(records, params.FILE)
    with aside(history, commit, ()) as copy:
        copy.fill(inputs)
        found = {
            folder: next(_differences(history.workspace, copy, folder, record), None)
            for folder, record in records.items()
        }
    return {folder: path for folder, path in found.items() if path}


def _differences(workspace: Workspace, copy: Copy, folder: Folder, record: Lock) -> Iterator[str]:
    # After an upgrade, `record` is the commit's own, and the three files here are newer.
    is_upgraded = record is not workspace.record(folder)
    records = () if is_upgraded else (folder.lock, folder.digests, folder.pointer)
    for path in (*_settings_of(workspace, folder, record), *records):
        if not copy.holds(path) or copy.source_digest(path) != workspace.source_digest(path):
            yield path
    inputs = merged_inputs(record.objects)
    yield from (change.path for change in changed_inputs(copy, inputs, record.version))
    yield from (path for path in files_of(inputs) if not copy.holds(path))


def _settings_of(workspace: Workspace, folder: Folder, record: Lock) -> list[str]:
    """The files that krepro itself reads for a folder."""
    op, lock = workspace.ops[folder.op_path], record.recipe.toolchain.get("lock")
    return [params.FILE, op.file, *op.other_files, *([lock] if lock else [])]


def _present_inputs(workspace: Workspace, records: Mapping[Folder, Lock]) -> Iterable[str]:
    for folder, record in records.items():
        yield from _settings_of(workspace, folder, record)
        for path, kind, value in merged_inputs(record.objects):
            if kind is Kind.LISTING:
                yield from (join(path, bare_name(name)) for name in value)
            if kind not in (Kind.ABSENT, Kind.IMPORT):
                yield path


def _as_git_names_it(workspace: Workspace, path: str) -> str:
    """Git follows no link on the way to a file."""
    folder, name = os.path.split(os.path.normpath(workspace.root / path))
    return os.path.relpath(os.path.join(os.path.realpath(folder), name), workspace.root)


def _add(workspace: Workspace, path: str, flags: str = "") -> str:
    """A submodule's file has to be added from inside it."""
    place = Path(os.path.normpath(workspace.root / path))
    top = repository_of(place.parent)
    if top is None or top == repository_of(workspace.root):
        return f"git add {flags}-- {shlex.quote(path)}"
    folder, name = os.path.relpath(top, workspace.root), place.relative_to(top).as_posix()
    return f"git -C {shlex.quote(folder)} add {flags}-- {shlex.quote(name)}"
