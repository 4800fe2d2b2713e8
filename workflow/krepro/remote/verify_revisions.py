"""Check that the revisions which `krepro gc` keeps can still be pulled from their remotes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from krepro.model import params
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, Severity
from krepro.model.folder import Folder
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.remote.folder_versions import Version, committed_versions, versions_at
from krepro.remote.irreplaceable import assess_by_locks
from krepro.remote.retention import KeptRevisions, Retention, kept_revisions
from krepro.remote.verify_blobs import Remotes
from krepro.storage.graph import Graph
from krepro.workspace.stored_objects import prepare_dvc_project


@dataclass(frozen=True)
class CheckedRevisions:
    """The kept revisions, and the findings of each version of a folder that was checked."""

    kept: KeptRevisions
    commits_without_workspace: list[str]  # the kept commits that have no workspace at this path
    findings: dict[str, list[Finding]] = field(default_factory=dict)  # by "FOLDER at REVISION"

    @property
    def checked(self) -> list[str]:
        """Return the kept commits that have this workspace."""
        return [
            commit for commit in self.kept.names if commit not in self.commits_without_workspace
        ]


def check_revisions(
    workspace: Workspace,
    remotes: Remotes,
    retention: Retention,
    filters: Filters,
    progress: Progress,
) -> CheckedRevisions:
    """Check the blobs of each version that `gc` would keep, and return the findings."""
    history = History(workspace)
    git = Graph(workspace.root)
    kept = kept_revisions(git, retention)
    without_workspace = [commit for commit in kept.names if git.read(commit, params.FILE) is None]
    result = CheckedRevisions(kept, without_workspace)

    severities = _versions_to_check(history, git, kept)
    selected = []
    for version in severities:
        if filters.includes(version.folder) and version.belongs_to_workspace(history):
            selected.append(version)

    for done, version in enumerate(selected, start=1):
        commit = str(version.commit)
        name = kept.names.get(commit, commit[:12])
        findings = [
            replace(finding, message=f"at {name}, {finding.message}", severity=severities[version])
            for finding in _check_version(history, remotes, version, filters)
        ]
        # A tag and a branch may share a name, so two versions can have the same label.
        label = f"{version.folder.path} at {name}"
        result.findings.setdefault(label, []).extend(findings)
        event = "FAILED" if findings else "read"
        progress(Step(done, len(selected), event, label, has_failed=bool(findings)))
    return result


def invalid_records_finding(folder: Folder) -> Finding:
    """Return the finding for a commit in which a folder's pointer and lock are not a valid pair."""
    message = (
        "its pointer or its lock is missing or damaged, or the two do not match, "
        "so nothing says what its blobs should be"
    )
    advice = Advice("a commit cannot be fixed; use and keep another revision in its place")
    return Finding(Code.RECORD_MISMATCH, folder.pointer, message, advice)


def _versions_to_check(
    history: History, git: Graph, kept: KeptRevisions
) -> dict[Version, Severity]:
    """Return the versions that should be on the remote, with the severity of their findings.

    A kept revision's version gives errors. An irreplaceable version from the rest of history gives
    only warnings, because it may never have been published.
    """
    severities = dict.fromkeys(versions_at(history, kept.names), Severity.ERROR)
    seen = {(version.folder, version.pointer_text) for version in severities}
    for assessment in assess_by_locks(history, git, list(committed_versions(history, git))):
        version = assessment.version
        key = (version.folder, version.pointer_text)
        if assessment.doubt and assessment.digests and key not in seen:
            seen.add(key)
            severities[version] = Severity.WARNING
    return severities


def _check_version(
    history: History, remotes: Remotes, version: Version, filters: Filters
) -> Iterator[Finding]:
    folder = version.folder
    tracked = version.pointer
    lock = version.lock(history)
    if tracked is None or lock is None:
        yield invalid_records_finding(folder)
        return
    if not (tracked.is_pushed and filters.includes_producer(lock.recipe.producer)):
        return
    dvc = prepare_dvc_project(history.workspace)
    remote_name = dvc.remote_name(tracked)
    if dvc.remote(remote_name) is None:
        repair = command("dvc", "remote", "add", "--local", remote_name, "URL")
        message = f"it names the remote {remote_name!r}, which DVC does not have here"
        yield Finding(Code.REMOTE_MISSING, folder.pointer, message, repair)
        return
    revision = str(version.commit)[:12]
    repair = command("krepro", "publish", "--rev", revision, "--ops", folder.op_path)
    yield from remotes.check_version(folder, tracked, lock.digests(), repair)
