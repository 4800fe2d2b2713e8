"""Put an earlier revision's objects back on their remotes, for `krepro publish --rev`."""

from krepro.common.digests import sha256
from krepro.common.responses import Compiled
from krepro.errors import CheckFailedError, CouldNotCheckError, KreproError
from krepro.formats.pointer import Pointer, contents_of, is_push_disabled, md5
from krepro.lint.recorded import Tally
from krepro.lint.runs import check_all
from krepro.lint.summary import LintSummary
from krepro.model import manifest
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import Lock
from krepro.model.progress import Progress, Step, ignore_progress
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.numerics.check import NumericsSummary, check_before_publishing
from krepro.numerics.subjects import subjects_from_lock
from krepro.provenance.commit_choice import copy_best_commit
from krepro.provenance.past_lint import subject_of
from krepro.provenance.recompile import CompileConditions, recompile, sandbox_for
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import temporary_copy
from krepro.remote.folder_versions import Version, versions_at
from krepro.remote.publish import Published, PublishOptions
from krepro.remote.verify_blobs import Remotes
from krepro.remote.verify_revisions import invalid_records_finding
from krepro.storage.files import write_tree
from krepro.toolchain.setup import require_unchanged, setup_for
from krepro.workspace import locking
from krepro.workspace.old_folders import move_out_of_the_checkout
from krepro.workspace.stored_objects import prepare_dvc_project, read_from_folder

_FROM_ANOTHER_CLONE = Advice("run the same command in a clone whose DVC cache still has it")


def restore(
    workspace: Workspace, revision: str, request: PublishOptions, progress: Progress
) -> Published:
    """Upload whatever the remotes lack of a revision's selected folders.

    An object that is neither on a remote nor on this machine is compiled again, in the same way as
    by `krepro rebuild`.
    """
    with locking.exclusive_lock(workspace.root):
        move_out_of_the_checkout(workspace.root, is_about_to_push=True)
    history = History(workspace)
    commit = history.git.resolve(revision)
    versions = versions_at(history, [commit])
    versions = [version for version in versions if version.belongs_to_workspace(history)]
    folders = [version.folder for version in versions]
    request.filters.require_known(folders)
    filters = request.filters.with_serving_targets(folders)
    selected = [version for version in versions if filters.includes(version.folder)]

    remotes = Remotes(workspace)
    result = Published()
    for done, version in enumerate(selected, start=1):
        lock = version.lock(history)
        tracked = version.pointer
        if lock is None or tracked is None:
            result.findings.append(invalid_records_finding(version.folder))
        elif filters.includes_producer(lock.recipe.producer):
            # `push: false` is honoured both in that revision's pointer and in the current one.
            current_pointer = workspace.read(version.folder.pointer) or b""
            if tracked.is_pushed and not is_push_disabled(current_pointer):
                _restore_version(history, remotes, version, lock, request, result)
            else:
                result.not_pushed.append(version.folder.path)
        progress(Step(done, len(selected), "read", version.folder.path))
    if not (result.folders or result.findings or result.not_pushed):
        raise KreproError(f"{revision} has no such folder; choose another revision, or select more")
    return result


def _restore_version(
    history: History,
    remotes: Remotes,
    version: Version,
    lock: Lock,
    request: PublishOptions,
    result: Published,
) -> None:
    """Upload one version unless its remote has it intact, and add the outcome to `result`."""
    tracked = version.pointer
    assert tracked is not None
    digests = lock.digests()
    result.folders += 1
    remotes.wait_for_gc([tracked])
    if not any(remotes.check_version(version.folder, tracked, digests, _FROM_ANOTHER_CLONE)):
        return

    files = _find_existing_files(history.workspace, remotes, version.folder, tracked, lock)
    lost_message = (
        "is neither on the remote nor on this machine, and cannot be made again as it was"
    )
    if files.keys() != digests.keys():
        try:
            files |= _rebuild_files(history, version, lock, digests.keys() - files, request)
        except (CheckFailedError, CouldNotCheckError) as error:
            lost_message += f" ({error})"
    if lost := sorted(digests.keys() - files):
        path = f"{version.folder.path}/{lost[0]}"
        result.findings.append(
            Finding(Code.REMOTE_MISSING, path, lost_message, _FROM_ANOTHER_CLONE)
        )
        return

    # A wrong pointer could name another version's listing, which the upload would overwrite.
    md5s = {file: md5(content) for file, content in files.items()}
    if contents_of(md5s, sum(map(len, files.values()))) != tracked.contents:
        result.findings.append(invalid_records_finding(version.folder))
        return

    earlier_count = len(result.findings)
    result.findings += remotes.check_before_push([tracked])
    if request.checks_lint:
        result.add_lint(_lint(history, version, lock, files, request))
    if request.checks_numerics and not errors_in(result.findings[earlier_count:]):
        op_path = version.folder.op_path
        committed_op = history.op(version.commit, op_path)
        if committed_op and committed_op.reference:
            result.add_numerics(_check_numerics(history, version, lock, files, request))
        elif op_path not in result.no_reference:
            result.no_reference.append(op_path)
    if errors_in(result.findings[earlier_count:]):
        return

    remotes.announce({tracked: lambda: files}, version.commit)
    result.repaired += remotes.upload_beside_gc(version.folder, tracked, files)
    result.findings += remotes.check_version(version.folder, tracked, digests, _FROM_ANOTHER_CLONE)


