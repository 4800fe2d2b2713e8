"""Are a folder's bytes the recorded ones? Every byte is read, and no cached hash is trusted."""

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
from krepro.model.contract import load_faults
from krepro.model.finding import Code, Finding
from krepro.model.folder import MANIFEST, Folder
from krepro.model.lock import VERSION, BuiltObject, Lock
from krepro.model.repairs import CheckOut, Repair, command, import_again, pull, regenerate
from krepro.model.workspace import Workspace
from krepro.storage import unpublished
from krepro.storage.files import list_files, read_if_present
from krepro.storage.git import Git
from krepro.workspace.checks.records import pointer_mismatch
from krepro.workspace.stored_objects import dvc_of


@dataclass
class DataState:
    """Which of a folder's objects are there as recorded, and what is wrong with the rest."""

    findings: list[Finding] = field(default_factory=list)
    sound: set[str] = field(default_factory=set)  # objects whose stored bytes can be used
    unfit: set[str] = field(default_factory=set)  # objects that are wrong although digests agree
    features: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by file, as they were read


def check_data(
    workspace: Workspace,
    folder: Folder,
    lock: Lock,
    tracked: Pointer | None,
    verdicts: Cache | None = None,
) -> DataState:
    """`tracked` is the pointer, if it can be trusted to fetch these files.

    With `verdicts`, files that once agreed with this very lock are hashed, but not parsed again.
    """
    check = _DataCheck(workspace, folder, lock, tracked)
    if verdicts is None:
        return check.run(is_known_fit=False)
    key = verdict_key(workspace.read(folder.lock) or b"", tracked)
    is_known_fit = verdicts.get("fit", key) is not None
    state = check.run(is_known_fit=is_known_fit)
    if not (is_known_fit or state.findings):
        verdicts.put("fit", key, b"")
    return state


def verdict_key(lock_text: bytes, tracked: Pointer | None) -> str:
    """Under which a cache notes that the files which this lock names agree with it."""
    return sha256(f"{__version__} {VERSION} {tracked}".encode() + lock_text)


