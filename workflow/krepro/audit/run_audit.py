"""Run every check of `krepro audit`, and collect all findings instead of stopping at the first."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from krepro.audit.attestations.attestor import Attestor
from krepro.audit.scope import Sample, Scope
from krepro.formats.amdgpu import TARGETS
from krepro.model import shard_layout
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.progress import Progress, Step, ignore_progress
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.remote.retention import Retention
from krepro.shards.checks.archives import Loadable
from krepro.shards.checks.comparison import check_against_locks
from krepro.shards.checks.from_locks import check_descriptors_from_locks
from krepro.shards.checks.installed_tree import limit_to_installed
from krepro.shards.checks.packed_selection import widen_to_packed
from krepro.stages.descriptors import check_descriptors
from krepro.workspace.checks.leftovers import check_leftovers, find_orphans
from krepro.workspace.checks.tuning import check_tuning
from krepro.workspace.folder_state import FolderState, findings_for_shipping, inspect_folder
from krepro.workspace.selection import Selection, check_selection_not_empty, unselected_folders

if TYPE_CHECKING:
    from krepro.audit.since import CheckedChanges
    from krepro.remote.verify_revisions import CheckedRevisions


@dataclass
class Audit:
    """The result of an audit: the findings of each check, and what the checks covered."""

    # The findings by (kind of check, subject). A check that passed has an empty list.
    checks: dict[tuple[str, str], list[Finding]] = field(default_factory=dict)
    objects: int = 0
    shards: int = 0
    rebuilt: list[str] = field(default_factory=list)  # the labels of the sampled objects
    revisions: "CheckedRevisions | None" = None
    changes: "CheckedChanges | None" = None
    left_out: list[Folder] = field(default_factory=list)  # the folders that were not selected
    not_pushed: list[Folder] = field(default_factory=list)  # their pointers say `push: false`
    states: list[FolderState] = field(default_factory=list)
    shard_passed: dict[str, bool] = field(default_factory=dict)  # for each shard that was read

    @property
    def findings(self) -> list[Finding]:
        """Return the findings of all checks."""
        return list(itertools.chain.from_iterable(self.checks.values()))

    @property
    def kinds(self) -> list[str]:
        """Return the kinds of check that ran, in order."""
        return list(dict.fromkeys(kind for kind, _ in self.checks))

    def add(self, kind: str, subject: str, findings: Iterable[Finding]) -> None:
        """Record a check's findings, replacing any earlier ones of the same kind and subject."""
        self.checks[kind, subject] = list(findings)


def audit(
    workspace: Workspace,
    selection: Selection,
    scope: Scope,
    progress: Progress = ignore_progress,
) -> Audit:
    """Check the selected folders and shards, and the remote and rebuilds if the scope has them."""
    result = Audit(left_out=unselected_folders(workspace, selection))
    states = [
        inspect_folder(workspace, folder, with_data=scope.data) for folder in selection.folders
    ]
    result.states = states
    for state in states:
        tuning_findings = check_tuning(workspace, state.folder, state.lock)
        result.add("folders", state.folder.path, [*findings_for_shipping(state), *tuning_findings])
        if state.lock:
            result.objects += len(state.lock.objects)
    workspace_findings = [
        *check_selection_not_empty(selection),
        *check_leftovers(workspace, find_orphans(workspace)),
    ]
    result.add("workspace", ".", workspace_findings)

    comparable = _shards_with_usable_locks(selection, states)
    if scope.data and comparable.shards:
        if scope.reads_build:
            _audit_descriptors(workspace, comparable, result)
        _audit_shards(workspace, comparable, scope, _sound_objects(states), result)
    if not (result.shards or errors_in(result.findings)):
        # No shard was read, so the loader's rules are checked on descriptors made from the locks.
        loader_findings = check_descriptors_from_locks(workspace, comparable)
        result.add("workspace", ".", [*workspace_findings, *loader_findings])
    if scope.since:
        from krepro.audit.since import check_changes

        result.changes = check_changes(workspace, selection, states, scope.since, progress)
        for folder, findings in result.changes.findings.items():
            result.add("changes", folder.path, findings)
    if scope.remote:
        _audit_remotes(workspace, selection, states, scope.retention, progress, result)
    if scope.rebuild:
        _audit_rebuilds(workspace, states, scope.rebuild, progress, result)
    return result


