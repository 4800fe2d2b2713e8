"""Gather the facts that the HTML report shows."""

from dataclasses import dataclass

from krepro.audit.object_status import Statuses, statuses_of
from krepro.audit.run_audit import Audit, audit
from krepro.audit.scope import Scope
from krepro.model import shard_layout
from krepro.model.filters import EVERYTHING
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit, Search
from krepro.provenance.trace import Provenance, provenance_of
from krepro.provenance.trends import Trend, trends
from krepro.provenance.uncommitted import differences_from_commit
from krepro.storage.checkout import Checkout
from krepro.storage.files import list_files
from krepro.storage.git import Commit
from krepro.workspace.selection import Selection, select


@dataclass(frozen=True)
class Overview:
    """A workspace's objects and shards, and what the audit says of them."""

    workspace: str
    head: Commit | None
    uncommitted: list[str]  # the files that differ from HEAD
    selection: Selection
    other_shards: list[str]  # the workspace's shards that the selection leaves out
    objects: list[Provenance]
    shard_bytes: dict[str, int]
    audit: Audit
    statuses: Statuses
    with_data: bool
    trends: dict[str, Trend]  # by op
    is_shallow: bool  # whether the clone lacks older commits

    @property
    def findings(self) -> list[Finding]:
        """Return the audit's findings, followed by those that lint and numerics have recorded."""
        return self.audit.findings + self.statuses.findings


def overview(
    workspace: Workspace, selection: Selection, *, with_data: bool, report_path: str = ""
) -> Overview:
    """Audit the selection, and gather everything that the report shows.

    `report_path` is the path of the report itself, which does not count as an uncommitted change.
    """
    history = History(workspace)
    everything = select(workspace)
    if selection.shards == everything.shards:
        # Filters relax some checks, which they must not do if they select everything anyway.
        selection = everything
    selected = set(selection.folders)
    hits = [hit for hit in Search(history, None, EVERYTHING).present if hit.folder in selected]
    root = shard_layout.loader_root(workspace.root / shard_layout.INSTALL)
    shard_bytes = {}
    for arch in selection.shards:
        files = list_files(root / arch).values()
        shard_bytes[arch] = sum(file.stat(follow_symlinks=False).st_size for file in files)
    head = history.git.head()
    audited = audit(workspace, selection, Scope(data=with_data))
    left_out = set(audited.left_out)

    def is_selected(folder: Folder) -> bool:
        # A target that an op no longer has is in no selection, but is part of the op's history.
        return folder not in left_out and selection.asked.includes(folder)

    return Overview(
        workspace=workspace.root.name,
        head=history.git.commit(head) if head else None,
        uncommitted=_uncommitted_files(history, head, hits, report_path) if head else [],
        selection=selection,
        other_shards=[arch for arch in everything.shards if arch not in selection.shards],
        objects=provenance_of(history, hits),
        shard_bytes=shard_bytes,
        audit=audited,
        statuses=statuses_of(workspace, audited.states),
        with_data=with_data,
        trends=trends(history, {folder.op_path for folder in selected}, is_selected),
        is_shallow=history.git.is_shallow,
    )


def _uncommitted_files(history: History, head: str, hits: list[Hit], report_path: str) -> list[str]:
    """Return the files that differ from HEAD.

    Git's status does not report a file that it ignores or assumes unchanged, or one that lies above
    the workspace. So if the status is clean, the inputs are compared with the commit directly.
    """
    git = Checkout(history.workspace.root)
    deleted_folders = set(history.folders(head)).difference(history.folders(None))
    deleted_locks = {folder.lock for folder in deleted_folders}.difference(git.left_out())
    paths = sorted({*git.uncommitted(), *deleted_locks} - {report_path})
    if paths or not hits:
        return paths
    locks = {hit.folder: hit.lock for hit in hits}
    return sorted(set(differences_from_commit(history, head, locks).values()))