class _DataCheck:
    def __init__(
        self, workspace: Workspace, folder: Folder, lock: Lock, tracked: Pointer | None
    ) -> None:
        self._root = workspace.root
        self._folder = folder
        self._lock = lock
        self._tracked = tracked
        self._dvc = dvc_of(workspace)
        self._present = list_files(workspace.root / folder.path)
        self._expected = lock.digests()
        self._state = DataState()

    def run(self, *, is_known_fit: bool) -> DataState:
        if not self._present:
            return DataState([self._not_pulled()])
        objects = {built.file: built for built in self._lock.objects.values()}
        md5s = {}
        size = 0
        for file in sorted(self._expected.keys() | self._present.keys()):
            content = self._recorded_bytes(file)
            if content is None:
                continue
            if is_known_fit:
                if file in objects:
                    self._state.sound.add(objects[file].name)
                continue
            md5s[file] = pointer.md5(content)
            size += len(content)
            if file == MANIFEST:
                self._check_manifest(content)
            else:
                self._check_object(content, objects[file])
        is_whole = len(md5s) == len(self._expected)
        if is_whole and self._tracked and pointer.contents_of(md5s, size) != self._tracked.contents:
            self._state.findings.append(pointer_mismatch(self._folder))
        if self._state.findings and (finding := self._of_another_revision()):
            self._state.findings = [finding]
        return self._state

    def _of_another_revision(self) -> Finding | None:
        """`git checkout` leaves the data as it was. That is then whole, by a manifest of its own."""
        if MANIFEST not in self._present or self._tracked is None:
            return None
        content = read_if_present(self._present[MANIFEST].path) or b""
        claims = manifest.claims_of(content)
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
        is_of_this_folder = (claims.op, claims.target) == (self._lock.op, self._lock.target)
        if not (is_of_this_folder and (is_cached or self._was_committed(manifest_sha256))):
            return None
        repair: Repair
        if is_cached is False:  # DVC would refuse to replace the files, or lose them
            repair = regenerate(self._folder)
        elif self._dvc.can_check_out(self._tracked):
            repair = CheckOut((self._folder,))
        else:
            repair = pull(self._folder) if self._can_pull else self._make_again
        message = "holds the objects of another revision, as `git checkout` leaves them"
        return Finding(Code.DATA_OTHER_REVISION, self._folder.path, message, repair)

    def _was_committed(self, digest: str) -> bool:
        """Without git, the files are reported one by one."""
        try:
            return Git(self._root).ever_held(self._folder.digests, digest)
        except KreproError:
            return False

    def _recorded_bytes(self, file: str) -> bytes | None:
        """A file's content if it has its digest. If not, that is reported."""
        digests = self._folder.digests
        if file not in self._expected:
            removal = command("rm", f"{self._folder.path}/{file}")
            self._report(Code.DATA_EXTRA, file, f"is not listed in {digests}", removal)
            return None
        content = read_if_present(self._present[file].path) if file in self._present else None
        if content is None:
            self._report(Code.DATA_MISSING, file, "is missing", self._restore(file))
        elif sha256(content) != self._expected[file]:
            message = f"does not have the SHA-256 in {digests}"
            self._report(Code.DATA_DAMAGED, file, message, self._restore(file))
        else:
            return content
        return None

    def _check_manifest(self, content: bytes) -> None:
        where = f"{self._folder.path}/{MANIFEST}"
        try:
            faults = list(manifest.disagreements(content, self._lock, where))
        except FormatError as error:
            faults = [str(error)]
        for fault in faults:
            self._report(Code.RECORD_MISMATCH, MANIFEST, fault, self._make_again)

    def _check_object(self, content: bytes, built: BuiltObject) -> None:
        try:
            code = code_object.read(content)
        except FormatError as error:
            faults = [str(error)]
        else:
            faults = list(_object_faults(code, len(content), built, self._lock))
            self._state.features[built.file] = code.features
        if faults:
            self._report(Code.OBJECT_UNFIT, built.file, "; ".join(faults), self._make_again)
            self._state.unfit.add(built.name)
        else:
            self._state.sound.add(built.name)

    def _report(self, code: Code, file: str, message: str, repair: Repair) -> None:
        self._state.findings.append(Finding(code, f"{self._folder.path}/{file}", message, repair))

    @functools.cached_property
    def _make_again(self) -> Repair:
        objects = self._lock.objects.values()
        has_spares = (unpublished.held(self._root, built.sha256) for built in objects)
        if self._lock.recipe.has_source or (not self._state.unfit and all(has_spares)):
            return regenerate(self._folder)
        return import_again(self._folder)

    @functools.cached_property
    def _can_pull(self) -> bool:
        return self._tracked is not None and self._dvc.can_pull(self._tracked)

    def _restore(self, file: str) -> Repair:
        if not (self._tracked and self._can_pull) or self._dvc.cache_is_damaged(
            self._tracked, file
        ):
            return self._make_again
        forced_pull = command("dvc", "pull", "--force", self._folder.pointer)
        if file not in self._present:
            return forced_pull
        # DVC goes by size and mtime, so it may not notice the damage unless the file is gone.
        return command("rm", f"{self._folder.path}/{file}", then=forced_pull)

    def _not_pulled(self) -> Finding:
        def finding(message: str, repair: Repair) -> Finding:
            return Finding(Code.DATA_NOT_PULLED, self._folder.path, message, repair)

        if self._tracked is None:
            return finding("has no data", self._make_again)
        if self._dvc.can_check_out(self._tracked):
            return finding("is not checked out", CheckOut((self._folder,)))
        if self._dvc.is_on_a_server(self._tracked):
            message = "has not been pulled. If the pull fails, `krepro audit --remote` says why"
            return finding(message, pull(self._folder))
        remote = self._dvc.remote_name(self._tracked)
        lost = self._dvc.lost_files(self._tracked)
        if lost is None:
            message = (
                f"has no data, and the remote {remote!r} has none either. Make it again, or set a "
                f"shared remote with `dvc remote modify {remote} url URL` and run `dvc pull`"
            )
            return finding(message, self._make_again)
        if lost:
            more = f" and {len(lost) - 1} more" if len(lost) > 1 else ""
            message = (
                f"cannot be pulled, as the blob of {lost[0]}{more} is missing or corrupt on the "
                f"remote {remote!r}. Make it again; `snakemake publish` then mends the remote"
            )
            return finding(message, self._make_again)
        return finding("has not been pulled", pull(self._folder))


def _object_faults(code: CodeObject, size: int, built: BuiltObject, lock: Lock) -> Iterator[str]:
    # Whatever is odd about a vendor's object was a warning when it was imported.
    if lock.has_source_of(built) or code.target.name != lock.target:
        yield from load_faults(code, lock.target)
    found = old_formats.comparable_with_object(lock, code.kernels)
    recorded = old_formats.comparable_with_object(lock, built.kernels)
    if found != recorded or size != built.size:
        yield "holds other kernels, arguments or registers than the lock records"
    if code.features != built.features and old_formats.records_features(lock):
        yield "needs other settings of xnack or sramecc than the lock records"
