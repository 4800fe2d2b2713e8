"""Tell what a stage wrote into its output folder from what someone else put there.

A stage removes only its own files. A stray is displaced from the stage's folder under `build/`, and
left alone in any other, which is the user's. There the stamp lists what was written, with digests.
"""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from krepro.common.digests import sha256
from krepro.common.inputs import parents
from krepro.errors import FormatError, KreproError
from krepro.formats import json_text, sha256sums
from krepro.formats.amdgpu import TARGETS
from krepro.model import shard_layout
from krepro.model.finding import Finding
from krepro.model.params import DEFAULT_ARCHIVE
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS
from krepro.shards.outputs import OWNER, shown
from krepro.storage.files import list_files, read_if_present, write_atomically
from krepro.workspace.quarantine import move_to_quarantine

SHARDS_LEDGER = "build/install.sha256"  # the stamp of that folder must never change
_DESCRIPTOR = re.compile(
    r"(?P<folder>[^/]+/(?P<op>[^/]+))/(?P<target>gfx[^/]+/)?"
    rf"(?P<stem>(?P<producer>{'|'.join(PRODUCERS)})_(?P=op))"
    r"(\.(kmd|udd|ued|uhd|kdp)\.json|_kernel_match\.umd\.json|\.kdp\.provenance\.json\.gz)"
)


def is_under_build(workspace: Workspace, folder: Path, default: str) -> bool:
    """Whether it is the stage's usual folder, and no link below `build/` leads elsewhere."""
    return folder.resolve() == workspace.build.resolve() / default.removeprefix("build/")


def has_stamp(folder: Path, stamp: str) -> bool:
    return (read_if_present(folder / stamp) or b"").startswith(OWNER)


def require_owned(folder: Path, stamp: str) -> None:
    if not has_stamp(folder, stamp) and folder.exists() and any(folder.iterdir()):
        raise KreproError(
            f"{folder.resolve()}: holds files that krepro did not write; give --out an empty folder"
        )


def foreign_files_in(folder: Path, expected: Collection[str] = ()) -> list[str]:
    """Of a descriptor root or of one shard. Files of ops that have gone are known by their names."""
    others = [name for name in list_files(folder) if name not in expected]
    if not others:
        return []
    own = {shard_layout.ArchiveName(DEFAULT_ARCHIVE, DEFAULT_ARCHIVE, folder.name).path}
    for file in list_files(folder):
        found = _DESCRIPTOR.fullmatch(file)
        if not found or found["folder"] != shard_layout.op_folder(found["producer"], found["op"]):
            continue
        own |= {found[0], f"{found['folder']}/NOTICE", f"include/{found['stem']}.h"}
        if found["target"]:
            beside = [shard_layout.MARKER, *_objects_named_by(folder / found[0])]
            own |= {f"{found['folder']}/{found['target']}{name}" for name in beside}
    return [name for name in others if name not in own]


def is_the_usual_root(workspace: Workspace, root: Path) -> bool:
    """Of shards."""
    return is_under_build(workspace, root, f"{shard_layout.INSTALL}/{shard_layout.LOADER_ROOT}")


def ledger_of_shards(workspace: Workspace, root: Path) -> "Ledger":
    """What `krepro pack` last wrote there."""
    is_usual = is_the_usual_root(workspace, root)
    return Ledger(root, workspace.root / SHARDS_LEDGER if is_usual else root / shard_layout.STAMP)


