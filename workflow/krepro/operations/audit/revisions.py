"""Could the revisions that `krepro gc` keeps still be pulled?"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from krepro.model.finding import Code, Finding, Severity
from krepro.model.narrowing import Narrowing
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.operations.audit.remotes import Remotes
from krepro.operations.gc import irreplaceable, versions
from krepro.operations.gc.revisions import Kept, Retention, kept_revisions
from krepro.operations.gc.versions import Version
from krepro.operations.history.revisions import History
from krepro.operations.survey.stored import dvc_of
from krepro.storage.graph import Graph


@dataclass(frozen=True)
class Revisions:
    """Those that were checked, and the findings of each folder's version."""

    kept: Kept
    findings: dict[str, list[Finding]] = field(default_factory=dict)


def check_revisions(
    workspace: Workspace,
    remotes: Remotes,
    retention: Retention,
    wanted: Narrowing,
    progress: Progress,
) -> Revisions:
    """What could not be made again is checked in all history, with warnings: it may be unpublished."""
    history = History(workspace)
    git = Graph(workspace.root)
    result = Revisions(kept_revisions(git, retention))
    needed = versions.versions_at(history, result.kept.names)
    seen = {(each.folder, each.text) for each in needed}
    others = []
    for each in irreplaceable.judge(history, git, list(versions.versions_ever(history, git))):
        version = each.version
        if each.doubt and each.digests and (version.folder, version.text) not in seen:
            seen.add((version.folder, version.text))
            others.append(version)

    chosen = [each for each in (*needed, *others) if wanted.includes(each.folder)]
    for done, version in enumerate(chosen, start=1):
        commit = str(version.commit)
        name = result.kept.names.get(commit, commit[:12])
        severity = Severity.WARNING if version in others else Severity.ERROR
        findings = [
            replace(each, message=f"at {name}, {each.message}", severity=severity)
            for each in _check(history, remotes, version, wanted)
        ]
        label = f"{version.folder.path} at {name}"
        result.findings[label] = findings
        progress(Step(done, len(chosen), "FAILED" if findings else "read", label, bool(findings)))
    return result


def _check(
    history: History, remotes: Remotes, version: Version, wanted: Narrowing
) -> Iterator[Finding]:
    folder = version.folder
    if history.read(version.commit, folder.lock) is None:  # the pointer is someone else's
        return
    tracked = version.pointer
    lock = version.lock(history)
    if tracked is None or lock is None:
        advice = Advice("keep another revision in its place")
        message = "its records disagree, so nothing says what its blobs should be"
        yield Finding(Code.POINTER_MISMATCH, folder.pointer, message, advice)
        return
    if not wanted.includes_producer(lock.recipe.producer):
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
