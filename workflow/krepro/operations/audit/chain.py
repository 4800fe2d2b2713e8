"""The audit: every check there is, each on its own, with every finding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.formats.amdgpu import TARGETS
from krepro.model.finding import Finding, errors_in
from krepro.model.workspace import Workspace
from krepro.operations.audit import attestations
from krepro.operations.selection import Selection, select
from krepro.operations.shards import layout
from krepro.operations.shards.archive_check import Parsed
from krepro.operations.stages.check_shards import check_shards
from krepro.operations.stages.descriptors import check_descriptors
from krepro.operations.stages.gate import nothing_selected
from krepro.operations.survey.folders import FolderState, leftovers, orphans, survey


@dataclass(frozen=True)
class Scope:
    data: bool = True
    remote: bool = False
    rebuild: int | str | None = None  # a count, or "all"
    seed: int = 0
    repeat: int = 1
    prefix: Path | None = None  # of shards that must be there; by default, any in build/install
    attestations: Path | None = None
    public_key: Path | None = None


@dataclass
class Audit:
    checks: dict[tuple[str, str], list[Finding]] = field(
        default_factory=dict
    )  # by kind and subject
    objects: int = 0
    shards: int = 0
    rebuilt: list[str] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [finding for findings in self.checks.values() for finding in findings]

    def add(self, kind: str, subject: str, findings: Iterable[Finding]) -> None:
        self.checks[kind, subject] = list(findings)


def audit(
    workspace: Workspace,
    selection: Selection,
    scope: Scope,
    progress: Callable[[str], None] = lambda _: None,
) -> Audit:
    result = Audit()
    states = [survey(workspace, folder, with_data=scope.data) for folder in selection.folders]
    for state in states:
        result.add("folders", state.folder.path, state.findings)
        result.objects += len(state.record.objects) if state.record else 0
    result.add(
        "workspace", ".", [*nothing_selected(selection), *leftovers(workspace, orphans(workspace))]
    )
    if scope.data:
        parsed = {
            built.sha256: (TARGETS[state.folder.target], built.kernels)
            for state in states
            for name, built in (state.record.objects.items() if state.record else ())
            if name in state.data.sound
        }
        _audit_outputs(workspace, _with_locks(selection, states), scope, parsed, result)
    if scope.remote:
        from krepro.operations.audit.remotes import Remotes

        remotes = Remotes(workspace)
        for state in states:
            result.add("remote", state.folder.path, remotes.check(state))
    if scope.rebuild is not None:
        from krepro.operations.audit.reproducibility import Sample, check_reproducible, choose

        sample = Sample(
            scope.rebuild if isinstance(scope.rebuild, int) else None, scope.seed, scope.repeat
        )
        for op in map(
            workspace.ops.__getitem__, dict.fromkeys(f.op_path for f in selection.folders)
        ):
            if not op.has_source:
                message, advice = (
                    "was imported, so it cannot be rebuilt",
                    "ask its vendor for the source",
                )
                result.add(
                    "rebuild", op.path, [Finding("no-source", op.path, message, advice, "warning")]
                )
        hits = choose(workspace, states, sample)
        result.rebuilt = sorted(hit.label for hit in hits)
        result.add(
            "rebuild", f"seed {scope.seed}", check_reproducible(workspace, hits, sample, progress)
        )
    return result


def _with_locks(selection: Selection, states: list[FolderState]) -> Selection:
    """Outputs are compared with locks, so a shard is checked only if all of its locks can be."""
    unusable = {
        state.folder
        for state in states
        if state.record is None or any(each.code == "stale-row" for each in state.findings)
    }
    shards = {
        arch: folders for arch, folders in selection.shards.items() if not unusable & {*folders}
    }
    return replace(selection, shards=shards, arch_flags=tuple(shards)) if unusable else selection


def _audit_outputs(
    workspace: Workspace,
    selection: Selection,
    scope: Scope,
    parsed: dict[str, Parsed],
    result: Audit,
) -> None:
    if not selection.shards:
        return
    is_narrowed = bool(selection.flags)
    descriptors = workspace.root / layout.DESCRIPTORS
    if descriptors.exists():
        found = check_descriptors(workspace, selection, descriptors)
        result.add(
            "descriptors",
            layout.DESCRIPTORS,
            (f for f in found if not (is_narrowed and f.code == "descriptor-extra")),
        )
    prefix = scope.prefix or workspace.root / layout.INSTALL
    needs_statements = bool(scope.public_key or scope.attestations)
    if not (prefix.exists() or scope.prefix or needs_statements):
        return
    selection = _as_packed(workspace, selection, prefix)
    checked = check_shards(workspace, selection, prefix, parsed)
    result.add("shards", layout.LOADER_ROOT, checked.findings)
    result.shards = len(checked.shards)
    statements = scope.attestations or workspace.root / attestations.FOLDER
    if needs_statements or any(statements.glob("*.json")):
        attestor = attestations.Attestor(workspace, selection, prefix, statements)
        findings = attestor.verify(scope.public_key, is_required=needs_statements)
        result.add("attestations", statements.name, findings)


def _as_packed(workspace: Workspace, selection: Selection, prefix: Path) -> Selection:
    """Auditing one producer must not take the others' kernels in a shared shard for strays."""
    if not selection.producer_flags:
        return selection
    everything = select(workspace, selection.shards)
    others = {folder.op_path for folder in everything.folders} - {
        f.op_path for f in selection.folders
    }
    places = (
        prefix / layout.LOADER_ROOT / arch / layout.op_folder(op.producer, op.name)
        for arch in selection.shards
        for op in map(workspace.ops.__getitem__, others)
    )
    has_locks = not any(
        errors_in(survey(workspace, f, with_data=False).findings) for f in everything.folders
    )
    return everything if has_locks and any(place.exists() for place in places) else selection
