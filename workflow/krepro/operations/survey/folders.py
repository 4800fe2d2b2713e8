"""The state of a workspace's folders: every check of each, and what is left over."""

import posixpath
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from krepro.common.cache import Cache
from krepro.common.inputs import parents
from krepro.formats.amdgpu import TARGETS
from krepro.formats.pointer import Pointer
from krepro.formats.text import has_conflict_markers
from krepro.model import op
from krepro.model.finding import Finding, errors_in
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.workspace import Workspace
from krepro.operations.survey.data import Data, check_data
from krepro.operations.survey.records import check_records
from krepro.operations.survey.sources import check_sources
from krepro.storage.checkout import Checkout

JOURNAL = "build/swap/journal.json"
STAGES_LOCK = "dvc.lock"


@dataclass(frozen=True)
class FolderState:
    folder: Folder
    record: Lock | None
    pointer: Pointer | None
    findings: list[Finding]
    current: dict[str, BuiltObject]  # recorded objects whose inputs have not changed
    data: Data


def survey(
    workspace: Workspace, folder: Folder, *, with_data: bool = True, verdicts: Cache | None = None
) -> FolderState:
    records = check_records(workspace, folder)
    findings, current, data = records.findings, {}, Data()
    if records.lock:
        freshness = check_sources(workspace, folder, records.lock)
        if with_data:
            data = check_data(workspace, folder, records.lock, records.pointer, verdicts)
        findings, current = findings + freshness.findings + data.findings, freshness.current
    if errors_in(findings) and (workspace.root / JOURNAL).exists():
        # Any other repair would work against the swap that is still to be completed.
        findings = [replace(finding, repair="snakemake regen") for finding in errors_in(findings)]
    return FolderState(folder, records.lock, records.pointer, findings, current, data)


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
        yield Finding("orphan", folder.path, "is no longer declared by an op", "snakemake regen")
    if (workspace.root / JOURNAL).exists():
        yield Finding("interrupted", JOURNAL, "a regeneration was cut short", "snakemake regen")
    if has_conflict_markers(workspace.read(STAGES_LOCK) or b""):
        yield Finding("merge-conflict", STAGES_LOCK, "holds merge conflict markers", "snakemake")
    yield from left_out(workspace)


def left_out(workspace: Workspace) -> Iterator[Finding]:
    """Ops that git has, and this checkout does not."""
    git = Checkout(workspace.root)
    if ops := ops_among(workspace, git.left_out()):
        message = f"this sparse checkout leaves out {', '.join(ops)}, so nothing covers them"
        yield Finding("sparse-checkout", ".", message, "git sparse-checkout disable", "warning")
    above = (folder for root in workspace.params.roots for folder in (root, *parents(root)))
    for path in git.empty_submodules([*above, *workspace.op_folders()]):
        message = "is a submodule that is not checked out, so nothing covers an op in it"
        repair = f"git submodule update --init -- {shlex.quote(path)}"
        yield Finding("sparse-checkout", path, message, repair, "warning")


def ops_among(workspace: Workspace, paths: Iterable[str]) -> list[str]:
    """The ops whose `op.yaml` is among these paths."""
    folders = (path.removesuffix(f"/{op.FILE}") for path in paths if path.endswith(f"/{op.FILE}"))
    return [
        folder
        for folder in folders
        if posixpath.dirname(folder) in workspace.params.roots
        and not posixpath.basename(folder).startswith(".")
    ]


def findings_of(
    workspace: Workspace, folders: Iterable[Folder], *, with_data: bool = True
) -> list[Finding]:
    states = (survey(workspace, folder, with_data=with_data) for folder in folders)
    found = [finding for state in states for finding in state.findings]
    return [*found, *leftovers(workspace, orphans(workspace))]
