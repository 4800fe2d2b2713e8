"""The second stage. Write the descriptors in the authored form, which upstream's packer takes."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common.digests import sha256
from krepro.descriptors.base import Stored
from krepro.descriptors.c_headers.header import header
from krepro.descriptors.collisions import Claims
from krepro.descriptors.describe import describe
from krepro.errors import KreproError, NewerFormatError
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.repairs import command, regenerate
from krepro.model.shard_layout import DESCRIPTORS
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files
from krepro.shards.outputs import OWNER, shown, verified_bytes
from krepro.stages.gate import survey_selected
from krepro.storage.files import (
    list_files,
    read_if_present,
    remove,
    swap_in,
    write_atomically,
    write_tree,
)
from krepro.storage.mutex import holding_folder
from krepro.workspace.selection import Selection, select

_LEDGER = "build/descriptors.sha256"  # the stamp of that folder must never change
_STAMP = ".krepro"  # upstream's packer skips dot files


@dataclass
class Descriptors:
    """How the stage went."""

    findings: list[Finding]
    has_changed: bool = False
    quarantined: list[str] = field(default_factory=list)


def descriptors(
    workspace: Workspace, selection: Selection, out: Path, *, only_check: bool
) -> Descriptors:
    """Nothing is written unless the objects are sound and current."""
    result = Descriptors(survey_selected(workspace, selection))
    if errors_in(result.findings):
        return result
    if only_check:
        result.findings += check_descriptors(workspace, selection, out)
    else:
        _write(workspace, selection, out, result)
    return result


def _write(workspace: Workspace, selection: Selection, out: Path, result: Descriptors) -> None:
    is_ours = foreign_files.is_under_build(workspace, out, DESCRIPTORS)
    if not is_ours:
        foreign_files.require_owned(out, _STAMP)
    folders = selection.folders
    with holding_folder(out.parent):
        if next(_differences(workspace, folders, out, selection.flags), None) is None:
            return
        digests = {name: _digest(item) for name, item in _files(workspace, folders)}
        files = ((name, _content(workspace, item)) for name, item in _files(workspace, folders))
        if not is_ours:
            _update_beside_strays(workspace, out, digests, files, result)
            return
        ledger = foreign_files.Ledger(out, workspace.root / _LEDGER)
        others = ledger.unlisted(out, foreign_files.foreign_files_in(out, digests))
        result.quarantined = foreign_files.quarantine_all(workspace, out, others)
        aside = out.with_name(f".{out.name}.partial")
        remove(aside)
        try:
            for name, content in files:
                write_tree(aside, {name: content})
            swap_in(aside, out)
        finally:
            remove(aside)
        ledger.note(out, digests)
        write_atomically(workspace.root / _LEDGER, ledger.to_bytes())
        result.has_changed = True


def _digest(item: bytes | Stored) -> str:
    return sha256(item) if isinstance(item, bytes) else item.built.sha256


def _content(workspace: Workspace, item: bytes | Stored) -> bytes:
    return item if isinstance(item, bytes) else verified_bytes(workspace, item)


def _update_beside_strays(
    workspace: Workspace,
    out: Path,
    digests: dict[str, str],
    files: Iterator[tuple[str, bytes]],
    result: Descriptors,
) -> None:
    ledger = foreign_files.Ledger(out, out / _STAMP)
    del digests[_STAMP]
    others, result.quarantined = ledger.make_room(workspace, out, digests)
    if not foreign_files.has_stamp(out, _STAMP):
        write_atomically(out / _STAMP, OWNER)
    rest = (each for each in files if each[0] != _STAMP)
    result.has_changed = foreign_files.update_beside(out, [*others, _STAMP], digests, rest)
    write_atomically(out / _STAMP, OWNER + ledger.to_bytes())


def check_descriptors(workspace: Workspace, selection: Selection, out: Path) -> list[Finding]:
    findings = _with_unselected(workspace, selection, out)
    if not findings or foreign_files.is_under_build(workspace, out, DESCRIPTORS):
        return findings
    names = {name for name, _ in _files(workspace, selection.folders)}
    others = set(foreign_files.Ledger(out, out / _STAMP).strays_in(out, names)) - names
    # Upstream's packer skips dot files, so a folder may well be a checkout of its own.
    skipped = {shown(workspace, out / name) for name in others if "/." in f"/{name}"}
    findings = [finding for finding in findings if finding.path not in skipped]
    return list(foreign_files.with_removals(workspace, findings, (out / name for name in others)))


def _with_unselected(workspace: Workspace, selection: Selection, out: Path) -> list[Finding]:
    """An unselected folder's files are compared with its lock too, and no repair may remove them."""
    findings = list(_differences(workspace, selection.folders, out, selection.flags))
    extra = {each.path for each in findings if each.code is Code.DESCRIPTOR_EXTRA}
    if not (extra and selection.flags):
        return findings
    written, uncertain = [], []
    for folder in sorted(set(select(workspace).folders) - set(selection.folders)):
        if (names := _names_of(workspace, folder)) is None:
            uncertain.append(folder)
        elif extra & {f"{shown(workspace, out)}/{name}" for name in names}:
            written.append(folder)
    if written:
        findings = list(_differences(workspace, sorted([*selection.folders, *written]), out, []))
    if not uncertain:
        return findings
    message = f"cannot be compared: it may be of {uncertain[0].path}, which has no sound lock"
    return [
        replace(each, message=message, repair=regenerate(uncertain[0]))
        if each.code is Code.DESCRIPTOR_EXTRA
        else each
        for each in findings
    ]


def _names_of(workspace: Workspace, folder: Folder) -> list[str] | None:
    """None if they are not known. A folder that was never built has none."""
    if not any((workspace.root / path).exists() for path in folder.records):
        return []
    try:
        if workspace.lock(folder):
            return [name for name, _ in _files(workspace, [folder])]
    except NewerFormatError:
        raise
    except KreproError:
        pass
    return None


def _differences(
    workspace: Workspace, folders: list[Folder], out: Path, flags: list[str]
) -> Iterator[Finding]:
    where = shown(workspace, out)
    to_there = [] if where == DESCRIPTORS else ["--out", where]
    repair = command("krepro", "descriptors", *flags, *to_there)
    present = list_files(out)
    if not present:
        yield Finding(Code.DESCRIPTOR_MISSING, where, "has not been written", repair)
        return
    for name, expected in _files(workspace, folders):
        entry = present.pop(name, None)
        if entry is None:
            yield Finding(Code.DESCRIPTOR_MISSING, f"{where}/{name}", "is missing", repair)
            continue
        found = read_if_present(entry.path) or b""
        if name == _STAMP:
            found = found[: len(OWNER)]  # in a user's folder, it goes on to list the files
        if entry.is_symlink() or sha256(found) != _digest(expected):
            message = "differs from what the objects and their specs give"
            yield Finding(Code.DESCRIPTOR_CHANGED, f"{where}/{name}", message, repair)
    for name in present:
        yield Finding(
            Code.DESCRIPTOR_EXTRA, f"{where}/{name}", "belongs to no selected object", repair
        )


def _files(workspace: Workspace, folders: list[Folder]) -> Iterator[tuple[str, bytes | Stored]]:
    """One at a time, so that a large catalog is never all in memory."""
    yield _STAMP, OWNER
    claims = Claims()
    for description, targets in describe(workspace, folders).items():
        own_header = (f"include/{description.stem}.h", header(description))
        for name, item in itertools.chain([own_header], description.authored_files(targets)):
            if claims.is_new(description.op, name, _digest(item)):
                yield name, item
