"""What the CMake module needs to know at configure time. It reads files and nothing else."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common.inputs import Kind
from krepro.model import params
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.operations.selection import Selection, select
from krepro.operations.shards import upstream_reader
from krepro.operations.survey.folders import FolderState, survey
from krepro.producers import PRODUCERS


@dataclass(frozen=True)
class Configuration:
    """What can be packed, what cannot, and which files would change that."""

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

    def selected(without: Sequence[str]) -> Selection:
        """To `select`, no producer would mean all of them."""
        return select(workspace, arches, producers, without) if producers else Selection({}, [])

    wanted = selected(without=())
    missing = []
    stale = []
    without_data = []
    depends = {params.FILE, *(op.file for op in workspace.ops.values())}
    for folder in wanted.folders:
        state = survey(workspace, folder)
        of_its_data = errors_in(state.data.findings)
        if of_its_data:
            without_data.append(folder.path)
        missing += of_its_data
        stale += [finding for finding in errors_in(state.findings) if finding not in of_its_data]
        depends.update(_files_of(workspace, state))
    shipped = selected(without_data)

    present = {op.producer.name for op in workspace.ops.values()}
    active = {workspace.ops[folder.op_path].producer.name for folder in wanted.folders}
    dormant = [f"the {name} producer" for name in producers if name in present - active]
    return Configuration(
        flags=shipped.flags,
        shards=list(shipped.shards),
        missing=missing,
        stale=stale,
        dormant=dormant + wanted.dormant,
        depends=sorted(path for path in depends if (workspace.root / path).exists()),
        notes=notes,
        roots=workspace.params.roots,
    )


def _files_of(workspace: Workspace, state: FolderState) -> Iterator[str]:
    """Those whose change can make a folder stale."""
    yield from state.folder.records
    yield from workspace.ops[state.folder.op_path].other_files
    if state.lock:
        yield from (
            each.path for each in state.lock.inputs if each.kind in (Kind.FILE, Kind.LISTING)
        )
