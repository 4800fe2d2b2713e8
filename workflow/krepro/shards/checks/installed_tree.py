"""An installed tree: which of its shards a workspace has a part in, and how the others' parts stand."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from krepro.formats.amdgpu import TARGETS
from krepro.model import shard_layout
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.shards import foreign_files, receipts
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.inspection import Inspector
from krepro.shards.contents import telling_paths
from krepro.shards.outputs import shown
from krepro.workspace.selection import Selection, select


def is_installed(prefix: Path, workspace: Workspace) -> bool:
    """Whether it is a tree that others may share. One that `pack` wrote has its stamp."""
    is_default = prefix == workspace.root / shard_layout.INSTALL
    return not (
        is_default or foreign_files.has_stamp(shard_layout.loader_root(prefix), shard_layout.STAMP)
    )


def as_installed(
    workspace: Workspace, selection: Selection, prefix: Path
) -> tuple[Selection, list[Finding]]:
    """An installed tree holds the shards that its build chose. Any that is passed over is named."""
    if not is_installed(prefix, workspace):
        return selection, []
    root = shard_layout.loader_root(prefix)
    present = [arch for arch in TARGETS if (root / arch).exists()]
    ours = [arch for arch in present if _has_a_part_in(workspace, selection, root / arch)]
    message = "holds nothing of this workspace's, and was checked for clashes only"
    advice = Advice("name it with --arch, if it should")
    findings = [
        warning(Code.SHARD_SHARED, shown(workspace, root / arch), message, advice)
        for arch in present
        if ours and arch not in ours
    ]
    arches = sorted(ours or present)
    installed = select(workspace, replace(selection.asked, arches=tuple(arches)))
    served = select(workspace, Filters(arches=tuple(arches))).shards
    for arch in (each for each in ours if each not in served):
        message = "holds files of this workspace's, but no op serves that architecture any more"
        plugins = shown(workspace, root.parents[1])
        install = command("krepro", "install-shards", plugins)
        repair = command("krepro", "install-shards", plugins, "--remove", then=install)
        findings.append(Finding(Code.SHARD_EXTRA, shown(workspace, root / arch), message, repair))
    return installed, findings


def _has_a_part_in(workspace: Workspace, selection: Selection, shard: Path) -> bool:
    if (shard / receipts.receipt_file_name(workspace.params.archive)).exists():
        return True
    paths = telling_paths(workspace, shard.name, selection.shards.get(shard.name, []))
    return any((shard / path).exists() for path in paths)


def faults_of_others(
    arch: str, places: Mapping[str, Path], known: Collection[Fault]
) -> Iterator[Fault]:
    """What is wrong with a whole shard, beyond what is `known` of our part.

    A newer loader may read a file that krepro cannot, and then the rest is uncertain too.
    """
    faults = [each for each in Inspector({}).inspect(arch, places).faults if each not in known]
    is_uncertain = any(each.code is Code.LOADER_DROPS_FILE for each in faults)
    for fault in faults:
        if fault.code is not Code.LOADER_DROPS_FILE:  # the root's check tells of those
            yield replace(fault, severity=Severity.WARNING) if is_uncertain else fault
