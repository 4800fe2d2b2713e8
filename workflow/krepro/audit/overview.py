"""Gather the facts that the HTML report shows."""

from dataclasses import dataclass

from krepro.audit.object_status import Statuses, statuses_of
from krepro.audit.run_audit import Audit, audit
from krepro.audit.scope import Scope
from krepro.history.revisions import History
from krepro.history.search import Hit, Search
from krepro.history.trace import Provenance, provenance_of
from krepro.history.uncommitted import differences
from krepro.model import shard_layout
from krepro.model.filters import EVERYTHING
from krepro.model.finding import Finding
from krepro.model.workspace import Workspace
from krepro.storage.checkout import Checkout
from krepro.storage.files import list_files
from krepro.storage.git import Commit
from krepro.workspace.selection import Selection, select


@dataclass(frozen=True)
class Overview:
    """A workspace's objects and shards, and what the audit says of them."""

    workspace: str
    head: Commit | None
    uncommitted: list[str]  # the files that are not as that commit has them
    selection: Selection
    other_shards: list[str]  # that the workspace has, and the selection does not
    objects: list[Provenance]
    shard_bytes: dict[str, int]
    audit: Audit
    statuses: Statuses
    with_data: bool

    @property
    def findings(self) -> list[Finding]:
        return self.audit.findings + self.statuses.numerics_findings


def overview(
    workspace: Workspace, selection: Selection, *, with_data: bool, own_file: str = ""
) -> Overview:
    """`own_file` is where the report goes, which is no change to the workspace."""
    history = History(workspace)
    whole = select(workspace)
    if selection.shards == whole.shards:  # flags that leave nothing out must excuse nothing
        selection = whole
    selected = set(selection.folders)
    hits = [hit for hit in Search(history, None, EVERYTHING).present if hit.folder in selected]
    root = shard_layout.loader_root(workspace.root / shard_layout.INSTALL)
    shard_bytes = {}
    for arch in selection.shards:
        files = list_files(root / arch).values()
        shard_bytes[arch] = sum(file.stat(follow_symlinks=False).st_size for file in files)
    head = history.git.head()
    audited = audit(workspace, selection, Scope(data=with_data))
    return Overview(
        workspace=workspace.root.name,
        head=history.git.commit(head) if head else None,
        uncommitted=_uncommitted(history, head, hits, own_file) if head else [],
        selection=selection,
        other_shards=[arch for arch in whole.shards if arch not in selection.shards],
        objects=provenance_of(history, hits),
        shard_bytes=shard_bytes,
        audit=audited,
        statuses=statuses_of(workspace, audited.states),
        with_data=with_data,
    )


def _uncommitted(history: History, head: str, hits: list[Hit], own_file: str) -> list[str]:
    """Git says nothing of a file that it ignores or assumes unchanged, or that lies above the workspace."""
    git = Checkout(history.workspace.root)
    gone = {each.lock for each in set(history.folders(head)).difference(history.folders(None))}
    paths = sorted({*git.uncommitted(), *gone.difference(git.left_out())} - {own_file})
    if paths or not hits:
        return paths
    locks = {hit.folder: hit.lock for hit in hits}
    return sorted(set(differences(history, head, locks).values()))
