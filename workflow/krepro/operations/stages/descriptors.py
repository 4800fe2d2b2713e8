"""Write the authored descriptor root: the form that upstream's own packer takes as input."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.common.digests import sha256
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection
from krepro.operations.shards import strays
from krepro.operations.shards.describe import describe
from krepro.operations.shards.header import header
from krepro.operations.shards.layout import DESCRIPTORS
from krepro.operations.shards.outputs import OWNER, shown, verified_bytes
from krepro.storage.files import (
    list_files,
    read_if_present,
    remove,
    swap_in,
    write_atomically,
    write_tree,
)
from krepro.storage.mutex import locked_folder

_STAMP = ".krepro"  # upstream's packer skips dot files

_Object = tuple[Folder, BuiltObject]


@dataclass
class Written:
    has_changed: bool
    displaced: list[str]


def write_descriptors(workspace: Workspace, selection: Selection, out: Path) -> Written:
    is_ours = strays.is_under_build(workspace, out, DESCRIPTORS)
    if not is_ours:
        strays.require_owned(out, _STAMP)
    with locked_folder(out.parent):
        if next(_differences(workspace, selection, out), None) is None:
            return Written(False, [])
        digests = {
            name: sha256(item) if isinstance(item, bytes) else item[1].sha256
            for name, item in _files(workspace, selection)
        }
        files = (
            (name, item if isinstance(item, bytes) else verified_bytes(workspace, *item))
            for name, item in _files(workspace, selection)
        )
        if not is_ours:
            return _update_beside_strays(workspace, out, digests, files)
        displaced = strays.displace_all(workspace, out, strays.strays_in(out, digests))
        aside = out.with_name(f".{out.name}.partial")
        remove(aside)
        try:
            for name, content in files:
                write_tree(aside, {name: content})
            swap_in(aside, out)
        finally:
            remove(aside)
    return Written(True, displaced)


def _update_beside_strays(
    workspace: Workspace, out: Path, digests: dict[str, str], files: Iterator[tuple[str, bytes]]
) -> Written:
    ledger = strays.Ledger(out, _STAMP)
    del digests[_STAMP]
    others, displaced = ledger.make_room(workspace, out, digests)
    if not strays.has_stamp(out, _STAMP):
        write_atomically(out / _STAMP, OWNER)
    rest = (each for each in files if each[0] != _STAMP)
    has_changed = strays.update_beside(out, [*others, _STAMP], digests, rest)
    write_atomically(out / _STAMP, OWNER + ledger.to_bytes())
    return Written(has_changed, displaced)


def check_descriptors(workspace: Workspace, selection: Selection, out: Path) -> list[Finding]:
    findings = list(_differences(workspace, selection, out))
    if not findings or strays.is_under_build(workspace, out, DESCRIPTORS):
        return findings
    names = {name for name, _ in _files(workspace, selection)}
    others = set(strays.Ledger(out, _STAMP).strays_in(out, names)) - names
    # Upstream's packer skips dot files, so a folder may well be a checkout of its own.
    skipped = {shown(workspace, out / name) for name in others if "/." in f"/{name}"}
    findings = [finding for finding in findings if finding.path not in skipped]
    return list(strays.with_removals(workspace, findings, (out / name for name in others)))


def _differences(workspace: Workspace, selection: Selection, out: Path) -> Iterator[Finding]:
    where = shown(workspace, out)
    repair = "krepro descriptors" + selection.flags
    repair += "" if where == DESCRIPTORS else f" --out {shlex.quote(where)}"
    present = list_files(out)
    if not present:
        yield Finding("descriptor-missing", where, "has not been written", repair)
        return
    for name, expected in _files(workspace, selection):
        entry = present.pop(name, None)
        if entry is None:
            yield Finding("descriptor-missing", f"{where}/{name}", "is missing", repair)
            continue
        found = read_if_present(entry.path) or b""
        if name == _STAMP:
            found = found[: len(OWNER)]  # in a user's folder, it goes on to list the files
        is_same = (
            found == expected
            if isinstance(expected, bytes)
            else sha256(found) == expected[1].sha256
        )
        if entry.is_symlink() or not is_same:
            message = "differs from what the objects and their specs give"
            yield Finding("descriptor-changed", f"{where}/{name}", message, repair)
    for name in present:
        yield Finding(
            "descriptor-extra", f"{where}/{name}", "belongs to no selected object", repair
        )


def _files(workspace: Workspace, selection: Selection) -> Iterator[tuple[str, bytes | _Object]]:
    """One at a time, so that a large catalog is never all in memory."""
    descriptions = describe(workspace, selection.folders)
    yield _STAMP, OWNER
    for description in descriptions.values():
        yield from description.shared_files.items()
        yield f"include/{description.stem}.h", header(description)
    for folder in selection.folders:
        description = descriptions[folder.op_path]
        yield description.pack_path(folder.target), description.authored_pack(folder.target)
        for built in description.objects(folder.target):
            yield f"{description.folder}/{folder.target}/{built.file}", (folder, built)
