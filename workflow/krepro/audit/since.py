"""Rebuild, lint and run the objects that changed since a revision. That needs no credentials."""

import posixpath
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from krepro.audit.changes import FolderChange, find_changes
from krepro.audit.scope import Since
from krepro.errors import KreproError
from krepro.model.finding import Code, Finding, Severity, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.progress import Progress
from krepro.model.repairs import Advice, regenerate
from krepro.model.workspace import Workspace
from krepro.numerics.subjects import ADD_REFERENCE
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.remote.compile_recorded import Claim, find_cached
from krepro.remote.publish import Published
from krepro.remote.source_build import SourceBuild, can_be_built, source_build
from krepro.storage.remote import download_files, open_remote
from krepro.workspace.folder_state import FolderState, inspect_folder
from krepro.workspace.selection import Selection
from krepro.workspace.stored_objects import find_stored_object, prepare_dvc_project


@dataclass
class CheckedChanges:
    """The outcome of checking what changed."""

    base: str  # the commit that the working tree was compared with
    findings: dict[Folder, list[Finding]] = field(default_factory=dict)  # of each changed folder
    rebuilt: list[str] = field(default_factory=list)  # the objects that came out as recorded
    passed_lint: int = 0
    passed_numerics: int = 0


def check_changes(
    workspace: Workspace,
    selection: Selection,
    states: Sequence[FolderState],
    since: Since,
    progress: Progress,
) -> CheckedChanges:
    """Put each changed folder together, compare it with its records, and lint and run its changes.

    Every changed object is compiled. A pointer covers all of a folder's files, so the unchanged
    ones are needed too. They are compiled only if no store has them.
    """
    history = History(workspace)
    result = CheckedChanges(history.git.merge_base(since.revision, "HEAD"))
    # A folder that params.yaml keeps out of the shards is still published, so it is checked too.
    unshipped = set(selection.asked.matching_folders(workspace)) - set(selection.folders)
    others = [inspect_folder(workspace, folder, with_data=False) for folder in sorted(unshipped)]
    for state in others:
        if errors := errors_in(state.findings):
            result.findings[state.folder] = errors
    changes = find_changes(history, result.base, [*states, *others])
    if not changes:
        return result
    locks = {change.state.folder: change.lock for change in changes}
    stores = _Stores(workspace)
    with source_build(history, None, locks, CompileConditions(since.jobs)) as build:
        claims = []
        for change in changes:
            claims += _supply_what_needs_no_proof(workspace, stores, build, change)
        build.compile(claims, progress)
        result.rebuilt = sorted(build.compiled)
        for change in changes:
            _check_folder(workspace, build, change, progress, result)
    return result


def _supply_what_needs_no_proof(
    workspace: Workspace, stores: "_Stores", build: SourceBuild, change: FolderChange
) -> list[Claim]:
    """Give a folder the objects that need no compile, and return the rows that do."""
    folder, lock = change.state.folder, change.lock
    build.supply(folder, stores.find(change))
    unchanged = [one for one in build.absent_claims(folder) if one.entry.name not in change.changed]
    for claim, code in find_cached(workspace, unchanged):
        build.supply(folder, {lock.objects[claim.entry.name].file: code})
    skipped = [row for name, row in lock.skipped.items() if name in change.changed]
    return [*build.absent_claims(folder), *(Claim(folder, lock, row) for row in skipped)]


