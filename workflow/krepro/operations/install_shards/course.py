"""Check the packed shards, look at the whole loader's root, and only then write."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common.inputs import parents
from krepro.errors import KreproError
from krepro.model.finding import Code, Finding, Severity, errors_in
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.operations import layout
from krepro.operations.displace import displace
from krepro.operations.install_shards.ownership import Ownership
from krepro.operations.install_shards.plan import ShardPlan, plan_shard
from krepro.operations.selection import Selection
from krepro.operations.shards import receipts, strays
from krepro.operations.shards.comparison import END_THE_CLASH, as_finding, names_in
from krepro.operations.shards.root import RootCheck
from krepro.operations.stages.check_shards import check_current
from krepro.storage.files import list_files, read_if_present, write_atomically
from krepro.storage.mutex import holding_folder

_READABLE_BY_ALL = 0o644


@dataclass
class Installation:
    """What is installed now, or why nothing was changed."""

    findings: list[Finding] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # from the plugin's folder
    written: int = 0
    removed: int = 0
    displaced: list[str] = field(default_factory=list)


def install_shards(
    workspace: Workspace, selection: Selection, packed: Path, plugins: Path, *, is_staging: bool
) -> Installation:
    """A staged tree has the sidecars too, and no shard of ours but the selected."""
    result = Installation(check_current(workspace, selection, packed).findings)
    if errors_in(result.findings):
        return result
    shards = {}
    for arch in selection.shards:
        files = receipts.files_of(layout.loader_root(packed) / arch)
        shards[arch] = {
            path: file
            for path, file in files.items()
            if is_staging or not path.endswith(layout.SIDECAR_SUFFIX)
        }
    _bring_about(workspace, selection, packed, plugins, shards, result, removes_others=is_staging)
    return result


def remove_shards(workspace: Workspace, packed: Path, plugins: Path) -> Installation:
    result = Installation()
    if (plugins / layout.CONTENT).exists():
        _bring_about(workspace, Selection({}, []), packed, plugins, {}, result, removes_others=True)
    return result


def _bring_about(
    workspace: Workspace,
    selection: Selection,
    packed: Path,
    plugins: Path,
    shards: dict[str, dict[str, Path]],
    result: Installation,
    *,
    removes_others: bool,
) -> None:
    root = plugins / layout.CONTENT / layout.PROVIDER
    if root.resolve() == layout.loader_root(packed).resolve() or strays.has_stamp(
        root, layout.STAMP
    ):
        raise KreproError(
            f"{plugins}: holds a tree that `krepro pack` wrote; install into another folder"
        )
    ownership = Ownership(workspace, packed)
    with holding_folder(plugins):
        plans = []
        for arch in sorted(shards.keys() | (names_in(root) if removes_others else set())):
            earlier = ownership.earlier_in(root / arch)
            if arch in shards or earlier.receipts:
                plans.append(
                    plan_shard(
                        workspace,
                        selection.shards.get(arch, []),
                        shards.get(arch, {}),
                        root / arch,
                        earlier,
                    )
                )
        result.findings += _files_in_the_way(ownership, plans)
        if shards and not errors_in(result.findings):
            result.findings += _clashes(root, plans, shards)
        if not errors_in(result.findings):
            for plan in plans:
                _apply(workspace, ownership, plan, result)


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
            is_of_the_archive = path == receipt or path.match(f"{layout.PROVIDER}/*/kpack/*")
            message = "is another packer's, and differs from the file that would replace it"
            yield Finding(
                Code.FILE_IN_THE_WAY, str(path), message, rename if is_of_the_archive else choose
            )


def _clashes(
    root: Path, plans: list[ShardPlan], shards: dict[str, dict[str, Path]]
) -> Iterator[Finding]:
    """One that is there without us bars no install."""
    replaced = {place for plan in plans for place in (*plan.earlier.places, *plan.sources)}
    others = [path for path in list_files(root) if f"{layout.PROVIDER}/{path}" not in replaced]
    without_us = RootCheck()
    without_us.add_files(root, others)
    there_already = set(without_us.faults())

    with_us = RootCheck()
    with_us.add_files(root, others)
    for arch, files in shards.items():
        for path, file in files.items():
            with_us.add_file(f"{arch}/{path}", file)
    for fault in with_us.faults():
        severity = Severity.WARNING if fault in there_already else fault.severity
        yield as_finding(replace(fault, severity=severity), str(root / fault.path), END_THE_CLASH)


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
            displace(workspace.root, content / place, f"{layout.CONTENT}/{place}")
            result.displaced.append(f"{layout.CONTENT}/{place}")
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
        result.files += [f"{layout.CONTENT}/{place}" for place in places]


def _write(path: Path, content: bytes) -> None:
    write_atomically(path, content)
    path.chmod(_READABLE_BY_ALL)
