"""The facts that the HTML report shows."""

from krepro.common import Json
from krepro.formats.amdgpu import TARGETS
from krepro.model.workspace import Workspace
from krepro.operations.audit.chain import Scope, audit
from krepro.operations.history.diff import measures
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Search
from krepro.operations.history.trace import trace
from krepro.operations.selection import Selection
from krepro.operations.shards import layout
from krepro.storage.files import list_files


def overview(workspace: Workspace, selection: Selection, *, with_data: bool) -> Json:
    history = History(workspace)
    hits = Search(history, None, set(selection.folders).__contains__).present
    objects = [
        provenance
        | measures(hit.built)
        | {"op": hit.folder.op_path, "lds_limit": TARGETS[hit.folder.target].lds_bytes}
        for hit, provenance in zip(hits, trace(history, hits), strict=True)
    ]
    root = workspace.root / layout.INSTALL / layout.LOADER_ROOT
    head = history.git.head()
    return {
        "workspace": workspace.root.name,
        "commit": head and vars(history.git.commit(head)),
        "shards": {
            arch: sum(
                entry.stat(follow_symlinks=False).st_size
                for entry in list_files(root / arch).values()
            )
            for arch in selection.shards
        },
        "findings": [
            each.to_json() for each in audit(workspace, selection, Scope(data=with_data)).findings
        ],
        "with_data": with_data,
        "objects": objects,
    }
