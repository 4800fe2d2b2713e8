"""The checks that are special to an installed tree, which other packers may share."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_loaders import PORTABLE, Provider
from krepro.model import shard_layout
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.shards.checks.fault import Fault
from krepro.shards.checks.footprint import footprint_of
from krepro.shards.checks.inspection import InspectedShard, Inspector
from krepro.shards.checks.provider_rules import find_provider_faults
from krepro.shards.outputs import display_path, is_stamp
from krepro.workspace.selection import Selection, select

_CHECK_THE_PROVIDER = Advice(
    "another packer wrote that file, so check that `provider` in params.yaml names its loader"
)


def is_installed(prefix: Path, workspace: Workspace) -> bool:
    """Return whether `prefix` is an installed tree, and not one that `pack` wrote and stamped."""
    if prefix == workspace.root / shard_layout.INSTALL:
        return False
    return not is_stamp(shard_layout.loader_root(prefix) / shard_layout.STAMP)


def limit_to_installed(
    workspace: Workspace, selection: Selection, prefix: Path
) -> tuple[Selection, list[Finding]]:
    """Limit a selection to the shards of an installed tree that the workspace has a part in.

    Such a tree holds only the architectures that its build chose. The findings name each shard that
    is skipped, and each that no op serves any more. For a packed tree, the selection stays as it is.
    """
    if not is_installed(prefix, workspace):
        return selection, []
    root = shard_layout.loader_root(prefix)
    present = [arch for arch in TARGETS if (root / arch).exists()]
    own_arches = [arch for arch in present if _has_a_part_in(workspace, selection, root / arch)]
    findings = []
    for arch in present:
        if own_arches and arch not in own_arches:
            message = "holds nothing of this workspace's, and was checked for clashes only"
            advice = Advice("if it should hold this workspace's kernels, name it with --arch")
            findings.append(
                warning(Code.SHARD_SHARED, display_path(workspace, root / arch), message, advice)
            )

    arches = tuple(sorted(own_arches or present))
    installed = select(workspace, replace(selection.asked, arches=arches))
    served = select(workspace, Filters(arches=arches)).shards
    for arch in own_arches:
        if arch in served:
            continue
        message = "holds files of this workspace's, but no op serves that architecture any more"
        plugins = display_path(workspace, root.parents[1])
        install = command("krepro", "install-shards", plugins)
        repair = command("krepro", "install-shards", plugins, "--remove", then=install)
        findings.append(
            Finding(Code.SHARD_EXTRA, display_path(workspace, root / arch), message, repair)
        )
    return installed, findings


def _has_a_part_in(workspace: Workspace, selection: Selection, shard: Path) -> bool:
    """Return whether a shard has the workspace's receipt, or a file at one of its paths.

    This only chooses the shards to check, so a damaged file must count too.
    """
    if (shard / receipts.receipt_file_name(workspace.params.archive)).exists():
        return True
    footprint = footprint_of(workspace, shard.name, selection.shards.get(shard.name, []))
    return any((shard / path).exists() for path in footprint.paths)


def check_other_packers(
    provider: Provider, arch: str, files: Mapping[str, Path], own: InspectedShard
) -> list[Fault]:
    """Return the faults of a whole shard, without those of this workspace's `own` part.

    A newer loader may read a file that krepro cannot. If there is such a file, the other faults are
    uncertain, and become warnings.
    """
    whole = Inspector({}).inspect(arch, files)
    faults = [fault for fault in whole.faults if fault not in own.faults]
    # The check of the whole root reports the unreadable files.
    others = [fault for fault in faults if fault.code is not Code.LOADER_DROPS_FILE]
    if len(others) < len(faults):
        others = [replace(fault, severity=Severity.WARNING) for fault in others]
    # Other packers write for one loader only, so their files can show that `provider` is wrong.
    if provider is not PORTABLE:
        foreign = [each for each in whole.descriptors if each.path not in own.files]
        for fault in find_provider_faults(provider, foreign):
            repair = _CHECK_THE_PROVIDER if fault.code is Code.PROVIDER_MISMATCH else None
            others.append(replace(fault, severity=Severity.WARNING, repair=repair))
    return others
