"""The last stage. Would hipDNN load every kernel of the shards, and is each the recorded one?"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from krepro.model import shard_layout
from krepro.model.filters import Filters, architectures
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.shards.checks import upstream_reader
from krepro.shards.checks.comparison import Checked, check_against_locks, check_alone
from krepro.shards.checks.installed_tree import as_installed
from krepro.workspace.folder_state import findings_of
from krepro.workspace.selection import Selection, select, unselected


def check_shards(out: Path | None, filters: Filters, symbols: Path | None) -> Checked:
    """Check the workspace's shards, or those under `out`, for which no workspace is needed."""
    source = upstream_reader.source()
    arches = architectures([*filters.targets, *filters.arches])
    if out and Workspace.root_above(Path.cwd()) is None:
        prefix = out
        checked = check_alone(prefix, arches, symbols)
    else:
        workspace = Workspace.find()
        prefix = out or workspace.root / shard_layout.INSTALL
        selection = select(workspace, filters)
        passed_over: list[Finding] = []
        if not arches:
            selection, passed_over = as_installed(workspace, selection, prefix)
        checked = check_current(workspace, selection, prefix, symbols)
        checked.findings += passed_over
        checked.left_out = unselected(workspace, selection)

    checked.notes = list(source.notes)
    if not checked.has_workspace and (filters.ops or filters.producers or filters.without):
        checked.notes.append("with no workspace, ops cannot be told apart, so all were checked")
    checked.upstream_reader = upstream_reader.locate(source)
    if checked.upstream_reader:
        checked.findings += _second_opinion(checked.upstream_reader, prefix, checked.shards)
    return checked


def check_current(
    workspace: Workspace,
    selection: Selection,
    prefix: Path,
    symbols: Path | None = None,
    *,
    must_be_packed: bool = False,
) -> Checked:
    """Shards are compared with the locks, so those must be sound and current first."""
    findings = findings_of(workspace, selection.folders, with_data=False)
    if errors_in(findings):
        return Checked(findings, dormant=selection.dormant)
    checked = check_against_locks(
        workspace, selection, prefix, {}, symbols, must_be_packed=must_be_packed
    )
    checked.findings = findings + checked.findings
    return checked


def _second_opinion(reader: Path, prefix: Path, arches: Sequence[str]) -> Iterator[Finding]:
    archives = []
    for arch in arches:
        places = receipts.files_of(shard_layout.loader_root(prefix) / arch)
        archives += [place for path, place in places.items() if path.endswith(".kpack")]
    for path, message in upstream_reader.disagreements(reader, archives):
        yield Finding(Code.ARCHIVE_UNREADABLE, str(path), message, command("krepro", "pack"))