class Ledger:
    """The files that a stage wrote into a folder, as `file` lists them. The first release listed none."""

    def __init__(self, root: Path, file: Path) -> None:
        self._root = root
        self._before = sha256sums.read_merged(read_if_present(file) or b"")
        self._now: dict[str, str] = {}

    def strays_in(self, folder: Path, expected: Collection[str] = ()) -> list[str]:
        """Of the root, or of a shard in it. A file that someone has edited is theirs."""
        is_a_shard = folder != self._root
        if not self._before and (not is_a_shard or folder.name in TARGETS):
            return foreign_files_in(folder, expected)
        return self.unlisted(folder, list_files(folder))

    @property
    def is_empty(self) -> bool:
        return not self._before

    def listed(self, folder: Path) -> set[str]:
        prefix = self._prefix(folder)
        return {name.removeprefix(prefix) for name in self._before if name.startswith(prefix)}

    def is_as_written(self, folder: Path) -> bool:
        files = list_files(folder).keys()
        return bool(files) and files == self.listed(folder) and not self.unlisted(folder, files)

    def unlisted(self, folder: Path, names: Iterable[str]) -> list[str]:
        prefix = self._prefix(folder)
        return [
            name
            for name in names
            if _digest(folder / name) not in self._before.get(prefix + name, ())
        ]

    def note(self, folder: Path, digests: Mapping[str, str]) -> None:
        prefix = self._prefix(folder)
        self._now |= {prefix + name: digest for name, digest in digests.items()}

    def _prefix(self, folder: Path) -> str:
        return "" if folder == self._root else f"{folder.name}/"

    def make_room(
        self, workspace: Workspace, folder: Path, digests: Mapping[str, str]
    ) -> tuple[list[str], list[str]]:
        """For files that are about to be written. Gives the strays that stay, and those displaced."""
        self.note(folder, digests)
        others = self.strays_in(folder, digests)
        staying = [name for name in others if name not in digests]
        require_room(folder, staying, digests)
        in_the_way = [n for n in others if n in digests and _digest(folder / n) != digests[n]]
        return staying, quarantine_all(workspace, folder, in_the_way)

    def to_bytes(self) -> bytes:
        return sha256sums.write(self._now)


def quarantine_all(workspace: Workspace, folder: Path, names: Iterable[str]) -> list[str]:
    paths = [shown(workspace, folder / name) for name in names]
    for path in paths:
        move_to_quarantine(workspace.root, workspace.root / path, path)
    return paths


def update_beside(
    folder: Path,
    strays: Collection[str],
    names: Collection[str],
    files: Iterable[tuple[str, bytes]],
) -> bool:
    """Make a folder hold `files`, which have these names, one by one. Returns whether any changed."""
    gone = list_files(folder).keys() - {*strays, *names}
    for name in gone:
        (folder / name).unlink()
        for parent in parents(name):
            with contextlib.suppress(OSError):
                (folder / parent).rmdir()
    has_changed = bool(gone)
    for name, content in files:
        if (folder / name).is_symlink() or read_if_present(folder / name) != content:
            write_atomically(folder / name, content)
            has_changed = True
    return has_changed


def require_room(folder: Path, strays: Collection[str], names: Iterable[str]) -> None:
    """A stray in the place of a folder may be a link, and a write must not go through it."""
    folders = {parent for name in names for parent in parents(name)}
    if in_the_way := folders.intersection(strays):
        raise KreproError(
            f"{folder / min(in_the_way)}: is where krepro writes a folder; move it away"
        )


def with_removals(
    workspace: Workspace, findings: Iterable[Finding], strays: Iterable[Path]
) -> Iterator[Finding]:
    """Running the stage again does not take a stray out of a user's folder."""
    paths = {shown(workspace, path) for path in strays}
    for finding in findings:
        if finding.path in paths:
            yield replace(finding, repair=command("rm", "-r", "--", finding.path))
        else:
            yield finding


def _digest(path: Path) -> str | None:
    content = None if path.is_symlink() else read_if_present(path)
    return None if content is None else sha256(content)


def _objects_named_by(pack: Path) -> list[str]:
    try:
        kernels = json_text.read_object(read_if_present(pack) or b"")["kernelDescriptors"]
        return [each["kernel_source"].get("file", f"{each['name']}.hsaco") for each in kernels]
    except (FormatError, LookupError, TypeError, AttributeError):
        return []
