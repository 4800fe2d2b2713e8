"""Write and verify each shard's in-toto statement, which may be signed.

A statement names a commit, so no DVC stage can write it: the stages run before the commit is made.
A statement depends only on the shard and the commit, so the audit can build it again and compare.
"""

from collections.abc import Iterator
from pathlib import Path

from krepro import __version__
from krepro.audit.attestations import signing
from krepro.audit.attestations.statement import BUILD_TYPE, VERSION, build_statement
from krepro.common import Json
from krepro.common.digests import sha256, source_digest
from krepro.common.inputs import files_of
from krepro.errors import CheckFailedError, FormatError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.model import old_formats, params
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.repairs import Repair, Variable, command
from krepro.model.shard_layout import ATTESTATIONS, SIDECAR_SUFFIX, STATEMENT_SUFFIX, loader_root
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.provenance.uncommitted import differences_from_commit, untracked_inputs
from krepro.shards import receipts
from krepro.shards.outputs import display_path
from krepro.storage.files import read_if_present, write_atomically
from krepro.workspace.checks.leftovers import check_missing_ops, find_ops_among
from krepro.workspace.selection import Selection


class Attestor:
    """A writer and verifier of the statements, in `folder`, of the selected shards under `prefix`."""

    def __init__(
        self, workspace: Workspace, selection: Selection, prefix: Path, folder: Path
    ) -> None:
        self._workspace = workspace
        self._selection = selection
        self._prefix = prefix
        self._folder = folder
        self._history = History(workspace)
        self._git = self._history.git
        self._locks: dict[str | None, dict[Folder, Lock]] = {}
        self._differences: dict[str, dict[Folder, str]] = {}

    def check_inputs_are_tracked(self) -> list[Finding]:
        """Return an error for each input that git does not track.

        Call this only after the shards have passed their check, so that every folder has a lock.
        """
        return list(untracked_inputs(self._workspace, self._locks_for(None), Severity.ERROR))

    def write(self, key: Path | None) -> list[Path]:
        """Write each shard's statement for HEAD, signed if `key` is given, and return the paths."""
        signer = signing.load_signer(key) if key else None
        commit = self._git.resolve("HEAD")
        self.require_committed(commit)
        statements = {
            arch: self._statement(arch, commit, __version__) for arch in self._selection.shards
        }
        for arch, statement in statements.items():
            document = signing.sign(statement, signer) if signer else statement
            write_atomically(self._path(arch), json_text.indented(document))
        return [self._path(arch) for arch in statements]

    def verify(self, public_key: Path | None, *, is_required: bool) -> Iterator[Finding]:
        """Yield a finding for each statement that is invalid, or is missing although required.

        With `public_key`, every statement must have a valid signature of that key.
        """
        key = signing.load_public_key(public_key) if public_key else None
        repair = self._attest_command(is_signed=key is not None)
        for arch in self._selection.shards:
            where = display_path(self._workspace, self._path(arch))
            content = read_if_present(self._path(arch))
            if content is None:
                if is_required:
                    yield Finding(Code.ATTESTATION_MISSING, where, "does not exist", repair)
                continue
            try:
                document = json_text.read_object(content)
                is_signed = "payload" in document
                statement = signing.open_envelope(document, key) if key or is_signed else document
                self._validate(arch, statement, where)
            except FormatError as error:
                yield Finding(Code.ATTESTATION_INVALID, where, str(error), repair)
                continue
            if is_signed and key is None:
                message = "is signed, but no key was given to check the signature"
                with_a_key = command("krepro", "audit", "--key", "PUBLIC.pem")
                yield warning(Code.ATTESTATION_UNVERIFIED, where, message, with_a_key)

    def _path(self, arch: str) -> Path:
        return self._folder / f"{arch}{STATEMENT_SUFFIX}"

    def _attest_command(self, *, is_signed: bool) -> Repair:
        """Return the `krepro attest` command that writes these statements again."""
        flags: list[str | Variable] = [*self._selection.flags]
        if self._folder != self._workspace.root / ATTESTATIONS:
            flags += ["--attestations", str(self._folder)]
        if is_signed:
            flags += ["--key", Variable("KREPRO_SIGNING_KEY")]
        return command("krepro", "attest", *flags)

    def require_committed(self, commit: str) -> None:
        """Raise an error unless the commit has exactly the files that the shards were built from."""
        if finding := next(check_missing_ops(self._workspace), None):
            raise CheckFailedError(f"{finding.path}: {finding.message}; run `{finding.repair}`")
        for path in find_ops_among(self._workspace, self._git.files(commit)):
            if path not in self._workspace.ops:
                raise CheckFailedError(
                    f"{path}: is an op of HEAD, which the statement names, but is not here; "
                    "restore it, or commit its removal"
                )
        if differing := differences_from_commit(self._history, commit, self._locks_for(None)):
            path = next(iter(differing.values()))
            raise CheckFailedError(
                f"{path}: differs from HEAD, which the statement names; commit it"
            )

    def _validate(self, arch: str, statement: Json, where: str) -> None:
        """Raise FormatError unless a statement matches the shard, the locks and its own commit."""
        predicate = member(statement, "predicate", dict)
        definition = member(predicate, "buildDefinition", dict)
        version = member(definition, "buildType", str).removeprefix(BUILD_TYPE)
        # The length is limited because `int` refuses very long numbers.
        if version.isdecimal() and len(version) < 9 and int(version) > VERSION:
            raise NewerFormatError(where, version, VERSION)
        commit = member(definition.get("externalParameters"), "commit", str)
        builder = member(predicate.get("runDetails"), "builder", dict)
        if self._git.prefix is None or self._git.commit_named(commit) != commit:
            fetch = "git fetch --unshallow" if self._git.is_shallow else "git fetch"
            raise FormatError(f"cannot be checked: git knows no commit {commit}; try `{fetch}`")

        krepro_version = member(builder.get("version"), "krepro", str)
        expected = self._statement(arch, commit, krepro_version)
        if statement.get("subject") != expected["subject"]:
            raise FormatError("names other files or digests than the shard has")
        if statement != expected:
            raise FormatError("names other sources, objects or tools than the locks record")

        if commit not in self._differences:
            locks = self._locks_for(commit)
            self._differences[commit] = differences_from_commit(self._history, commit, locks)
        for folder in self._selection.shards[arch]:
            if path := self._differences[commit].get(folder):
                raise FormatError(
                    f"names the commit {commit}, whose {path} did not make this shard"
                )

    def _locks_for(self, commit: str | None) -> dict[Folder, Lock]:
        """Return the lock that a statement about the commit describes, for each selected folder."""
        if commit not in self._locks:
            folders = self._selection.folders
            self._locks[commit] = {folder: self._lock_for(commit, folder) for folder in folders}
        return self._locks[commit]

    def _lock_for(self, commit: str | None, folder: Folder) -> Lock:
        """Return the working tree's lock, or the commit's if only its format was upgraded since.

        An upgrade changes no shipped byte, so it must not invalidate an existing statement.
        """
        current = self._workspace.lock(folder)
        assert current is not None
        if not commit:
            return current
        try:
            committed = self._history.lock(commit, folder)
        except FormatError:
            return current
        if committed is None or not old_formats.is_upgrade(committed, current):
            return current
        return committed if _shipped_facts(committed) == _shipped_facts(current) else current

    def source_digests(self, folders: list[Folder], commit: str) -> dict[str, str]:
        """Return the digest of each file that the folders were built and packed from, by path."""
        paths = {params.FILE}
        committed_lock_digests = {}
        for folder in folders:
            op = self._workspace.ops[folder.op_path]
            lock = self._locks_for(commit)[folder]
            paths |= {op.file, folder.lock, *files_of(lock.inputs), *op.shipped_files}
            if folder.target in op.tunings:
                paths.add(op.tuning_file(folder.target))
            if lock.recipe.toolchain:
                paths.add(lock.recipe.toolchain.requirements)
            if lock is not self._workspace.lock(folder):
                committed_lock_digests[folder.lock] = source_digest(
                    self._git.read(commit, folder.lock) or b""
                )
        digests = {path: self._workspace.source_digest(path) for path in sorted(paths)}
        digests |= committed_lock_digests
        return {path: digest for path, digest in digests.items() if digest}

    def _statement(self, arch: str, commit: str, krepro_version: str) -> Json:
        """Build the statement of a shard as it is on disk."""
        folders = self._selection.shards[arch]
        files = {}
        shard = loader_root(self._prefix) / arch
        for name, path in receipts.own_files(shard, self._workspace.params.archive).items():
            if not name.endswith(SIDECAR_SUFFIX):  # Sidecar files are never installed.
                files[f"{arch}/{name}"] = sha256(read_if_present(path) or b"")
        return build_statement(
            arch=arch,
            commit=commit,
            folders=[folder.path for folder in folders],
            files=files,
            sources=self.source_digests(folders, commit),
            krepro_version=krepro_version,
        )


def _shipped_facts(lock: Lock) -> list[object]:
    """Return the parts of a lock that decide the content of a shard."""
    objects = {
        name: (built.sha256, built.priority, built.spec) for name, built in lock.objects.items()
    }
    return [lock.recipe, objects]
