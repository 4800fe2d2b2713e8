"""Put recorded folders together in a temporary copy of the workspace, and check them there.

`audit --since` and `publish --from-source` both work from git alone. Each supplies the objects that
need no new proof, and has the others compiled. The working tree's folders are never written.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from krepro.common.digests import sha256
from krepro.errors import CheckFailedError
from krepro.lint.recorded import lint_folders
from krepro.lint.summary import LintSummary
from krepro.model import manifest
from krepro.model.finding import Code, Finding
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, command, regenerate
from krepro.numerics.check import NumericsSummary, check_before_publishing
from krepro.numerics.subjects import Subjects, current_subjects
from krepro.provenance.recompile import CompileConditions, sandbox_for
from krepro.provenance.revisions import History
from krepro.provenance.temporary_copy import Copy, temporary_copy
from krepro.remote.compile_recorded import Claim, compile_and_compare
from krepro.storage.files import write_tree
from krepro.workspace.checks.data import check_data
from krepro.workspace.folder_state import FolderState
from krepro.workspace.stored_objects import read_from_folder


def can_be_built(op: Op, lock: Lock, built: BuiltObject) -> bool:
    """Return whether a compile should give an object, unlike an imported, kept or pinned one."""
    return lock.has_source_of(built) and not op.is_pinned(lock.target, built)


def unchanged_entries(old: Lock | None, new: Lock) -> set[str]:
    """Return the objects and skipped rows that two locks of a folder record in the same way.

    An object whose inputs are not all known may have changed unseen, so it is never among them.
    """
    if old is None or old.is_altered:
        return set()
    if (old.recipe, old.contract_sha256) != (new.recipe, new.contract_sha256):
        return set()
    names = {
        name for name, row in new.skipped.items() if old.skipped.get(name) == row and not row.gap
    }
    for name, built in new.objects.items():
        if old.objects.get(name) == built and not built.is_in_doubt:
            names.add(name)
    return names


@contextlib.contextmanager
def source_build(
    history: History,
    commit: str | None,
    locks: Mapping[Folder, Lock],
    conditions: CompileConditions,
) -> Iterator["SourceBuild"]:
    """Yield a build of these folders, which have no object yet. Their sources must be current.

    With `commit`, which must agree with the working tree about the folders, all code of the
    workspace runs confined to a copy of that commit. With None, it runs as in a regeneration.
    """
    with _filled_copy(history, commit, locks) as stage:
        yield SourceBuild(history, stage, locks, conditions)


@contextlib.contextmanager
def _filled_copy(
    history: History, commit: str | None, locks: Mapping[Folder, Lock]
) -> Iterator[Copy]:
    # Every op is read, so that the copy hides the same folders from a compile as the workspace does.
    with temporary_copy(history, commit, history.workspace.ops, with_rows=True) as copy:
        copy.is_current = True
        copy.fill(frozenset().union(*(lock.inputs for lock in locks.values())))
        yield copy


class SourceBuild:
    """Folders that are being put together, with the findings of each."""

    def __init__(
        self,
        history: History,
        stage: Copy,
        locks: Mapping[Folder, Lock],
        conditions: CompileConditions,
    ) -> None:
        self.findings: dict[Folder, list[Finding]] = {folder: [] for folder in locks}
        self.compiled: list[str] = []  # the labels of the objects that came out as recorded
        self._history = history
        self._workspace = history.workspace
        self._stage = stage
        self._locks = locks
        self._conditions = conditions
        self._present: dict[Folder, set[str]] = {folder: set() for folder in locks}

    def supply(self, folder: Folder, files: Mapping[str, bytes]) -> None:
        """Add some of a folder's files, by name."""
        if not self._stage.contains(folder.path):
            raise CheckFailedError(f"{folder.op_path}: is a link out of the workspace; move it in")
        write_tree(self._stage.root / folder.path, files)
        self._present[folder].update(files)

    def absent_claims(self, folder: Folder) -> list[Claim]:
        """Return the objects that a folder still lacks, and that a compile should give."""
        op, lock = self._workspace.ops[folder.op_path], self._locks[folder]
        absent = self._absent(folder)
        return [Claim(folder, lock, built) for built in absent if can_be_built(op, lock, built)]

    def compile(self, claims: Sequence[Claim], progress: Progress) -> None:
        """Compile rows. Each object that agrees with its lock joins its folder."""
        if not claims:
            return
        with contextlib.ExitStack() as stack:
            sources, sandbox = self._workspace, None
            if commit := self._stage.commit:
                # A compile can write to its copy, so it gets one that no later check reads.
                sources = stack.enter_context(_filled_copy(self._history, commit, self._locks))
                sandbox = sandbox_for(sources, is_trusted=self._conditions.is_trusted)
            jobs = self._conditions.jobs
            results = compile_and_compare(self._workspace, sources, claims, sandbox, jobs)
            for done, (claim, result) in enumerate(results, start=1):
                has_failed = isinstance(result, Finding)
                if isinstance(result, Finding):
                    self.findings[claim.folder].append(result)
                elif isinstance(claim.entry, BuiltObject):
                    self.supply(claim.folder, {claim.entry.file: result})
                    self.compiled.append(claim.label)
                event = "FAILED" if has_failed else "same"
                progress(Step(done, len(claims), event, claim.label, has_failed))

    def finish(self, state: FolderState) -> FolderState | None:
        """Add a folder's manifest, and check all its files against its lock and its pointer.

        Return the folder's state with those files, or None if the folder has a finding.
        """
        folder, lock = state.folder, self._locks[state.folder]
        op, findings = self._workspace.ops[folder.op_path], self.findings[folder]
        findings.sort(key=lambda finding: finding.path)
        if absent := [built for built in self._absent(folder) if not can_be_built(op, lock, built)]:
            findings.append(_cannot_be_built(op, folder, absent))
        repair = regenerate(folder, is_fresh=op.has_source)
        content = manifest.write(op, folder.target, lock.recipe, lock.objects)
        if sha256(content) != lock.manifest_sha256:
            message = f"gives {MANIFEST} another digest than its entries do"
            findings.append(Finding(Code.RECORD_MISMATCH, folder.lock, message, repair))
        if findings:
            return None
        self.supply(folder, {MANIFEST: content})
        data = check_data(self._stage, folder, lock, state.pointer)
        findings += [replace(finding, repair=repair) for finding in data.findings]
        return None if findings else replace(state, data=data)

    def lint(self, state: FolderState, names: Collection[str], progress: Progress) -> LintSummary:
        """Lint some objects of a finished folder."""
        selected = replace(state, data=replace(state.data, sound=set(names)))
        return lint_folders(self._stage, [selected], self._conditions.jobs, progress)

    def check_numerics(
        self, state: FolderState, names: Collection[str], progress: Progress
    ) -> NumericsSummary:
        """Run some objects of a finished folder against their op's reference, if it has one."""
        current = current_subjects(self._stage, state)
        runnable = [subject for subject in current.runnable if subject.built.name in names]
        objects = self._locks[state.folder].objects
        paths = {f"{state.folder.path}/{objects[name].file}" for name in names}
        subjects = Subjects(runnable, [one for one in current.findings if one.path in paths])
        sandbox = sandbox_for(self._stage, is_trusted=self._conditions.is_trusted)
        jobs = self._conditions.jobs
        return check_before_publishing(self._stage, subjects, jobs, progress, sandbox)

    def read_files(self, folder: Folder) -> dict[str, bytes]:
        """Return the files of a finished folder, by name. A reference may have written to them."""
        files = {}
        for file, digest in self._locks[folder].digests().items():
            content = read_from_folder(self._stage, folder, file, digest)
            if content is None:
                raise CheckFailedError(
                    f"{folder.path}/{file}: changed while numerics ran; fix the reference that wrote it"
                )
            files[file] = content
        return files

    def _absent(self, folder: Folder) -> list[BuiltObject]:
        objects = self._locks[folder].objects.values()
        return [built for built in objects if built.file not in self._present[folder]]


def _cannot_be_built(op: Op, folder: Folder, objects: Sequence[BuiltObject]) -> Finding:
    """Return the finding for objects that no compile gives, and that were found nowhere."""
    first = objects[0]
    reason = "is pinned" if op.is_pinned(folder.target, first) else "has no source"
    others = f", like {len(objects) - 1} more of its folder" if len(objects) > 1 else ""
    message = (
        f"{reason}{others}, so it cannot be built. It is neither on this machine nor on a remote "
        "that could be read, so the folder is unchecked"
    )
    publish = command("krepro", "publish", "--ops", op.path, "--targets", folder.target)
    advice = Advice(
        f"a maintainer gets the folder {folder.path} from its author, puts it in a checkout of this "
        f"commit, and runs `{publish}`"
    )
    return Finding(Code.CANNOT_BE_BUILT, f"{folder.path}/{first.file}", message, advice)
