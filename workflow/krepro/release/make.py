"""Run `krepro release`: check a commit's objects, pack them afresh, and write the release's files."""

import hashlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from krepro.audit.attestations import signing
from krepro.audit.attestations.attestor import Attestor
from krepro.audit.run_audit import audit
from krepro.audit.scope import Scope
from krepro.common import Json
from krepro.common.digests import sha256
from krepro.errors import CheckFailedError
from krepro.formats import sha256sums, tarball
from krepro.model import shard_layout
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.progress import Progress, ignore_progress
from krepro.model.repairs import Advice, command
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.provenance.temporary_copy import Copy, temporary_copy
from krepro.release import layout, output, sbom_writer, statements
from krepro.release.checks import check_lint, check_numerics
from krepro.release.inventory import UNKNOWN, license_of, list_items
from krepro.release.preconditions import (
    check_clean,
    check_reference_inputs,
    check_remotes,
    check_shipped_files,
)
from krepro.release.results import Check, Result, Results
from krepro.release.shard_places import ShardPlaces
from krepro.release.verify import Verified, verify
from krepro.stages.pack import pack
from krepro.storage.file_bytes import FileBytes
from krepro.storage.files import list_files
from krepro.storage.git import Git
from krepro.workspace import locking
from krepro.workspace.folder_state import FolderState
from krepro.workspace.selection import Selection, check_selection_not_empty, unselected_folders


@dataclass(frozen=True)
class ReleaseOptions:
    """The options of `krepro release`."""

    out: Path
    key: Path | None = None
    jobs: int | None = None


@dataclass
class Released:
    """The release that was written, or the findings that prevented it."""

    commit: str
    left_out: list[Folder]  # the folders that were not selected
    findings: list[Finding] = field(default_factory=list)
    verified: Verified = field(default_factory=Verified)  # what its files were read back as


def release(
    workspace: Workspace,
    selection: Selection,
    options: ReleaseOptions,
    progress: Progress = ignore_progress,
) -> Released:
    """Write a release of HEAD with the selected shards, if every check passes."""
    output.require_unused(options.out)
    signer = signing.load_signer(options.key) if options.key else None
    # The shards are packed here, so that nothing under `build/` can get into a release.
    with locking.shared_lock(workspace.root), tempfile.TemporaryDirectory(prefix="krepro-") as top:
        maker = _Maker(workspace, selection, options, progress, Path(top).resolve())
        result = Released(maker.commit, unselected_folders(workspace, selection))
        for findings in maker.run_checks():
            result.findings += findings
            if errors_in(findings):
                return result
        with output.staging_folder(options.out) as staging:
            maker.write(staging, signer)
            result.verified = _read_back(staging)
    return result


def _read_back(staging: Path) -> Verified:
    """Verify a new release, so that none is handed over that is past a limit of `verify`."""
    verified = verify(staging, None)
    if errors := errors_in(verified.findings):
        raise CheckFailedError(
            f"`krepro verify` would refuse the release, as {Path(errors[0].path).name} "
            f"{errors[0].message}; release fewer ops together, with --ops"
        )
    return verified


