"""What is wrong with a workspace, and belongs to none of the folders that its ops declare."""

import posixpath
from collections.abc import Iterable, Iterator

from krepro.common.inputs import parents
from krepro.formats.amdgpu import TARGETS
from krepro.formats.text import has_conflict_markers
from krepro.model import op
from krepro.model.finding import Code, Finding, warning
from krepro.model.folder import MANIFEST, Folder
from krepro.model.repairs import Regenerate, command
from krepro.model.workspace import Workspace
from krepro.storage.checkout import Checkout

JOURNAL = "build/swap/journal.json"
DVC_LOCK = "dvc.lock"


def orphans(workspace: Workspace) -> list[Folder]:
    """What krepro once built for an op or a target that is gone. Others' pointers are left alone."""
    declared = set(workspace.folders())
    found = set()
    for path in workspace.op_folders():
        for entry in (workspace.root / path).iterdir():
            folder = Folder(path, entry.name.partition(".")[0])
            if folder.target in TARGETS and folder not in declared:
                manifest = workspace.read(f"{folder.path}/{MANIFEST}") or b""
                if (workspace.root / folder.lock).exists() or b'"recipe_version"' in manifest:
                    found.add(folder)
    return sorted(found)


def leftovers(workspace: Workspace, removed: Iterable[Folder]) -> Iterator[Finding]:
    for folder in removed:
        message = "is no longer declared by an op"
        if not (workspace.root / folder.lock).exists():
            message = "holds the objects of another revision, and no op of this one declares it"
        yield Finding(Code.ORPHAN, folder.path, message, Regenerate())
    if (workspace.root / JOURNAL).exists():
        yield Finding(Code.INTERRUPTED, JOURNAL, "a regeneration was cut short", Regenerate())
    if has_conflict_markers(workspace.read(DVC_LOCK) or b""):
        message = "holds merge conflict markers"
        yield Finding(Code.MERGE_CONFLICT, DVC_LOCK, message, Regenerate(then_pack=True))
    yield from left_out(workspace)


def left_out(workspace: Workspace) -> Iterator[Finding]:
    """Ops that git has, and this checkout does not."""
    git = Checkout(workspace.root)
    if ops := ops_among(workspace, git.left_out()):
        message = f"this sparse checkout leaves out {', '.join(ops)}, so nothing covers them"
        yield warning(
            Code.SPARSE_CHECKOUT, ".", message, command("git", "sparse-checkout", "disable")
        )
    yield from absent_submodules(workspace)


def absent_submodules(workspace: Workspace) -> Iterator[Finding]:
    """Those that lie where ops do, and are not checked out."""
    git = Checkout(workspace.root)
    folders = list(workspace.op_folders())
    for root in workspace.params.roots:
        folders += [root, *parents(root)]
    for path in git.empty_submodules(folders):
        message = "is a submodule that is not checked out, so nothing covers an op in it"
        repair = command("git", "submodule", "update", "--init", "--", path)
        yield warning(Code.SPARSE_CHECKOUT, path, message, repair)


def ops_among(workspace: Workspace, paths: Iterable[str]) -> list[str]:
    """The ops whose `op.yaml` is among these paths."""
    ops = []
    for path in paths:
        folder, file = posixpath.split(path)
        root, name = posixpath.split(folder)
        if file == op.FILE and root in workspace.params.roots and not name.startswith("."):
            ops.append(folder)
    return ops
