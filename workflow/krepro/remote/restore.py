"""Put an earlier revision's objects back on their remotes: `krepro publish --rev`."""

from krepro.common.answers import Compiled
from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, CouldNotCheckError, KreproError
from krepro.formats.pointer import Pointer, is_kept_back
from krepro.history.commit_choice import best_copy
from krepro.history.recompile import Conditions, recompile, sandbox_for
from krepro.history.revisions import History
from krepro.history.search import Hit
from krepro.history.temporary_copy import aside
from krepro.model import manifest
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import Lock
from krepro.model.progress import Progress, Step, unwatched
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.numerics.check import Numerics, check_before_publishing
from krepro.numerics.subjects import subjects_of_a_lock
from krepro.remote.folder_versions import Version, versions_at
from krepro.remote.publish import Published, Request
from krepro.remote.verify_blobs import Remotes
from krepro.remote.verify_revisions import unsound_records
from krepro.storage.files import write_tree
from krepro.toolchain.setup import require_unchanged, setup_for
from krepro.workspace import locking
from krepro.workspace.default_remote import move_out_of_the_checkout
from krepro.workspace.stored_objects import dvc_of, in_its_folder

_FROM_ANOTHER_CLONE = Advice("run the same command in a clone whose DVC cache still has it")


def restore(workspace: Workspace, revision: str, request: Request, progress: Progress) -> Published:
    """What neither a remote nor DVC's cache has is compiled again, as `krepro rebuild` does."""
    with locking.exclusive_lock(workspace.root):
        move_out_of_the_checkout(workspace.root, is_about_to_push=True)
    history = History(workspace)
    commit = history.git.resolve(revision)
    every = [each for each in versions_at(history, [commit]) if each.is_the_workspaces(history)]
    folders = [each.folder for each in every]
    request.filters.require_known(folders)
    wanted = request.filters.widened(folders)
    chosen = [each for each in every if wanted.includes(each.folder)]
    remotes = Remotes(workspace)
    result = Published()
    for done, version in enumerate(chosen, start=1):
        lock, tracked = version.lock(history), version.pointer
        if lock is None or tracked is None:
            result.findings.append(unsound_records(version.folder))
        elif not wanted.includes_producer(lock.recipe.producer):
            pass
        elif not tracked.is_pushed or is_kept_back(workspace.read(version.folder.pointer) or b""):
            result.not_pushed.append(version.folder.path)
        else:
            _restore_one(history, remotes, version, lock, request, result)
        progress(Step(done, len(chosen), "read", version.folder.path))
    if not (result.folders or result.findings or result.not_pushed):
        raise KreproError(f"{revision} has no such folder; choose another revision, or select more")
    return result


def _restore_one(
    history: History,
    remotes: Remotes,
    version: Version,
    lock: Lock,
    request: Request,
    result: Published,
) -> None:
    tracked = version.pointer
    assert tracked is not None
    digests = lock.digests()
    result.folders += 1
    remotes.wait_for_gc([tracked])
    if not any(remotes.check_version(version.folder, tracked, digests, _FROM_ANOTHER_CLONE)):
        return
    files = _at_hand(history.workspace, remotes, version.folder, tracked, lock)
    why = "cannot be made again as it was"
    if files.keys() != digests.keys():
        try:
            files |= _made_again(history, version, lock, digests.keys() - files, request)
        except (CheckFailedError, CouldNotCheckError) as error:
            why += f" ({error})"
    if lost := sorted(digests.keys() - files):
        path = f"{version.folder.path}/{lost[0]}"
        message = f"is not at hand, and {why}"
        result.findings.append(Finding(Code.REMOTE_MISSING, path, message, _FROM_ANOTHER_CLONE))
        return

    obstacles = list(remotes.reach([tracked]))
    if request.checks_numerics and not obstacles:
        checked = _check_numerics(history, version, lock, files, request)
        result.passed_numerics += checked.passed
        obstacles = checked.findings
    result.findings += obstacles
    if errors_in(obstacles):
        return
    remotes.announce({tracked: lambda: files}, version.commit)
    remotes.wait_for_gc([tracked])
    result.repaired += remotes.upload(version.folder, tracked, files)
    while remotes.wait_for_gc([tracked]):
        result.repaired += remotes.upload(version.folder, tracked, files)
    result.findings += remotes.check_version(version.folder, tracked, digests, _FROM_ANOTHER_CLONE)


def _check_numerics(
    history: History, version: Version, lock: Lock, files: dict[str, bytes], request: Request
) -> Numerics:
    """Run the objects against the reference of their own commit."""
    its_op = history.op(version.commit, version.folder.op_path)
    if its_op is None or its_op.reference is None:
        return Numerics()
    with aside(history, version.commit, [its_op.path]) as copy:
        copy.fill(lock.inputs)
        copy.borrow(lock.inputs)
        if not copy.holds(version.folder.path):
            raise CheckFailedError(f"{version.folder.path}: is a link in that commit")
        write_tree(copy.root / version.folder.path, files)
        subjects = subjects_of_a_lock(setup_for(copy, copy.ops[its_op.path]), version.folder, lock)
        require_unchanged((each.task.setup for each in subjects.each), version.commit)
        sandbox = sandbox_for(copy, is_trusted=request.is_trusted)
        return check_before_publishing(copy, subjects, request.jobs, unwatched, sandbox)


def _at_hand(
    workspace: Workspace, remotes: Remotes, folder: Folder, tracked: Pointer, lock: Lock
) -> dict[str, bytes]:
    """From the remote, the working tree or DVC's cache."""
    digests = lock.digests()
    files = remotes.sound_files(tracked, digests)
    dvc = dvc_of(workspace)
    for file in digests.keys() - files:
        content = in_its_folder(workspace, folder, file, digests[file])
        if content := content or dvc.near_file(tracked, file, digests[file], search=True):
            files[file] = content
    missing = [built for built in lock.objects.values() if built.file not in files]
    imported = [built for built in missing if not lock.has_source_of(built)]
    return files | remotes.unlisted_objects(tracked, imported)


def _made_again(
    history: History, version: Version, lock: Lock, files: set[str], request: Request
) -> dict[str, bytes]:
    """Only those that come out as they were recorded."""
    hits = [Hit(version.folder, built, lock, version.commit) for built in lock.objects.values()]
    made = {}
    with best_copy(history, hits, whole=True, is_best=lambda *_: True) as (copy, choice):
        if its_op := copy.ops.get(version.folder.op_path):
            made[MANIFEST] = manifest.write(its_op, lock.target, lock.recipe, lock.objects)
        missing = [hit for hit in choice.hits if hit.has_source and hit.built.file in files]
        for hit, answer in recompile(
            copy, missing, Conditions(request.jobs, is_trusted=request.is_trusted)
        ):
            if isinstance(answer, Compiled) and answer.code:
                made[hit.built.file] = answer.code
    digests = lock.digests()
    return {file: content for file, content in made.items() if sha256(content) == digests[file]}
