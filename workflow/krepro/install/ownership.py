"""Tell which files of an installed shard are this workspace's, and so may be replaced."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import KreproError
from krepro.formats.descriptor_rules import kind_of
from krepro.model import op, shard_layout
from krepro.model.shipping import Derived
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files, receipts
from krepro.storage.files import list_files, read_if_present, write_atomically
from krepro.storage.git import Git

_RECEIPTS_KEPT = 10_000


@dataclass
class Earlier:
    """What earlier installs have left in one shard. Places are from `arch_content`."""

    receipts: list[Path] = field(default_factory=list)  # this workspace's
    places: set[str] = field(default_factory=set)  # of its files that still have their bytes
    of_others: set[str] = field(default_factory=set)  # that another workspace's receipt lists
    is_a_guess: bool = False  # that they are ours, so they are displaced and not deleted


class Ownership:
    """A receipt is ours if this build wrote it, or if its name, workspace and ops all fit."""

    def __init__(self, workspace: Workspace, packed: Path) -> None:
        self._workspace = workspace
        self._memory = packed.with_name(f".{packed.name}.receipts")
        self._written = (read_if_present(self._memory) or b"").decode(errors="replace").split()
        self.identity = _identity_of(workspace)
        archive = workspace.params.archive
        self.receipt = receipts.receipt_file_name(archive)
        self.next_receipt = receipts.receipt_file_name(
            f"{archive}+next"
        )  # while its files are written

    def earlier_in(self, shard: Path) -> Earlier:
        earlier = Earlier()
        paths = receipts.paths_in(shard)
        for path in paths:
            receipt = receipts.read(path)
            if not self._is_ours(path, receipt):
                earlier.of_others.update(each.place for each in receipt.files.values())
                continue
            earlier.receipts.append(path)
            if not (self._has_written(path) or (self.identity and receipt.workspace)):
                earlier.is_a_guess = True
            for each in receipt.files.values():
                content = read_if_present(shard.parents[1] / each.place)
                if not each.is_shared and content is not None and sha256(content) == each.sha256:
                    earlier.places.add(each.place)
        if not paths and self._is_of_the_first_release(shard):
            start = f"{shard_layout.PROVIDER}/{shard.name}/"
            return Earlier(places=set(list_files(shard, start)), is_a_guess=True)
        return earlier

    def remember(self, receipt: bytes) -> None:
        if sha256(receipt) not in self._written:
            self._written = [*self._written, sha256(receipt)][-_RECEIPTS_KEPT:]
            with contextlib.suppress(OSError):  # whoever installs may not own the build
                write_atomically(self._memory, "\n".join(self._written).encode())

    def _has_written(self, path: Path) -> bool:
        return sha256(read_if_present(path) or b"") in self._written

    def _is_ours(self, path: Path, receipt: receipts.Receipt) -> bool:
        if self._has_written(path):
            return True
        if self.identity and receipt.workspace not in (None, self.identity):
            return False
        has_our_name = path.name in (self.receipt, self.next_receipt)
        return has_our_name and all(map(self._has_had, receipt.ops))

    def _has_had(self, op_path: str) -> bool:
        if op_path in self._workspace.ops:
            return True
        try:
            return bool(Git(self._workspace.root).commits_touching([f"{op_path}/{op.FILE}"]))
        except KreproError:
            return False

    def _is_of_the_first_release(self, shard: Path) -> bool:
        """That wrote no receipt. Its shard holds packs of this workspace's ops, and nothing else."""
        if self._workspace.params.descriptors_version > 1 or foreign_files.foreign_files_in(shard):
            return False
        forms = (each.form for each in self._workspace.ops.values())
        folders = tuple(f"{form.folder}/" for form in forms if isinstance(form, Derived))
        descriptors = [path for path in list_files(shard) if kind_of(path)]
        return bool(descriptors) and all(path.startswith(folders) for path in descriptors)


def _identity_of(workspace: Workspace) -> str | None:
    git = Git(workspace.root)
    try:
        first = git.first_commit()
    except KreproError:  # those who only pack need no git
        return None
    return f"{first}:{git.prefix}" if first else None