def _check_folder(
    workspace: Workspace,
    build: SourceBuild,
    change: FolderChange,
    progress: Progress,
    result: CheckedChanges,
) -> None:
    """Check a folder's files, lint and run the objects that need it, and add the outcome to `result`."""
    folder = change.state.folder
    op = workspace.ops[folder.op_path]
    finished = build.finish(change.state)
    findings = result.findings[folder] = [
        _excuse_precaution(change, finding) for finding in build.findings[folder]
    ]
    findings += _check_old_compiles(change)
    if finished is None or not change.to_check:
        return
    if not op.has_source and change.changed:
        message = "was imported, so the objects that changed could not be rebuilt"
        advice = Advice("check where they come from, or ask their vendor for the source")
        findings.append(warning(Code.NO_SOURCE, folder.path, message, advice))

    checks = Published()  # What passes here must also pass when it is published.
    checks.add_lint(build.lint(finished, change.to_check - change.as_precaution, progress))
    files_read: dict[str, set[str]] = {}
    if op.reference:
        numerics = build.check_numerics(finished, change.to_check, progress)
        checks.add_numerics(numerics)
        files_read = numerics.files_read
    elif not op.needs_no_reference:
        message = "names no reference, so its numbers are unchecked"
        findings.append(warning(Code.NO_REFERENCE, op.file, message, ADD_REFERENCE))
    for finding in checks.findings:
        findings.append(_excuse_precaution(change, finding, files_read.get(finding.path, ())))
    result.passed_lint += checks.passed_lint
    result.passed_numerics += checks.passed_numerics


def _excuse_precaution(
    change: FolderChange, finding: Finding, files_read: Collection[str] = ()
) -> Finding:
    """Return a finding as a warning if it only says that a check made as a precaution cannot be made.

    As an error, it would fail every change to any shared file. It stays one if the object's
    cases read a file that changed, since that change may be the cause.
    """
    if finding.code is Code.CANNOT_BE_BUILT:
        is_excused = change.is_only_a_precaution
    elif finding.code is Code.NUMERICS_CANNOT_RUN:
        files = {change.lock.objects[name].file for name in change.as_precaution}
        is_excused = posixpath.basename(finding.path) in files
        is_excused &= change.shared_files.isdisjoint(files_read)
    else:
        is_excused = False
    if not is_excused:
        return finding
    advice = Advice("if its reference reads a file that changed, check the object by hand")
    return replace(finding, severity=Severity.WARNING, repair=advice)


def _check_old_compiles(change: FolderChange) -> Iterator[Finding]:
    """Yield an error for each entry that newly claims an earlier release, or differs if it did before.

    A rebuild confirms only the bytes and the launch of such an entry, so the claim could hide a
    false record.
    """
    folder = change.state.folder
    before = change.old_lock.objects if change.old_lock else {}
    for name, built in change.lock.objects.items():
        old = before.get(name)
        if built.quirks and (old is None or _claims_of(old) != _claims_of(built)):
            message = "has changed, but its lock says that an earlier release compiled it"
            path, repair = f"{folder.path}/{built.file}", regenerate(folder, is_fresh=True)
            yield Finding(Code.REBUILD_NOT_CHECKED, path, message, repair)


def _claims_of(built: BuiltObject) -> tuple[object, ...]:
    return built.quirks, built.sha256, built.spec, built.definitions, built.inputs


class _Stores:
    """This machine and the remotes, as a source of objects that are checked by their digests."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._dvc = prepare_dvc_project(workspace)
        self._unreachable: set[str] = set()

    def find(self, change: FolderChange) -> dict[str, bytes]:
        """Return what the stores have of a folder's unchanged and unbuildable objects, by file name."""
        folder, lock = change.state.folder, change.lock
        op = self._workspace.ops[folder.op_path]
        files = {}
        wanted = {}
        for name, built in lock.objects.items():
            if name in change.changed and can_be_built(op, lock, built):
                continue
            if content := find_stored_object(self._workspace, folder, built.file, built.sha256):
                files[built.file] = content
            else:
                wanted[built.file] = built.sha256

        tracked = change.state.pointer
        assert tracked is not None
        name = self._dvc.remote_name(tracked)
        for version in dict.fromkeys(each.contents for each in (change.old_lock, lock) if each):
            wanted = {file: digest for file, digest in wanted.items() if file not in files}
            if not wanted or name in self._unreachable:
                break
            try:
                remote = open_remote(self._dvc, name)
                files |= download_files(remote, replace(tracked, contents=version), wanted)
            except (KreproError, OSError):  # A compile gives the same bytes, or the reason why not.
                self._unreachable.add(name)
        return files
