"""Gather the facts that the HTML report shows."""

from dataclasses import dataclass

from krepro.model.finding import Finding
from krepro.model.workspace import Workspace
from krepro.operations import layout
from krepro.operations.audit.chain import audit
from krepro.operations.audit.scope import Scope
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Search
from krepro.operations.history.trace import Provenance, provenance_of
from krepro.operations.selection import Selection
from krepro.storage.files import list_files
from krepro.storage.git import Commit


@dataclass(frozen=True)
class Overview:
    """A workspace's objects and shards, and what the audit says of them."""

    workspace: str
    head: Commit | None
    objects: list[Provenance]
    shard_bytes: dict[str, int]
    findings: list[Finding]
    with_data: bool


def overview(workspace: Workspace, selection: Selection, *, with_data: bool) -> Overview:
    history = History(workspace)
    selected = set(selection.folders)
    hits = Search(history, None, lambda folder: folder in selected).present
    root = layout.loader_root(workspace.root / layout.INSTALL)
    shard_bytes = {}
    for arch in selection.shards:
        files = list_files(root / arch).values()
        shard_bytes[arch] = sum(file.stat(follow_symlinks=False).st_size for file in files)
    head = history.git.head()
    return Overview(
        workspace=workspace.root.name,
        head=history.git.commit(head) if head else None,
        objects=provenance_of(history, hits),
        shard_bytes=shard_bytes,
        findings=audit(workspace, selection, Scope(data=with_data)).findings,
        with_data=with_data,
    )
