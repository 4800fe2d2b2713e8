"""Find what must stop an install: foreign files in the way, and descriptors that would clash."""

from dataclasses import replace
from pathlib import Path

from krepro.formats.descriptor_loaders import Provider
from krepro.formats.descriptor_rules import kind_of
from krepro.install.plan import ShardPlan
from krepro.model import shard_layout
from krepro.model.finding import Code, Finding, Severity
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.shards.checks.fault import END_THE_CLASH, Fault, as_finding
from krepro.shards.checks.loader_root import RootCheck
from krepro.storage.files import list_files
from krepro.workspace.quarantine import unused_quarantine_path

# For each architecture, the location of each packed file, by its path in the shard.
PackedShards = dict[str, dict[str, Path]]

_RENAME_ARCHIVES = Advice(
    "give this workspace's archives another name, with `pack.archive` in params.yaml; "
    "if an earlier install left the file, move it away instead"
)
_CHOOSE_ONE_PACKER = Advice(
    "ship that op by one packer only; if an earlier install left the file, delete it"
)
_INSTALL_ALL = Advice(
    "install every architecture that is installed there already, "
    "or first remove this workspace's files with --remove"
)


def find_files_in_the_way(
    workspace: Workspace, plan: ShardPlan, receipt_name: str
) -> list[Finding]:
    """Return the findings about the foreign files that a plan would have to overwrite."""
    if plan.in_the_way and not plan.earlier.has_any_receipt and _has_the_same_pack(plan):
        return [_report_missing_receipt(workspace, plan)]

    paths = [plan.shard.parents[1] / place for place in dict.fromkeys(plan.in_the_way)]
    receipt = plan.shard / receipt_name
    if plan.receipt.files and receipt.exists() and receipt not in plan.earlier.receipts:
        paths.append(receipt)
    findings = []
    for path in paths:
        is_named_after_archive = path == receipt or path.match(f"{shard_layout.PROVIDER}/*/kpack/*")
        advice = _RENAME_ARCHIVES if is_named_after_archive else _CHOOSE_ONE_PACKER
        message = "is another packer's, and differs from the file that would replace it"
        findings.append(Finding(Code.FILE_IN_THE_WAY, str(path), message, advice))
    return findings


def _has_the_same_pack(plan: ShardPlan) -> bool:
    """Return whether the shard already has a pack at the path of a pack that is to be installed.

    If so, another name for the archives would not help.
    """
    for path, file in plan.receipt.files.items():
        if kind_of(path) == "kdp" and file.place not in plan.write:
            return True
    return False


def _report_missing_receipt(workspace: Workspace, plan: ShardPlan) -> Finding:
    """Return the finding for a shard that holds the same ops with other bytes, and no receipt."""
    example = (plan.shard.parents[1] / plan.in_the_way[0]).name
    message = (
        f"has no receipt, so krepro will not overwrite its files, such as {example}. "
        "The repair moves the whole shard to the quarantine; install again afterwards. "
        "If another packer also installs into this shard, ship each op by one packer only, "
        "and run that packer's install again too"
    )
    name = f"{shard_layout.CONTENT}/{shard_layout.PROVIDER}/{plan.shard.name}"
    destination = unused_quarantine_path(workspace.root, name)
    move = command("mv", str(plan.shard), str(destination))
    repair = command("mkdir", "-p", str(destination.parent), then=move)
    return Finding(Code.FILE_IN_THE_WAY, str(plan.shard), message, repair)


def find_clashes(
    provider: Provider,
    root: Path,
    plans: list[ShardPlan],
    shards: PackedShards,
    untouched: set[str],
) -> list[Finding]:
    """Return the findings about what the loader would drop from `root` after the install.

    `untouched` holds the places of this workspace's files in shards that the install leaves alone.
    A fault that the root has even without this install is only a warning.
    """
    replaced: set[str] = set()
    for plan in plans:
        replaced.update(plan.earlier.own_places, plan.write)
    faults = _predict_faults(provider, root, replaced, shards)
    if not faults:
        return []
    without_install = _predict_faults(provider, root, replaced, {})
    with_other_packers = _predict_faults(provider, root, replaced | untouched, shards)
    findings = []
    for fault in faults:
        advice = END_THE_CLASH if fault in with_other_packers else _INSTALL_ALL
        if fault in without_install:
            fault = replace(fault, severity=Severity.WARNING)
        findings.append(as_finding(fault, str(root / fault.path), advice))
    return findings


def _predict_faults(
    provider: Provider, root: Path, left_out: set[str], shards: PackedShards
) -> list[Fault]:
    """Return the faults that the root would have without the places `left_out`, and with `shards`."""
    check = RootCheck(provider)
    for path in list_files(root):
        if f"{shard_layout.PROVIDER}/{path}" not in left_out:
            check.add_file(path, root / path)
    for arch, files in shards.items():
        for path, file in files.items():
            check.add_file(f"{arch}/{path}", file)
    return check.faults()