class _Maker:
    """One run of `krepro release`, which packs its shards under `prefix`."""

    def __init__(
        self,
        workspace: Workspace,
        selection: Selection,
        options: ReleaseOptions,
        progress: Progress,
        prefix: Path,
    ) -> None:
        self._workspace = workspace
        self._selection = selection
        op_paths = dict.fromkeys(folder.op_path for folder in selection.folders)
        self._ops = [workspace.ops[path] for path in op_paths]
        self._options = options
        self._progress = progress
        self._prefix = prefix
        self._git = Git(workspace.root)
        self.commit = self._git.resolve("HEAD")
        self._time = self._git.commit(self.commit).time
        self._attestor = Attestor(workspace, selection, prefix, options.out)
        self._results: dict[str, Results] = {}  # by the object's path

    def run_checks(self) -> Iterator[list[Finding]]:
        """Yield the findings of each check, the quickest first. The caller must stop at an error."""
        workspace, selection = self._workspace, self._selection
        yield check_selection_not_empty(selection)
        yield list(check_clean(workspace))
        yield pack(workspace, selection, self._prefix).findings
        yield self._attestor.check_inputs_are_tracked()
        self._attestor.require_committed(self.commit)

        scope = Scope(remote=True, prefix=self._prefix, reads_build=False)
        audited = audit(workspace, selection, scope, self._progress)
        findings = [*audited.findings, *check_remotes(workspace, audited.states)]
        yield [self._without_prefix(finding) for finding in findings]
        assert audited.shard_passed == dict.fromkeys(selection.shards, True)

        with temporary_copy(History(workspace), self.commit, ()) as head:
            shipped = {path for op in self._ops for path in op.shipped_files}
            if shipped:
                head.fill(frozenset())  # One export is quicker than a read of each file.
            yield list(check_shipped_files(workspace, head, sorted(shipped)))
            yield from self._check_objects(audited.states, head)
        yield list(self._check_licenses())
        # The checks can take long, and the tree must still be the commit when they have ended.
        yield list(check_clean(workspace))
        if self._git.head() != self.commit:
            raise CheckFailedError("HEAD moved while the release was checked; run it again")

    def _check_objects(self, states: list[FolderState], head: Copy) -> Iterator[list[Finding]]:
        arguments = (self._workspace, states, self._options.jobs, self._progress)
        lint = check_lint(*arguments)
        yield lint.findings
        numerics = check_numerics(*arguments)
        yield numerics.findings
        yield list(check_reference_inputs(head, numerics.inputs))
        passed = dict.fromkeys((Check.AUDIT, Check.SHARDS, Check.PUBLISHED), Result.PASSED)
        for path, result in lint.results.items():
            own = {Check.LINT: result, Check.NUMERICS: numerics.results[path]}
            self._results[path] = passed | own

    def _check_licenses(self) -> Iterator[Finding]:
        for op in self._ops:
            if license_of(self._workspace, op) == UNKNOWN:
                where = "params.yaml" if op.is_own and op.license is None else "that file"
                message = f"has no known licence, so the SBOM says {UNKNOWN}"
                yield warning(
                    Code.NO_LICENSE, op.file, message, Advice(f"set `license` in {where}")
                )

    def _without_prefix(self, finding: Finding) -> Finding:
        """Return a finding that does not name the temporary folder, which the user cannot look at."""
        prefix = self._prefix.as_posix()
        if prefix in str(finding.repair):
            flags = self._selection.flags
            check = command("krepro", "check-shards", *flags)
            finding = replace(finding, repair=command("krepro", "pack", *flags, then=check))
        return replace(finding, path=finding.path.removeprefix(f"{prefix}/"))

    def write(self, folder: Path, signer: Any) -> None:
        """Write all files of the release into an empty folder."""
        digests: dict[str, str] = {}
        drafts = {arch: self._write_shard(folder, arch, digests) for arch in self._selection.shards}
        for arch, content in statements.finish(drafts, signer).items():
            (folder / layout.statement_name(arch)).write_bytes(content)
            digests[layout.statement_name(arch)] = sha256(content)
        (folder / layout.SUMS).write_bytes(sha256sums.write(digests))

    def _write_shard(self, folder: Path, arch: str, digests: dict[str, str]) -> Json:
        """Write a tarball and its SBOM, add them to `digests`, and return their statement's draft."""
        folders = self._selection.shards[arch]
        places = ShardPlaces.of(self._workspace, arch, folders)
        shard = self._prefix / shard_layout.LOADER_ROOT / arch
        paths = list_files(shard)
        files: dict[str, str] = {}

        def members() -> Iterator[tuple[str, FileBytes]]:
            for name, path in places.members(paths):
                with (shard / path).open("rb") as member:
                    files[name] = hashlib.file_digest(member, "sha256").hexdigest()
                    yield name, FileBytes(member)

        digest = hashlib.sha256()
        with (folder / layout.tarball_name(arch)).open("wb") as file:
            for piece in tarball.write(members(), self._time):
                file.write(piece)
                digest.update(piece)
        items = list_items(self._workspace, places, self._results)
        sbom = sbom_writer.write(arch, self.commit, self._time, digest.hexdigest(), items)
        (folder / layout.sbom_name(arch)).write_bytes(sbom)

        own = {layout.tarball_name(arch): digest.hexdigest(), layout.sbom_name(arch): sha256(sbom)}
        digests |= own
        sidecars = {
            layout.CONTENT + places.place(path): sha256((shard / path).read_bytes())
            for path in paths
            if path.endswith(shard_layout.SIDECAR_SUFFIX)
        }
        return statements.draft(
            arch=arch,
            arches=list(self._selection.shards),
            commit=self.commit,
            folders=[each.path for each in folders],
            subjects=own | files,
            sidecars=sidecars,
            sources=self._attestor.source_digests(folders, self.commit),
        )
