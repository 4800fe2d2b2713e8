"""Check that a folder's files are the recorded ones, by reading and hashing every byte."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro import __version__
from krepro.common.cache import Cache
from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import code_object, pointer
from krepro.formats.code_object import CodeObject
from krepro.formats.pointer import Pointer
from krepro.model import manifest, old_formats
from krepro.model.contract import find_load_errors
from krepro.model.finding import Code, Finding
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import VERSION, BuiltObject, Lock
from krepro.model.repairs import CheckOut, Repair, command, import_again, pull, regenerate
from krepro.model.workspace import Workspace
from krepro.storage import unpublished
from krepro.storage.files import list_files, read_if_present
from krepro.storage.git import Git
from krepro.workspace.checks.records import pointer_mismatch
from krepro.workspace.stored_objects import prepare_dvc_project


@dataclass
class DataState:
    """The result of checking a folder's files: which objects are intact, and what is wrong."""

    findings: list[Finding] = field(default_factory=list)
    sound: set[str] = field(default_factory=set)  # objects whose stored bytes can be used
    unfit: set[str] = field(default_factory=set)  # objects that have their digest but fail a check
    features: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of each parsed file


def check_data(
    workspace: Workspace,
    folder: Folder,
    lock: Lock,
    tracked: Pointer | None,
    verdicts: Cache | None = None,
) -> DataState:
    """Check a folder's files against its lock.

    `tracked` is the folder's pointer, or None if the pointer cannot be trusted to fetch these
    files. `verdicts` caches the locks whose files have passed before. The files of such a lock are
    still hashed, but not parsed again.
    """
    check = _DataCheck(workspace, folder, lock, tracked)
    if verdicts is None:
        return check.run(only_digests=False)
    key = verdict_key(workspace.read(folder.lock) or b"", tracked)
    has_passed_before = verdicts.get("fit", key) is not None
    state = check.run(only_digests=has_passed_before)
    if not (has_passed_before or state.findings):
        verdicts.put("fit", key, b"")
    return state


def verdict_key(lock_text: bytes, tracked: Pointer | None) -> str:
    """Return the cache key of the verdict that a lock's files passed every check."""
    return sha256(f"{__version__} {VERSION} {tracked}".encode() + lock_text)


