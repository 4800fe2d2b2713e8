"""Install packed shards into a plugin's folder, or remove them from it.

Nothing is written until the packed shards, and the loader root as it would be afterwards, have
passed their checks.
"""

from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import KreproError
from krepro.install.conflicts import PackedShards, find_clashes, find_files_in_the_way
from krepro.install.ownership import Ownership
from krepro.install.plan import ShardPlan, plan_shard
from krepro.model import shard_layout
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.shards.checks.comparison import names_in
from krepro.shards.outputs import is_stamp
from krepro.shards.update import remove_empty_parents
from krepro.stages.check_shards import check_locks_and_shards
from krepro.storage.file_lock import holding_folder
from krepro.storage.files import read_if_present, write_atomically
from krepro.workspace.quarantine import move_to_quarantine
from krepro.workspace.selection import Selection

_READABLE_BY_ALL = 0o644


@dataclass
class InstallResult:
    """The result of `krepro install-shards`. Its fields become the keys of `--json`."""

    findings: list[Finding] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # relative to the plugin's folder
    written: int = 0
    removed: int = 0
    quarantined: list[str] = field(default_factory=list)


def install_shards(
    workspace: Workspace, selection: Selection, packed: Path, plugins: Path, *, is_staging: bool
) -> InstallResult:
    """Check the selected shards under `packed`, and copy them into the plugin's folder.

    With `is_staging`, the sidecars are copied too, and this workspace's other shards are removed.
    """
    findings = check_locks_and_shards(workspace, selection, packed, must_be_packed=True).findings
    installer = _Installer(workspace, packed, plugins, findings)
    if errors_in(findings):
        return installer.result
    shards = {}
    for arch in selection.shards:
        files = receipts.shard_files(shard_layout.loader_root(packed) / arch)
        if not is_staging:
            sidecar = shard_layout.SIDECAR_SUFFIX
            files = {path: file for path, file in files.items() if not path.endswith(sidecar)}
        shards[arch] = files
    return installer.install(selection, shards, removes_other_shards=is_staging)


def remove_shards(workspace: Workspace, packed: Path, plugins: Path) -> InstallResult:
    """Remove the files that this workspace's receipts list from the plugin's folder."""
    installer = _Installer(workspace, packed, plugins, [])
    if not (plugins / shard_layout.CONTENT).exists():
        return installer.result
    return installer.install(Selection({}, []), {}, removes_other_shards=True)


class _Installer:
    """One install into one plugin's folder."""

    def __init__(
        self, workspace: Workspace, packed: Path, plugins: Path, findings: list[Finding]
    ) -> None:
        self._workspace = workspace
        self._plugins = plugins
        self._root = plugins / shard_layout.CONTENT / shard_layout.PROVIDER
        self._ownership = Ownership(workspace, packed)
        self.result = InstallResult(findings)
        is_the_packed_tree = self._root.resolve() == shard_layout.loader_root(packed).resolve()
        if is_the_packed_tree or is_stamp(self._root / shard_layout.STAMP):
            raise KreproError(
                f"{plugins}: holds a tree that `krepro pack` wrote; install into another folder"
            )

    def install(
        self, selection: Selection, shards: PackedShards, *, removes_other_shards: bool
    ) -> InstallResult:
        """Plan every shard, check the plans, and apply them if there is no error."""
        result = self.result
        with holding_folder(self._plugins):
            plans, untouched = self._plan(selection, shards, removes_other_shards)
            receipt_name = self._ownership.receipt_name
            for plan in plans:
                result.findings += find_files_in_the_way(self._workspace, plan, receipt_name)
            if shards and not errors_in(result.findings):
                result.findings += find_clashes(
                    self._workspace.params.provider, self._root, plans, shards, untouched
                )
            if not errors_in(result.findings):
                for plan in plans:
                    self._apply(plan)
        return result

    def _plan(
        self, selection: Selection, shards: PackedShards, removes_other_shards: bool
    ) -> tuple[list[ShardPlan], set[str]]:
        """Return the plans, and the places of this workspace's files in the shards with no plan."""
        plans = []
        untouched: set[str] = set()
        identity = self._ownership.identity
        for arch in sorted(shards.keys() | names_in(self._root)):
            shard = self._root / arch
            earlier = self._ownership.read_receipts(shard)
            if arch in shards or (removes_other_shards and earlier.receipts):
                folders = selection.shards.get(arch, [])
                files = shards.get(arch, {})
                plans.append(plan_shard(self._workspace, folders, files, shard, earlier, identity))
            else:
                untouched |= earlier.own_places
        return plans, untouched

    def _apply(self, plan: ShardPlan) -> None:
        """Write and remove one shard's files, and add them to the result.

        The old and the new receipt both exist until the end, so that the next install knows every
        file if this one is interrupted.
        """
        arch_content = plan.shard.parents[1]
        receipt = plan.receipt.to_bytes()
        receipt_file = plan.shard / self._ownership.receipt_name
        pending_file = plan.shard / self._ownership.pending_receipt_name
        has_changes = bool(plan.write or plan.remove) or read_if_present(receipt_file) != receipt
        needs_new_receipt = has_changes and bool(plan.receipt.files)

        if needs_new_receipt:
            self._ownership.remember(receipt)
            _write_readable(pending_file, receipt)
        if plan.earlier.is_unconfirmed:
            for place in sorted(plan.earlier.own_places & {*plan.write, *plan.remove}):
                name = f"{shard_layout.CONTENT}/{place}"
                move_to_quarantine(self._workspace.root, arch_content / place, name)
                self.result.quarantined.append(name)
        for place, source in plan.write.items():
            _write_readable(arch_content / place, source.read_bytes())
        for place in plan.remove:
            (arch_content / place).unlink(missing_ok=True)

        if needs_new_receipt:
            pending_file.replace(receipt_file)
        for path in plan.earlier.receipts:
            if path != receipt_file or not plan.receipt.files:
                path.unlink(missing_ok=True)
        remove_empty_parents(arch_content, plan.remove)

        self.result.written += len(plan.write)
        self.result.removed += len(plan.remove)
        if plan.receipt.files:
            places = [file.place for file in plan.receipt.files.values()]
            places.append(receipt_file.relative_to(arch_content).as_posix())
            self.result.files += [f"{shard_layout.CONTENT}/{place}" for place in places]


def _write_readable(path: Path, content: bytes) -> None:
    write_atomically(path, content)
    path.chmod(_READABLE_BY_ALL)