def _shards_with_usable_locks(selection: Selection, states: list[FolderState]) -> Selection:
    """Return the selection without the shards that have a folder whose lock is unusable.

    Descriptors and shards are compared with the locks, which is impossible if a lock is missing or
    if its rows have changed.
    """
    unusable = set()
    for state in states:
        if state.lock is None or any(finding.code is Code.STALE_ROW for finding in state.findings):
            unusable.add(state.folder)
    if not unusable:
        return selection
    shards = {
        arch: folders for arch, folders in selection.shards.items() if unusable.isdisjoint(folders)
    }
    return replace(selection, shards=shards, asked=replace(selection.asked, arches=tuple(shards)))


def _sound_objects(states: list[FolderState]) -> dict[str, Loadable]:
    """Return the objects that passed their folder's check, by SHA-256.

    They have been parsed already, so their copies in the archives only need to be hashed.
    """
    sound = {}
    for state in states:
        if state.lock:
            for name in state.data.sound:
                built = state.lock.objects[name]
                sound[built.sha256] = Loadable(TARGETS[state.folder.target], built.kernels)
    return sound


def _audit_descriptors(workspace: Workspace, selection: Selection, result: Audit) -> None:
    """Check the output of the descriptors stage, if it exists."""
    folder = workspace.root / shard_layout.DESCRIPTORS
    if folder.exists():
        findings = check_descriptors(workspace, selection, folder)
        result.add("descriptors", shard_layout.DESCRIPTORS, findings)


def _audit_shards(
    workspace: Workspace,
    selection: Selection,
    scope: Scope,
    sound: dict[str, Loadable],
    result: Audit,
) -> None:
    """Check the packed shards and their attestations, if they exist or the scope requires them."""
    prefix = scope.prefix or workspace.root / shard_layout.INSTALL
    needs_statements = bool(scope.public_key or scope.attestations)
    if not (prefix.exists() or scope.prefix or needs_statements):
        return
    skipped_shard_warnings: list[Finding] = []
    if not selection.asked.arches:
        selection, skipped_shard_warnings = limit_to_installed(workspace, selection, prefix)
    checked = check_against_locks(workspace, selection, prefix, sound)
    result.add("shards", shard_layout.LOADER_ROOT, checked.findings + skipped_shard_warnings)
    result.shards = len(checked.shards)
    error_paths = [f"/{error.path}/" for error in errors_in(checked.findings)]
    for arch in checked.shards:
        shard_path = f"/{shard_layout.PROVIDER}/{arch}/"
        result.shard_passed[arch] = not any(shard_path in path for path in error_paths)

    statements = scope.attestations or workspace.root / shard_layout.ATTESTATIONS
    if needs_statements or (scope.reads_build and any(statements.glob("*.json"))):
        packed = widen_to_packed(workspace, selection, shard_layout.loader_root(prefix)).selection
        attestor = Attestor(workspace, packed, prefix, statements)
        findings = attestor.verify(scope.public_key, is_required=needs_statements)
        result.add("attestations", statements.name, findings)


def _audit_remotes(
    workspace: Workspace,
    selection: Selection,
    states: list[FolderState],
    retention: Retention | None,
    progress: Progress,
    result: Audit,
) -> None:
    """Check each folder's blobs on its remote, and those of the kept revisions if asked to."""
    from krepro.remote.verify_blobs import Remotes
    from krepro.remote.verify_revisions import check_revisions

    remotes = Remotes(workspace)
    for done, state in enumerate(states, start=1):
        if state.pointer is None or state.pointer.is_pushed:
            result.add("remote", state.folder.path, remotes.check(state))
        else:
            result.not_pushed.append(state.folder)
        progress(Step(done, len(states), "read", state.folder.path))
    if retention:
        checked = check_revisions(workspace, remotes, retention, selection.asked, progress)
        result.revisions = checked
        for label, findings in checked.findings.items():
            result.add("revisions", label, findings)


def _audit_rebuilds(
    workspace: Workspace,
    states: list[FolderState],
    sample: Sample,
    progress: Progress,
    result: Audit,
) -> None:
    """Rebuild a sample of the objects, and warn of each op that has no source."""
    from krepro.audit.rebuilds import check_reproducible, sample_objects

    for op_path in dict.fromkeys(state.folder.op_path for state in states):
        if not workspace.ops[op_path].has_source:
            message = "was imported, so it cannot be rebuilt"
            advice = Advice("ask its vendor for the source")
            result.add("rebuild", op_path, [warning(Code.NO_SOURCE, op_path, message, advice)])
    hits = sample_objects(workspace, states, sample)
    result.rebuilt = sorted(hit.label for hit in hits)
    findings = check_reproducible(workspace, hits, sample, progress)
    result.add("rebuild", f"seed {sample.seed}", sorted(findings, key=lambda one: one.path))
