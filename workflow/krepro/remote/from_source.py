"""Run `krepro publish --from-source`: build what the remotes lack of HEAD, check it, and upload it.

The work follows from what the remotes hold, and not from what a push changed. So a run makes up for
any earlier one that failed, a second run has nothing to do, and two runs can overlap.
"""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

from krepro.common.digests import sha256
from krepro.errors import KreproError
from krepro.model import manifest
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import MANIFEST, Folder
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.provenance.uncommitted import differences_from_commit
from krepro.remote.folder_versions import Version
from krepro.remote.publish import Published, PublishOptions, check_before_upload
from krepro.remote.source_build import SourceBuild, can_be_built, source_build, unchanged_entries
from krepro.remote.verify_blobs import Remotes
from krepro.workspace import default_remote, locking
from krepro.workspace.folder_state import FolderState, findings_for_shipping, inspect_folder
from krepro.workspace.stored_objects import find_stored_object, prepare_dvc_project

_MAX_EARLIER_VERSIONS = 50  # of a folder, that are looked for on the remote


def publish_from_source(
    workspace: Workspace, request: PublishOptions, progress: Progress
) -> Published:
    """Build and upload each selected folder that its remote lacks, if the folder passes every check.

    A folder that fails does not stop the others. The workspace's code runs confined, so it cannot
    read the credentials.
    """
    history = History(workspace)
    commit = history.git.resolve("HEAD")
    remotes = Remotes(workspace)
    result = Published()
    with locking.shared_lock(workspace.root):
        states = _select_folders(workspace, request, result)
        _require_shared_remotes(workspace, states)
        pointers = [state.pointer for state in states if state.pointer]
        faults = [*check_before_upload(workspace, states), *remotes.check_before_push(pointers)]
        result.findings += faults
        if errors_in(faults):
            return result

        # `gc` must also keep the versions that turn out to be on the remote already.
        remotes.announce(dict.fromkeys(pointers, dict), commit)
        remotes.wait_for_gc(pointers)
        lacking = []
        for done, state in enumerate(states, start=1):
            if any(remotes.check(state)) or not _gives_its_manifest(workspace, state):
                lacking.append(state)
            else:
                result.folders += 1
            progress(Step(done, len(states), "read", state.folder.path))
        if lacking := _committed(history, commit, lacking, result):
            _build_and_upload(history, commit, remotes, lacking, request, progress, result)
    return result


def _select_folders(
    workspace: Workspace, request: PublishOptions, result: Published
) -> list[FolderState]:
    """Return the selected folders that belong on a remote, and report those that are stale or broken."""
    states = []
    for folder in request.filters.among(workspace):
        state = inspect_folder(workspace, folder, with_data=False)
        if errors := errors_in(findings_for_shipping(state)):
            result.findings += errors
        elif state.pointer and state.pointer.is_pushed:
            states.append(state)
        else:
            result.not_pushed.append(folder.path)
    return states


def _require_shared_remotes(workspace: Workspace, states: Iterable[FolderState]) -> None:
    """Raise for a remote that nobody else could pull from, since a CI job would then pass in vain."""
    dvc = prepare_dvc_project(workspace)
    for name in sorted({dvc.remote_name(state.pointer) for state in states if state.pointer}):
        settings = dvc.remote(name)
        if settings is None or settings.folder is None:
            continue
        if default_remote.is_default(workspace.root, settings.folder):
            repair = command("dvc", "remote", "modify", name, "url", "URL")
            raise KreproError(
                f"the remote {name!r} is a folder of this clone alone, so nobody else could pull "
                f"from it; name a shared one with `{repair}`"
            )
        if not settings.folder.is_dir():
            raise KreproError(
                f"the remote {name!r} is the folder {settings.folder}, which does not exist on this "
                f"machine; mount it, or create it with `{command('mkdir', '-p', str(settings.folder))}`"
            )


def _gives_its_manifest(workspace: Workspace, state: FolderState) -> bool:
    """Return whether a lock's entries give its manifest, and so describe the version that it names."""
    lock, op = state.lock, workspace.ops[state.folder.op_path]
    assert lock is not None
    content = manifest.write(op, state.folder.target, lock.recipe, lock.objects)
    return sha256(content) == lock.manifest_sha256


def _committed(
    history: History, commit: str, states: Sequence[FolderState], result: Published
) -> list[FolderState]:
    """Return the folders that HEAD records as the working tree does, and report the others."""
    if not states:
        return []
    locks = {state.folder: state.lock for state in states if state.lock}
    differences = differences_from_commit(history, commit, locks)
    for folder, path in differences.items():
        message = f"is not as HEAD has it, and --from-source builds {folder.path} from HEAD"
        advice = Advice("commit it, or publish the working tree with `snakemake publish`")
        result.findings.append(Finding(Code.INPUT_UNTRACKED, path, message, advice))
    return [state for state in states if state.folder not in differences]