class _DataCheck:
    """One check of one folder's files, which also chooses the repair for each finding."""

    def __init__(
        self, workspace: Workspace, folder: Folder, lock: Lock, tracked: Pointer | None
    ) -> None:
        self._root = workspace.root
        self._folder = folder
        self._lock = lock
        self._tracked = tracked
        self._dvc = prepare_dvc_project(workspace)
        self._present = list_files(workspace.root / folder.path)
        self._expected = lock.digests()
        self._state = DataState()

    def run(self, *, only_digests: bool) -> DataState:
        """Check every file. With `only_digests`, a file that has its SHA-256 is not parsed."""
        if not self._present:
            return DataState([self._diagnose_missing_data()])
        objects = {built.file: built for built in self._lock.objects.values()}
        md5s = {}
        size = 0
        for file in sorted(self._expected.keys() | self._present.keys()):
            content = self._read_and_verify(file)
            if content is None:
                continue
            if only_digests:
                if file in objects:
                    self._state.sound.add(objects[file].name)
                continue
            md5s[file] = pointer.md5(content)
            size += len(content)
            if file == MANIFEST:
                self._check_manifest(content)
            else:
                self._check_object(content, objects[file])
        has_all = len(md5s) == len(self._expected)
        if has_all and self._tracked and pointer.contents_of(md5s, size) != self._tracked.contents:
            self._state.findings.append(pointer_mismatch(self._folder))
        if self._state.findings and (finding := self._diagnose_other_revision()):
            self._state.findings = [finding]
        return self._state

    def _diagnose_other_revision(self) -> Finding | None:
        """Return a finding if the folder holds the intact data of another revision, or else None.

        `git checkout` changes the records but leaves the data as it was. That data then disagrees
        with the lock, but still matches its own manifest.
        """
        if MANIFEST not in self._present or self._tracked is None:
            return None
        content = read_if_present(self._present[MANIFEST].path) or b""
        claims = manifest.read_claims(content)
        manifest_sha256 = sha256(content)
        if claims is None or manifest_sha256 == self._lock.manifest_sha256 or self._state.unfit:
            return None
        if claims.digests.keys() != self._present.keys() - {MANIFEST}:
            return None
        md5s = [pointer.md5(content)]
        for file, digest in claims.digests.items():
            content = read_if_present(self._present[file].path) or b""
            if sha256(content) != digest:
                return None
            md5s.append(pointer.md5(content))

        is_cached = self._dvc.has_all_cached(md5s)
        is_this_folder = (claims.op, claims.target) == (self._lock.op, self._lock.target)
        if not (is_this_folder and (is_cached or self._was_committed(manifest_sha256))):
            return None
        repair: Repair
        if is_cached is False:  # DVC would refuse to replace uncached files, or would lose them
            repair = regenerate(self._folder)
        elif self._dvc.can_check_out(self._tracked):
            repair = CheckOut((self._folder,))
        elif self._can_pull:
            repair = pull(self._folder)
        else:
            repair = self._recreate_repair
        message = "holds the objects of another revision, as `git checkout` leaves them"
        return Finding(Code.DATA_OTHER_REVISION, self._folder.path, message, repair)

    def _was_committed(self, digest: str) -> bool:
        """Return whether any commit lists this digest for the folder, or False if git fails."""
        try:
            return Git(self._root).ever_contained(self._folder.digests, digest)
        except KreproError:
            return False

    def _read_and_verify(self, file: str) -> bytes | None:
        """Return a file's content if it has its recorded digest. Otherwise report the fault."""
        digests = self._folder.digests
        if file not in self._expected:
            removal = command("rm", f"{self._folder.path}/{file}")
            self._report(Code.DATA_EXTRA, file, f"is not listed in {digests}", removal)
            return None
        content = read_if_present(self._present[file].path) if file in self._present else None
        if content is None:
            self._report(Code.DATA_MISSING, file, "is missing", self._restore_repair(file))
            return None
        if sha256(content) != self._expected[file]:
            message = f"does not have the SHA-256 in {digests}"
            self._report(Code.DATA_DAMAGED, file, message, self._restore_repair(file))
            return None
        return content

    def _check_manifest(self, content: bytes) -> None:
        path = f"{self._folder.path}/{MANIFEST}"
        try:
            faults = list(manifest.find_disagreements(content, self._lock, path))
        except FormatError as error:
            faults = [str(error)]
        for fault in faults:
            self._report(Code.RECORD_MISMATCH, MANIFEST, fault, self._recreate_repair)

    def _check_object(self, content: bytes, built: BuiltObject) -> None:
        try:
            code = code_object.read(content)
        except FormatError as error:
            faults = [str(error)]
        else:
            faults = list(_find_object_faults(code, len(content), built, self._lock))
            self._state.features[built.file] = code.features
        if faults:
            self._report(Code.OBJECT_UNFIT, built.file, "; ".join(faults), self._recreate_repair)
            self._state.unfit.add(built.name)
        else:
            self._state.sound.add(built.name)

    def _report(self, code: Code, file: str, message: str, repair: Repair) -> None:
        self._state.findings.append(Finding(code, f"{self._folder.path}/{file}", message, repair))

    @functools.cached_property
    def _recreate_repair(self) -> Repair:
        """The repair that creates the folder again without a remote.

        That is a regeneration if the op has a source, or if every imported object has a usable
        backup copy. Otherwise the objects must be imported again.
        """
        if self._lock.recipe.has_source:
            return regenerate(self._folder)
        digests = [built.sha256 for built in self._lock.objects.values()]
        if self._state.unfit or not all(
            unpublished.read_copy(self._root, digest) for digest in digests
        ):
            return import_again(self._folder)
        return regenerate(self._folder)

    @functools.cached_property
    def _can_pull(self) -> bool:
        return self._tracked is not None and self._dvc.can_pull(self._tracked)

    def _restore_repair(self, file: str) -> Repair:
        """Return the repair for one missing or damaged file, which is a pull if that can work."""
        if self._tracked is None or not self._can_pull:
            return self._recreate_repair
        if self._dvc.cache_is_damaged(self._tracked, file):
            return self._recreate_repair
        forced_pull = command("dvc", "pull", "--force", self._folder.pointer)
        if file not in self._present:
            return forced_pull
        # DVC compares size and mtime, so it may not notice the damage unless the file is removed.
        return command("rm", f"{self._folder.path}/{file}", then=forced_pull)

    def _diagnose_missing_data(self) -> Finding:
        """Return the finding for a folder with no files, with the cheapest repair that can work."""

        def finding(message: str, repair: Repair) -> Finding:
            return Finding(Code.DATA_NOT_PULLED, self._folder.path, message, repair)

        if self._tracked is None:
            return finding("has no data", self._recreate_repair)
        if self._dvc.can_check_out(self._tracked):
            return finding("is not checked out", CheckOut((self._folder,)))
        if self._dvc.has_network_remote(self._tracked):
            message = "has not been pulled. If the pull fails, `krepro audit --remote` says why"
            return finding(message, pull(self._folder))
        remote = self._dvc.remote_name(self._tracked)
        lost = self._dvc.lost_files(self._tracked)
        if lost is None:
            message = (
                f"has no data, and the remote {remote!r} has none either. Create it again, or set a "
                f"shared remote with `dvc remote modify {remote} url URL` and run `dvc pull`"
            )
            return finding(message, self._recreate_repair)
        if lost:
            more = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
            message = (
                f"cannot be pulled, as the blob of {lost[0]}{more} is missing or corrupt on the "
                f"remote {remote!r}. Create it again; `snakemake publish` then repairs the remote"
            )
            return finding(message, self._recreate_repair)
        return finding("has not been pulled", pull(self._folder))


def _find_object_faults(
    code: CodeObject, size: int, built: BuiltObject, lock: Lock
) -> Iterator[str]:
    """Yield each reason why a parsed object would not load, or disagrees with its lock entry."""
    # The import already warned about an imported object's load faults, so they are no error here.
    if lock.has_source_of(built) or code.target.name != lock.target:
        yield from find_load_errors(code, lock.target)
    actual = old_formats.comparable_with_object(lock, built, code.kernels)
    recorded = old_formats.comparable_with_object(lock, built, built.kernels)
    if actual != recorded or size != built.size:
        yield "holds other kernels, arguments or registers than the lock records"
    if code.features != built.features and old_formats.records_features(lock):
        yield "needs other settings of xnack or sramecc than the lock records"
