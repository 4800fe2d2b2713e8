"""Find out from the receipts which files of an installed shard belong to this workspace."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import KreproError
from krepro.model import op
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.storage.files import read_if_present, write_atomically
from krepro.storage.git import Git

_RECEIPTS_REMEMBERED = 10_000


@dataclass
class EarlierInstalls:
    """What the receipts in one shard say. Places are relative to `arch_content`."""

    has_any_receipt: bool = False
    receipts: list[Path] = field(default_factory=list)  # this workspace's receipts
    own_places: set[str] = field(default_factory=set)  # files that they list, if still unchanged
    other_places: set[str] = field(default_factory=set)  # files that other workspaces installed
    # True if git cannot confirm that the receipts are this workspace's. Their files then move to
    # the quarantine instead of being deleted.
    is_unconfirmed: bool = False


class Ownership:
    """Decides which receipts are this workspace's.

    A receipt is this workspace's if it was written from this packed tree, or if its file name, its
    workspace and its ops all fit.
    """

    def __init__(self, workspace: Workspace, packed: Path) -> None:
        self._workspace = workspace
        # This file lists the digests of the receipts that were written from the packed tree.
        self._history_file = packed.with_name(f".{packed.name}.receipts")
        history = read_if_present(self._history_file) or b""
        self._written = history.decode(errors="replace").split()
        self.identity = _identify_workspace(workspace)
        archive = workspace.params.archive
        self.receipt_name = receipts.receipt_file_name(archive)
        # A new receipt has this name while its files are being written.
        self.pending_receipt_name = receipts.receipt_file_name(f"{archive}+next")

    def read_receipts(self, shard: Path) -> EarlierInstalls:
        """Return what earlier installs have left in a shard, according to their receipts."""
        earlier = EarlierInstalls()
        for path in receipts.find_receipts(shard):
            earlier.has_any_receipt = True
            receipt = receipts.read(path)
            if not self._is_own_receipt(path, receipt):
                earlier.other_places.update(file.place for file in receipt.files.values())
                continue
            earlier.receipts.append(path)
            if not (self._was_written_here(path) or (self.identity and receipt.workspace)):
                earlier.is_unconfirmed = True
            for file in receipt.files.values():
                content = read_if_present(shard.parents[1] / file.place)
                if not file.is_shared and content is not None and sha256(content) == file.sha256:
                    earlier.own_places.add(file.place)
        return earlier

    def remember(self, receipt: bytes) -> None:
        """Record beside the packed tree that this receipt was written from it."""
        if sha256(receipt) not in self._written:
            self._written = [*self._written, sha256(receipt)][-_RECEIPTS_REMEMBERED:]
            # The user who installs may not be allowed to write to the build folder.
            with contextlib.suppress(OSError):
                write_atomically(self._history_file, "\n".join(self._written).encode())

    def _was_written_here(self, path: Path) -> bool:
        return sha256(read_if_present(path) or b"") in self._written

    def _is_own_receipt(self, path: Path, receipt: receipts.Receipt) -> bool:
        if self._was_written_here(path):
            return True
        if self.identity and receipt.workspace not in (None, self.identity):
            return False
        has_own_name = path.name in (self.receipt_name, self.pending_receipt_name)
        return has_own_name and all(map(self._ever_had_op, receipt.ops))

    def _ever_had_op(self, op_path: str) -> bool:
        if op_path in self._workspace.ops:
            return True
        try:
            return bool(Git(self._workspace.root).commits_touching([f"{op_path}/{op.FILE}"]))
        except KreproError:
            return False


def _identify_workspace(workspace: Workspace) -> str | None:
    """Return the repository's first commit with the workspace's path, or None if git cannot tell."""
    git = Git(workspace.root)
    try:
        first_commit = git.first_commit()
    except KreproError:  # packing and installing must work without git
        return None
    return f"{first_commit}:{git.prefix}" if first_commit else None