def _build_and_upload(
    history: History,
    commit: str,
    remotes: Remotes,
    states: Sequence[FolderState],
    request: PublishOptions,
    progress: Progress,
    result: Published,
) -> None:
    locks = {state.folder: state.lock for state in states if state.lock}
    conditions = CompileConditions(request.jobs, is_trusted=request.is_trusted)
    with source_build(history, commit, locks, conditions) as build:
        claims = []
        for state in states:
            build.supply(state.folder, _find_reusable_files(history, commit, remotes, state))
            claims += build.absent_claims(state.folder)
        build.compile(claims, progress)
        result.compiled = sorted(build.compiled)

        passed = []
        for state in states:
            if _check_folder(history.workspace, build, state, request, progress, result):
                passed.append(state)
        readers = {
            state.pointer: functools.partial(build.read_files, state.folder)
            for state in passed
            if state.pointer
        }
        remotes.announce(readers, commit)
        for done, state in enumerate(passed, start=1):
            _upload(remotes, state, build.read_files(state.folder), result)
            progress(Step(done, len(passed), "uploaded", state.folder.path))


def _find_reusable_files(
    history: History, commit: str, remotes: Remotes, state: FolderState
) -> dict[str, bytes]:
    """Return the objects of a folder that are not to be compiled, by file name.

    Those are the ones that were published before with the same record, and the ones that no
    compile gives. No other object is taken from this machine, or from a cache.
    """
    workspace, folder, lock, tracked = history.workspace, state.folder, state.lock, state.pointer
    assert lock is not None and tracked is not None
    op = workspace.ops[folder.op_path]
    digests = {built.file: built.sha256 for built in lock.objects.values()}
    files = remotes.download_intact_files(tracked, digests)
    files = files or _download_unchanged(history, commit, remotes, state)

    unbuildable = [built for built in lock.objects.values() if not can_be_built(op, lock, built)]
    for built in unbuildable:
        if built.file not in files and (
            content := find_stored_object(workspace, folder, built.file, built.sha256, search=True)
        ):
            files[built.file] = content
    # A maintainer may have published them in a version that a squashed branch took with it.
    with contextlib.suppress(KreproError):  # Not every remote can be listed.
        wanted = [built for built in unbuildable if built.file not in files]
        files |= remotes.find_unlisted_objects(tracked, wanted)
    return files


def _download_unchanged(
    history: History, commit: str, remotes: Remotes, state: FolderState
) -> dict[str, bytes]:
    """Return the objects that a folder shares with its latest published version, by file name."""
    folder, lock, tracked = state.folder, state.lock, state.pointer
    assert lock is not None and tracked is not None
    op = history.workspace.ops[folder.op_path]
    for version in _earlier_versions(history, commit, folder):
        old = version.lock(history)
        if old is None:
            continue
        there = replace(tracked, contents=old.contents)
        # Any commit can name a published version. Its lock counts only if it gives that manifest.
        digest = sha256(manifest.write(op, folder.target, old.recipe, old.objects))
        if remotes.download_intact_files(there, {MANIFEST: digest}):
            names = unchanged_entries(old, lock) & lock.objects.keys()
            digests = {lock.objects[name].file: lock.objects[name].sha256 for name in names}
            return remotes.download_intact_files(there, digests)
    return {}


def _earlier_versions(history: History, commit: str, folder: Folder) -> Iterable[Version]:
    """Yield the latest versions that a folder had up to a commit, newest first."""
    for earlier in history.git.commits_touching([folder.pointer], commit)[:_MAX_EARLIER_VERSIONS]:
        yield Version(folder, earlier, history.read(earlier, folder.pointer) or b"")


def _check_folder(
    workspace: Workspace,
    build: SourceBuild,
    state: FolderState,
    request: PublishOptions,
    progress: Progress,
    result: Published,
) -> bool:
    """Check a whole folder as `publish` does, add the outcome to `result`, and return if it passed."""
    finished = build.finish(state)
    result.findings += build.findings[state.folder]
    if finished is None:
        return False
    earlier_count = len(result.findings)
    if request.checks_lint:
        result.add_lint(build.lint(finished, finished.data.sound, progress))
    if request.checks_numerics and not errors_in(result.findings[earlier_count:]):
        op = workspace.ops[state.folder.op_path]
        if op.reference:
            result.add_numerics(build.check_numerics(finished, finished.data.sound, progress))
        elif op.path not in result.no_reference:
            result.no_reference.append(op.path)
    return not errors_in(result.findings[earlier_count:])


def _upload(
    remotes: Remotes, state: FolderState, files: dict[str, bytes], result: Published
) -> None:
    """Upload a folder's files, read them back, and add the outcome to `result`."""
    tracked = state.pointer
    assert tracked is not None
    result.repaired += remotes.upload_beside_gc(state.folder, tracked, files)
    problems = list(remotes.check(state))
    result.findings += problems
    if not problems:
        result.folders += 1
        result.uploaded.append(state.folder.path)
