"""What the CMake module needs to know at configure time. It reads files and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass

from krepro.common.inputs import Kind, files_of
from krepro.model import params
from krepro.model.finding import Finding, errors_in
from krepro.model.lock import merged_inputs
from krepro.model.workspace import Workspace
from krepro.operations.selection import select
from krepro.operations.shards import upstream_reader
from krepro.operations.survey.folders import survey
from krepro.producers import PRODUCERS


@dataclass(frozen=True)
class Configuration:
    flags: list[str]  # of pack and check-shards
    shards: list[str]
    missing: list[Finding]
    stale: list[Finding]
    dormant: list[str]
    depends: list[str]
    notes: list[str]
    roots: tuple[str, ...]


def configure(
    workspace: Workspace, arches: Sequence[str], disabled: Sequence[str]
) -> Configuration:
    notes = upstream_reader.source().notes
    producers = [name for name in PRODUCERS if name not in disabled]
    wanted = select(workspace, arches, producers)
    missing, stale, without = [], [], []
    depends = {params.FILE, *(op.file for op in workspace.ops.values())}
    for folder in wanted.folders:
        state, op = survey(workspace, folder), workspace.ops[folder.op_path]
        absent = errors_in(state.data.findings)
        missing += absent
        stale += [finding for finding in errors_in(state.findings) if finding not in absent]
        without += [folder.path] if absent else []
        depends |= {folder.pointer, folder.digests, folder.lock, *op.other_files}
        if state.record:
            inputs = merged_inputs(state.record.objects)
            depends |= files_of(inputs).keys()
            depends |= {each.path for each in inputs if each.kind is Kind.LISTING}
    shipped = select(workspace, arches, producers, without)
    dormant = [
        f"the {producer} producer"
        for producer in producers
        if any(op.producer == producer for op in workspace.ops.values())
        and not any(workspace.ops[folder.op_path].producer == producer for folder in wanted.folders)
    ]
    existing = sorted(path for path in depends if (workspace.root / path).exists())
    return Configuration(
        shipped.flags.split(),
        list(shipped.shards),
        missing,
        stale,
        dormant + wanted.dormant,
        existing,
        notes,
        workspace.params.roots,
    )