def _lint(
    history: History, version: Version, lock: Lock, files: dict[str, bytes], request: PublishOptions
) -> LintSummary:
    """Lint a version's objects, whose bytes are in `files`."""
    hits = [Hit(version.folder, built, lock, version.commit) for built in lock.objects.values()]
    subjects = [subject_of(history, hit) for hit in hits]
    items = [(subject, subject.request(files[subject.built.file])) for subject in subjects]
    tally = Tally(len(items), ignore_progress)
    for subject, outcome in check_all(items, request.jobs):
        tally.add(subject, outcome)
    return tally.finish()


def _check_numerics(
    history: History, version: Version, lock: Lock, files: dict[str, bytes], request: PublishOptions
) -> NumericsSummary:
    """Check a version's objects against the op's reference as it was in the version's commit."""
    op_path = version.folder.op_path
    with temporary_copy(history, version.commit, [op_path]) as copy:
        copy.fill(lock.inputs)
        copy.borrow(lock.inputs)
        if not copy.contains(version.folder.path):
            raise CheckFailedError(f"{version.folder.path}: is a link in that commit")
        write_tree(copy.root / version.folder.path, files)
        subjects = subjects_from_lock(setup_for(copy, copy.ops[op_path]), version.folder, lock)
        require_unchanged((subject.task.setup for subject in subjects.runnable), version.commit)
        sandbox = sandbox_for(copy, is_trusted=request.is_trusted)
        return check_before_publishing(copy, subjects, request.jobs, ignore_progress, sandbox)


def _find_existing_files(
    workspace: Workspace, remotes: Remotes, folder: Folder, tracked: Pointer, lock: Lock
) -> dict[str, bytes]:
    """Return the files of a version that the remote, the working tree or DVC's cache still has."""
    digests = lock.digests()
    files = remotes.download_intact_files(tracked, digests)
    dvc = prepare_dvc_project(workspace)
    for file in digests.keys() - files:
        content = read_from_folder(workspace, folder, file, digests[file])
        if not content:
            content = dvc.find_local_file(tracked, file, digests[file], search=True)
        if content:
            files[file] = content
    missing = [built for built in lock.objects.values() if built.file not in files]
    imported = [built for built in missing if not lock.has_source_of(built)]
    return files | remotes.find_unlisted_objects(tracked, imported)


def _rebuild_files(
    history: History, version: Version, lock: Lock, files: set[str], request: PublishOptions
) -> dict[str, bytes]:
    """Rebuild the named files and the manifest, and return the ones that have the recorded digest."""
    hits = [Hit(version.folder, built, lock, version.commit) for built in lock.objects.values()]
    rebuilt = {}
    with copy_best_commit(history, hits, whole_folders=True) as (copy, choice):
        if committed_op := copy.ops.get(version.folder.op_path):
            rebuilt[MANIFEST] = manifest.write(committed_op, lock.target, lock.recipe, lock.objects)
        missing = [hit for hit in choice.hits if hit.has_source and hit.built.file in files]
        conditions = CompileConditions(request.jobs, is_trusted=request.is_trusted)
        for hit, outcome in recompile(copy, missing, conditions):
            if isinstance(outcome, Compiled) and outcome.code:
                rebuilt[hit.built.file] = outcome.code
    digests = lock.digests()
    return {file: content for file, content in rebuilt.items() if sha256(content) == digests[file]}
