"""The third stage, which packs one shard for each concrete architecture.

It checks the folders, and lists what each shard contains. Then, for one shard at a time, it builds
the files, compares them with the disk to get a plan, and applies that plan.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

from krepro.model import shard_layout
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.shards.compressed_objects import CompressedObjects
from krepro.shards.contents import list_contents, shard_files
from krepro.shards.output_folder import (
    OutputFolder,
    finish_output,
    read_ledger,
    require_usable,
    shards_output,
)
from krepro.shards.outputs import COMPLETE_STAMP, UNFINISHED_STAMP, is_stamp
from krepro.shards.update import apply_update, plan_update, quarantine_file
from krepro.stages.gate import check_selection
from krepro.storage.file_bytes import scratch_file
from krepro.storage.file_lock import holding_folder
from krepro.storage.files import write_atomically
from krepro.workspace.selection import Selection


@dataclass
class PackResult:
    """The result of `krepro pack`. Its fields become the keys of `--json`."""

    findings: list[Finding]
    written: list[str] = field(default_factory=list)  # this and the next two name shards
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    dormant: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)
    entries: int = 0
    compressed: int = 0


def pack(workspace: Workspace, selection: Selection, prefix: Path) -> PackResult:
    """Write the selected shards under `prefix`, and remove krepro's other shards from there.

    Nothing is packed unless the selected objects are intact and current. A shard that is up to date
    is not written again.
    """
    result = PackResult(check_selection(workspace, selection), dormant=selection.dormant)
    if errors_in(result.findings):
        return result
    output = shards_output(workspace, prefix / shard_layout.LOADER_ROOT)
    require_usable(output)
    all_contents = list_contents(workspace, selection)

    # The system's temporary folder may be in memory. Each new shard is staged beside the root too.
    with holding_folder(prefix), scratch_file(output.root.resolve().parent) as scratch:
        result.quarantined += _ensure_stamp(workspace, output)
        ledger = read_ledger(output)
        digests: dict[str, str] = {}
        objects = CompressedObjects(workspace, scratch)
        for contents in all_contents:
            files = shard_files(workspace, contents, objects)
            plan = plan_update(output, ledger, files, contents.arch)
            result.quarantined += apply_update(workspace, plan)

            if plan.has_changes:
                result.written.append(contents.arch)
            else:
                result.unchanged.append(contents.arch)
            result.entries += contents.entries
            digests |= plan.digests
            del files, plan  # frees this shard's descriptors before the next shard is built
        result.compressed = len(objects)

        unselected = set(os.listdir(output.root)) - {shard_layout.STAMP, *selection.shards}
        for name in sorted(unselected):
            plan = plan_update(output, ledger, {}, name)
            result.quarantined += apply_update(workspace, plan)
            if plan.has_changes:
                result.removed.append(name)
        finish_output(output, COMPLETE_STAMP, digests)
    return result


def _ensure_stamp(workspace: Workspace, output: OutputFolder) -> list[str]:
    """Stamp a new loader root as unfinished, and return the paths that moved to the quarantine.

    Upstream's packer gives its stamp the same name, so a foreign file may be in the way.
    """
    if is_stamp(output.stamp):
        return []
    quarantined = []
    if os.path.lexists(output.stamp):
        quarantined.append(quarantine_file(workspace, output.stamp))
    write_atomically(output.stamp, UNFINISHED_STAMP)
    return quarantined
