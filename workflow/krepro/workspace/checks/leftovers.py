"""Find the problems of a workspace that belong to none of the folders that its ops declare."""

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
from krepro.workspace.checks.toolchain import check_toolchain_locks

JOURNAL = "build/swap/journal.json"
DVC_LOCK = "dvc.lock"


def find_orphans(workspace: Workspace) -> list[Folder]:
    """Return the folders that krepro built for an op or a target that is no longer declared.

    A folder counts only if it has krepro's lock or manifest, so other DVC data is left alone.
    """
    declared = set(workspace.folders())
    undeclared = set()
    for op_path in workspace.op_folders():
        for entry in (workspace.root / op_path).iterdir():
            folder = Folder(op_path, entry.name.partition(".")[0])
            if folder.target in TARGETS and folder not in declared:
                manifest = workspace.read(f"{folder.path}/{MANIFEST}") or b""
                if (workspace.root / folder.lock).exists() or b'"recipe_version"' in manifest:
                    undeclared.add(folder)
    return sorted(undeclared)


def check_leftovers(workspace: Workspace, orphaned: Iterable[Folder]) -> Iterator[Finding]:
    """Yield the findings about the workspace as a whole.

    They cover the `orphaned` folders, an interrupted regeneration, a merge conflict in `dvc.lock`,
    a toolchain whose `.in` file was edited alone, and ops that are not checked out.
    """
    for folder in orphaned:
        if (workspace.root / folder.lock).exists():
            message = "is no longer declared by an op"
        else:
            message = "holds the objects of another revision, and no op of this one declares it"
        yield Finding(Code.ORPHAN, folder.path, message, Regenerate())
    if (workspace.root / JOURNAL).exists():
        yield Finding(Code.INTERRUPTED, JOURNAL, "a regeneration was interrupted", Regenerate())
    if has_conflict_markers(workspace.read(DVC_LOCK) or b""):
        message = "holds merge conflict markers"
        yield Finding(Code.MERGE_CONFLICT, DVC_LOCK, message, Regenerate(then_pack=True))
    yield from check_toolchain_locks(workspace)
    yield from check_missing_ops(workspace)


def check_missing_ops(workspace: Workspace) -> Iterator[Finding]:
    """Yield warnings about ops that git has but this checkout lacks."""
    checkout = Checkout(workspace.root)
    if ops := find_ops_among(workspace, checkout.left_out()):
        message = f"this sparse checkout leaves out {', '.join(ops)}, so no check covers them"
        repair = command("git", "sparse-checkout", "disable")
        yield warning(Code.SPARSE_CHECKOUT, ".", message, repair)
    yield from check_submodules(workspace)


def check_submodules(workspace: Workspace) -> Iterator[Finding]:
    """Yield a warning for each submodule that could hold ops and is not checked out."""
    checkout = Checkout(workspace.root)
    folders = list(workspace.op_folders())
    for root in workspace.params.roots:
        folders += [root, *parents(root)]
    for path in checkout.empty_submodules(folders):
        message = "is a submodule that is not checked out, so no check covers the ops in it"
        repair = command("git", "submodule", "update", "--init", "--", path)
        yield warning(Code.SPARSE_CHECKOUT, path, message, repair)


def find_ops_among(workspace: Workspace, paths: Iterable[str]) -> list[str]:
    """Return the paths of the ops whose `op.yaml` is among these paths."""
    ops = []
    for path in paths:
        folder, file = posixpath.split(path)
        root, name = posixpath.split(folder)
        if file == op.FILE and root in workspace.params.roots and not name.startswith("."):
            ops.append(folder)
    return ops
