"""Check the packed shards, look at the whole loader's root, and only then write."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common.inputs import parents
from krepro.errors import KreproError
from krepro.install.ownership import Ownership
from krepro.install.plan import ShardPlan, plan_shard
from krepro.model import shard_layout
from krepro.model.finding import Code, Finding, Severity, errors_in
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files, receipts
from krepro.shards.checks.comparison import END_THE_CLASH, as_finding, names_in
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.loader_root import RootCheck
from krepro.stages.check_shards import check_current
from krepro.storage.files import list_files, read_if_present, write_atomically
from krepro.storage.mutex import holding_folder
from krepro.workspace.quarantine import move_to_quarantine
from krepro.workspace.selection import Selection

_READABLE_BY_ALL = 0o644

_Shards = dict[str, dict[str, Path]]  # by architecture: where each of its packed files is


@dataclass
class Installation:
    """What is installed now, or why nothing was changed."""

    findings: list[Finding] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # from the plugin's folder
    written: int = 0
    removed: int = 0
    quarantined: list[str] = field(default_factory=list)


def install_shards(
    workspace: Workspace, selection: Selection, packed: Path, plugins: Path, *, is_staging: bool
) -> Installation:
    """A staged tree has the sidecars too, and no shard of ours but the selected."""
    checked = check_current(workspace, selection, packed, must_be_packed=True)
    installer = _Installer(workspace, packed, plugins, checked.findings)
    if errors_in(checked.findings):
        return installer.result
    shards = {}
    for arch in selection.shards:
        files = receipts.files_of(shard_layout.loader_root(packed) / arch)
        shards[arch] = {
            path: file
            for path, file in files.items()
            if is_staging or not path.endswith(shard_layout.SIDECAR_SUFFIX)
        }
    return installer.install(selection, shards, removes_other_shards=is_staging)


def remove_shards(workspace: Workspace, packed: Path, plugins: Path) -> Installation:
    installer = _Installer(workspace, packed, plugins, [])
    if not (plugins / shard_layout.CONTENT).exists():
        return installer.result
    return installer.install(Selection({}, []), {}, removes_other_shards=True)


class _Installer:
    def __init__(
        self, workspace: Workspace, packed: Path, plugins: Path, findings: list[Finding]
    ) -> None:
        self._workspace = workspace
        self._plugins = plugins
        self._root = plugins / shard_layout.CONTENT / shard_layout.PROVIDER
        self._ownership = Ownership(workspace, packed)
        self.result = Installation(findings)
        is_the_packed_tree = self._root.resolve() == shard_layout.loader_root(packed).resolve()
        if is_the_packed_tree or foreign_files.has_stamp(self._root, shard_layout.STAMP):
            raise KreproError(
                f"{plugins}: holds a tree that `krepro pack` wrote; install into another folder"
            )

    def install(
        self, selection: Selection, shards: _Shards, *, removes_other_shards: bool
    ) -> Installation:
        result = self.result
        with holding_folder(self._plugins):
            plans = []
            staying: set[str] = set()  # our files in the shards that are left alone
            for arch in sorted(shards.keys() | names_in(self._root)):
                shard = self._root / arch
                earlier = self._ownership.earlier_in(shard)
                if arch in shards or (
                    removes_other_shards and (earlier.receipts or earlier.places)
                ):
                    folders, files = selection.shards.get(arch, []), shards.get(arch, {})
                    identity = self._ownership.identity
                    plans.append(
                        plan_shard(self._workspace, folders, files, shard, earlier, identity)
                    )
                else:
                    staying |= earlier.places
            result.findings += _files_in_the_way(self._ownership, plans)
            if shards and not errors_in(result.findings):
                result.findings += _clashes(self._root, plans, shards, staying)
            if not errors_in(result.findings):
                for plan in plans:
                    _apply(self._workspace, self._ownership, plan, result)
        return result


def _files_in_the_way(ownership: Ownership, plans: list[ShardPlan]) -> Iterator[Finding]:
    rename = Advice(
        "give this workspace's archives another name, with `pack.archive` in params.yaml"
    )
    choose = Advice(
        "ship that op by one packer only; if an earlier install left the file, delete it"
    )
    for plan in plans:
        paths = [plan.shard.parents[1] / place for place in dict.fromkeys(plan.in_the_way)]
        receipt = plan.shard / ownership.receipt
        if plan.receipt.files and receipt.exists() and receipt not in plan.earlier.receipts:
            paths.append(receipt)
        for path in paths:
            is_of_the_archive = path == receipt or path.match(f"{shard_layout.PROVIDER}/*/kpack/*")
            message = "is another packer's, and differs from the file that would replace it"
            yield Finding(
                Code.FILE_IN_THE_WAY, str(path), message, rename if is_of_the_archive else choose
            )


def _clashes(
    root: Path, plans: list[ShardPlan], shards: _Shards, staying: set[str]
) -> Iterator[Finding]:
    """One that is there without us bars no install."""
    replaced = {place for plan in plans for place in (*plan.earlier.places, *plan.sources)}
    faults = _faults_of(root, replaced, shards)
    if not faults:
        return
    there_already = _faults_of(root, replaced, {})
    with_other_packers = _faults_of(root, replaced | staying, shards)
    renew = Advice("install every architecture that is there, or first take ours out with --remove")
    for fault in faults:
        severity = Severity.WARNING if fault in there_already else fault.severity
        advice = END_THE_CLASH if fault in with_other_packers else renew
        yield as_finding(replace(fault, severity=severity), str(root / fault.path), advice)


def _faults_of(root: Path, left_out: set[str], shards: _Shards) -> list[Fault]:
    """Those that the root would have without some of its places, and with these shards."""
    check = RootCheck()
    paths = list_files(root)
    check.add_files(
        root, (path for path in paths if f"{shard_layout.PROVIDER}/{path}" not in left_out)
    )
    for arch, files in shards.items():
        for path, file in files.items():
            check.add_file(f"{arch}/{path}", file)
    return list(check.faults())


def _apply(
    workspace: Workspace, ownership: Ownership, plan: ShardPlan, result: Installation
) -> None:
    """Until the end there are two receipts, so a run that is cut short still knows its files."""
    content = plan.shard.parents[1]
    receipt = plan.receipt.to_bytes()
    final = plan.shard / ownership.receipt
    has_changes = bool(plan.sources or plan.removed) or read_if_present(final) != receipt
    if plan.receipt.files and has_changes:
        ownership.remember(receipt)
        _write(plan.shard / ownership.next_receipt, receipt)
    if plan.earlier.is_a_guess:
        going = sorted(plan.earlier.places & {*plan.sources, *plan.removed})
        for place in going:
            move_to_quarantine(workspace.root, content / place, f"{shard_layout.CONTENT}/{place}")
            result.quarantined.append(f"{shard_layout.CONTENT}/{place}")
    for place, source in plan.sources.items():
        _write(content / place, source.read_bytes())
    for place in plan.removed:
        (content / place).unlink(missing_ok=True)

    if plan.receipt.files and has_changes:
        (plan.shard / ownership.next_receipt).replace(final)
    for path in plan.earlier.receipts:
        if path != final or not plan.receipt.files:
            path.unlink(missing_ok=True)
    for folder in sorted({each for place in plan.removed for each in parents(place)}, reverse=True):
        with contextlib.suppress(OSError):
            (content / folder).rmdir()

    result.written += len(plan.sources)
    result.removed += len(plan.removed)
    if plan.receipt.files:
        places = [each.place for each in plan.receipt.files.values()]
        places.append(final.relative_to(content).as_posix())
        result.files += [f"{shard_layout.CONTENT}/{place}" for place in places]


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, content)
    path.chmod(_READABLE_BY_ALL)
