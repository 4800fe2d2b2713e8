"""Could the revisions that `krepro gc` keeps still be pulled?"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from krepro.history.revisions import History
from krepro.model import params
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, Severity
from krepro.model.folder import Folder
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.remote import folder_versions, irreplaceable
from krepro.remote.folder_versions import Version
from krepro.remote.retention import Kept, Retention, kept_revisions
from krepro.remote.verify_blobs import Remotes
from krepro.storage.graph import Graph
from krepro.workspace.stored_objects import dvc_of


@dataclass(frozen=True)
class Revisions:
    """Those that were checked, and the findings of each folder's version."""

    kept: Kept
    without_the_workspace: list[str]  # kept commits that have none at this path
    findings: dict[str, list[Finding]] = field(default_factory=dict)

    @property
    def checked(self) -> list[str]:
        return [commit for commit in self.kept.names if commit not in self.without_the_workspace]


def check_revisions(
    workspace: Workspace,
    remotes: Remotes,
    retention: Retention,
    wanted: Filters,
    progress: Progress,
) -> Revisions:
    """What could not be made again is checked in all history, with warnings: it may be unpublished."""
    history = History(workspace)
    git = Graph(workspace.root)
    kept = kept_revisions(git, retention)
    result = Revisions(kept, [each for each in kept.names if git.read(each, params.FILE) is None])
    severities = dict.fromkeys(folder_versions.versions_at(history, kept.names), Severity.ERROR)
    seen = {(each.folder, each.text) for each in severities}
    for each in irreplaceable.judge(
        history, git, list(folder_versions.versions_ever(history, git))
    ):
        version = each.version
        if each.doubt and each.digests and (version.folder, version.text) not in seen:
            seen.add((version.folder, version.text))
            severities[version] = Severity.WARNING

    chosen = [
        each
        for each in severities
        if wanted.includes(each.folder) and each.is_the_workspaces(history)
    ]
    for done, version in enumerate(chosen, start=1):
        commit = str(version.commit)
        name = kept.names.get(commit, commit[:12])
        findings = [
            replace(each, message=f"at {name}, {each.message}", severity=severities[version])
            for each in _check(history, remotes, version, wanted)
        ]
        label = f"{version.folder.path} at {name}"
        result.findings.setdefault(label, []).extend(
            findings
        )  # a tag and a branch may share a name
        progress(Step(done, len(chosen), "FAILED" if findings else "read", label, bool(findings)))
    return result


def unsound_records(folder: Folder) -> Finding:
    message = (
        "its pointer and its lock are not a sound pair, so nothing says what its blobs should be"
    )
    advice = Advice("a commit cannot be mended; use, and keep, another revision in its place")
    return Finding(Code.RECORD_MISMATCH, folder.pointer, message, advice)


def _check(
    history: History, remotes: Remotes, version: Version, wanted: Filters
) -> Iterator[Finding]:
    folder = version.folder
    tracked = version.pointer
    lock = version.lock(history)
    if tracked is None or lock is None:
        yield unsound_records(folder)
        return
    if not (tracked.is_pushed and wanted.includes_producer(lock.recipe.producer)):
        return
    dvc = dvc_of(history.workspace)
    if dvc.remote(name := dvc.remote_name(tracked)) is None:
        repair = command("dvc", "remote", "add", "--local", name, "URL")
        message = f"it names the remote {name!r}, which DVC does not have here"
        yield Finding(Code.REMOTE_MISSING, folder.pointer, message, repair)
        return
    repair = command(
        "krepro", "publish", "--rev", str(version.commit)[:12], "--ops", folder.op_path
    )
    yield from remotes.check_version(folder, tracked, lock.digests(), repair)
