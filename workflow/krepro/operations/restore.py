"""Put an earlier revision's objects back on their remotes: `krepro publish --rev`."""

from krepro.common.answers import Compiled
from krepro.common.digests import sha256
from krepro.errors import CheckFailedError, KreproError
from krepro.formats.pointer import Pointer
from krepro.model import manifest
from krepro.model.finding import Code, Finding
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import Lock
from krepro.model.narrowing import Narrowing
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.operations.audit.remotes import Remotes
from krepro.operations.audit.revisions import unsound_records
from krepro.operations.gc.versions import Version, versions_at
from krepro.operations.history.commit_choice import best_copy
from krepro.operations.history.recompile import Conditions, recompile
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Hit
from krepro.operations.publish import Published
from krepro.operations.survey.stored import dvc_of, in_its_folder

_FROM_ANOTHER_CLONE = Advice("run the same command in a clone whose DVC cache still has it")


def restore(
    workspace: Workspace, revision: str, narrowing: Narrowing, progress: Progress
) -> Published:
    """What neither a remote nor DVC's cache has is compiled again, as `krepro rebuild` does."""
    history = History(workspace)
    commit = history.git.resolve(revision)
    every = [each for each in versions_at(history, [commit]) if each.is_the_workspaces(history)]
    folders = [each.folder for each in every]
    narrowing.require_known(folders)
    wanted = narrowing.widened(folders)
    chosen = [each for each in every if wanted.includes(each.folder)]
    remotes = Remotes(workspace)
    result = Published(0)
    for done, version in enumerate(chosen, start=1):
        lock = version.lock(history)
        if lock is None:
            result.findings.append(unsound_records(version.folder))
        elif wanted.includes_producer(lock.recipe.producer):
            _restore_one(history, remotes, version, lock, result)
        progress(Step(done, len(chosen), "read", version.folder.path))
    if not (result.folders or result.findings):
        raise KreproError(f"{revision} has no such folder; choose another revision, or select more")
    return result


def _restore_one(
    history: History, remotes: Remotes, version: Version, lock: Lock, result: Published
) -> None:
    tracked = version.pointer
    assert tracked is not None
    digests = lock.digests()
    result.folders += 1
    faults = list(remotes.check_version(version.folder, tracked, digests, _FROM_ANOTHER_CLONE))
    if not faults:
        return
    files = _at_hand(history.workspace, remotes, version.folder, tracked, lock)
    why = "cannot be made again as it was"
    if files.keys() != digests.keys():
        try:
            files |= _made_again(history, version, lock, digests.keys() - files)
        except CheckFailedError as error:
            why += f" ({error})"
    if lost := sorted(digests.keys() - files):
        path = f"{version.folder.path}/{lost[0]}"
        message = f"is not at hand, and {why}"
        result.findings.append(Finding(Code.REMOTE_MISSING, path, message, _FROM_ANOTHER_CLONE))
        return
    result.repaired += remotes.upload(version.folder, tracked, files)
    result.findings += remotes.check_version(version.folder, tracked, digests, _FROM_ANOTHER_CLONE)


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
    history: History, version: Version, lock: Lock, files: set[str]
) -> dict[str, bytes]:
    """Only those that come out as they were recorded."""
    hits = [Hit(version.folder, built, lock, version.commit) for built in lock.objects.values()]
    made = {}
    with best_copy(history, hits, whole=True, is_best=lambda *_: True) as (copy, choice):
        if its_op := copy.ops.get(version.folder.op_path):
            made[MANIFEST] = manifest.write(its_op, lock.target, lock.recipe, lock.objects)
        missing = [hit for hit in choice.hits if hit.has_source and hit.built.file in files]
        for hit, answer in recompile(copy, missing, choice.commit, Conditions(is_confined=True)):
            if isinstance(answer, Compiled) and answer.code:
                made[hit.built.file] = answer.code
    digests = lock.digests()
    return {file: content for file, content in made.items() if sha256(content) == digests[file]}
