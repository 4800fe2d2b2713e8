"""Write and check a statement for each shard, which may be signed.

It names a commit, so it is no output of a stage: those are made before the commit. A statement
is a pure function of the shard and the commit, so the audit can make it again and compare.
"""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from krepro import __version__
from krepro.audit.attestations import signing
from krepro.audit.attestations.statement import BUILD_TYPE, VERSION, statement_of
from krepro.common import Json
from krepro.common.digests import sha256, source_digest
from krepro.common.inputs import files_of
from krepro.errors import CheckFailedError, FormatError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.history.revisions import History
from krepro.history.uncommitted import differences, untracked_inputs
from krepro.model import old_formats, params
from krepro.model.finding import Code, Finding, Severity, warning
from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.repairs import Repair, Variable, command
from krepro.model.shard_layout import ATTESTATIONS, SIDECAR_SUFFIX, STATEMENT_SUFFIX, loader_root
from krepro.model.workspace import Workspace
from krepro.shards import receipts
from krepro.shards.outputs import shown
from krepro.storage.files import read_if_present, write_atomically
from krepro.workspace.checks.leftovers import left_out, ops_among
from krepro.workspace.selection import Selection


class Attestor:
    """For the selected shards under `prefix`, with their statements in `folder`."""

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

    def obstacles(self) -> list[Finding]:
        """Inputs that git does not have. The shards must have passed their check."""
        return list(untracked_inputs(self._workspace, self._recorded(None), Severity.ERROR))

    def write(self, key: Path | None) -> list[Path]:
        signer = signing.signer_for(key) if key else None
        commit = self._git.resolve("HEAD")
        self._require_committed(commit)
        statements = {
            arch: self._statement(arch, commit, __version__) for arch in self._selection.shards
        }
        for arch, statement in statements.items():
            document = signing.sign(statement, signer) if signer else statement
            write_atomically(self._path(arch), json_text.indented(document))
        return [self._path(arch) for arch in statements]

    def verify(self, public_key: Path | None, *, is_required: bool) -> Iterator[Finding]:
        """With a key, every statement must be one that it signed."""
        key = signing.public_key(public_key) if public_key else None
        repair = self._attest_again(is_signed=key is not None)
        for arch in self._selection.shards:
            where = shown(self._workspace, self._path(arch))
            content = read_if_present(self._path(arch))
            if content is None:
                if is_required:
                    yield Finding(Code.ATTESTATION_MISSING, where, "does not exist", repair)
                continue
            try:
                document = json_text.read_object(content)
                is_signed = "payload" in document
                statement = signing.open_envelope(document, key) if key or is_signed else document
                self._compare(arch, statement, where)
            except FormatError as error:
                yield Finding(Code.ATTESTATION_INVALID, where, str(error), repair)
                continue
            if is_signed and key is None:
                message = "is signed, but no key was given to check the signature"
                with_a_key = command("krepro", "audit", "--key", "PUBLIC.pem")
                yield warning(Code.ATTESTATION_UNVERIFIED, where, message, with_a_key)

    def _path(self, arch: str) -> Path:
        return self._folder / f"{arch}{STATEMENT_SUFFIX}"

    def _attest_again(self, *, is_signed: bool) -> Repair:
        flags: list[str | Variable] = [*self._selection.flags]
        if self._folder != self._workspace.root / ATTESTATIONS:
            flags += ["--attestations", str(self._folder)]
        if is_signed:
            flags += ["--key", Variable("KREPRO_SIGNING_KEY")]
        return command("krepro", "attest", *flags)

    def _require_committed(self, commit: str) -> None:
        """The statement names the commit, so that must be what made the shards."""
        if finding := next(left_out(self._workspace), None):
            raise CheckFailedError(f"{finding.path}: {finding.message}; run `{finding.repair}`")
        for path in ops_among(self._workspace, self._git.files(commit)):
            if path not in self._workspace.ops:
                raise CheckFailedError(
                    f"{path}: is an op of HEAD, which the statement names, but is not here; "
                    "restore it, or commit its removal"
                )
        if differing := differences(self._history, commit, self._recorded(None)):
            path = next(iter(differing.values()))
            raise CheckFailedError(
                f"{path}: differs from HEAD, which the statement names; commit it"
            )

    def _compare(self, arch: str, statement: Json, where: str) -> None:
        predicate = member(statement, "predicate", dict)
        definition = member(predicate, "buildDefinition", dict)
        version = member(definition, "buildType", str).removeprefix(BUILD_TYPE)
        if version.isdecimal() and len(version) < 9 and int(version) > VERSION:
            raise NewerFormatError(where, version, VERSION)
        commit = member(definition.get("externalParameters"), "commit", str)
        builder = member(predicate.get("runDetails"), "builder", dict)
        if self._git.prefix is None or self._git.commit_named(commit) != commit:
            fetch = "git fetch --unshallow" if self._git.is_shallow else "git fetch"
            raise FormatError(f"cannot be checked: git knows no commit {commit}; try `{fetch}`")
        expected = self._statement(arch, commit, member(builder.get("version"), "krepro", str))
        if statement.get("subject") != expected["subject"]:
            raise FormatError("names other files or digests than the shard has")
        if statement != expected:
            raise FormatError("names other sources, objects or tools than the locks record")
        if commit not in self._differences:
            self._differences[commit] = differences(self._history, commit, self._recorded(commit))
        for folder in self._selection.shards[arch]:
            if path := self._differences[commit].get(folder):
                raise FormatError(
                    f"names the commit {commit}, whose {path} did not make this shard"
                )

    def _recorded(self, commit: str | None) -> dict[Folder, Lock]:
        """The locks here. For one that was only upgraded since a commit, that commit's."""
        if commit not in self._locks:
            self._locks[commit] = {}
            for folder in self._selection.folders:
                lock = self._workspace.lock(folder)
                assert lock is not None
                with contextlib.suppress(FormatError):
                    old = self._history.lock(commit, folder) if commit else None
                    if (
                        old
                        and old_formats.is_upgrade(old, lock)
                        and _shipped(old) == _shipped(lock)
                    ):
                        lock = old
                self._locks[commit][folder] = lock
        return self._locks[commit]

    def _sources(self, folders: list[Folder], commit: str) -> dict[str, str]:
        paths = {params.FILE}
        old_locks = {}
        for folder in folders:
            op = self._workspace.ops[folder.op_path]
            lock = self._recorded(commit)[folder]
            paths |= {op.file, folder.lock, *files_of(lock.inputs), *op.shipped_files}
            if folder.target in op.tunings:
                paths.add(op.tuning_file(folder.target))
            if lock.recipe.toolchain:
                paths.add(lock.recipe.toolchain.requirements)
            if lock is not self._workspace.lock(folder):
                old_locks[folder.lock] = source_digest(self._git.read(commit, folder.lock) or b"")
        digests = {path: self._workspace.source_digest(path) for path in sorted(paths)} | old_locks
        return {path: digest for path, digest in digests.items() if digest}

    def _statement(self, arch: str, commit: str, krepro_version: str) -> Json:
        folders = self._selection.shards[arch]
        files = {}
        shard = loader_root(self._prefix) / arch
        for name, place in receipts.own_files(shard, self._workspace.params.archive).items():
            if not name.endswith(SIDECAR_SUFFIX):  # those are not installed
                files[f"{arch}/{name}"] = sha256(read_if_present(place) or b"")
        return statement_of(
            arch=arch,
            commit=commit,
            folders=[folder.path for folder in folders],
            files=files,
            sources=self._sources(folders, commit),
            krepro_version=krepro_version,
        )


def _shipped(lock: Lock) -> list[object]:
    objects = {name: (each.sha256, each.priority, each.spec) for name, each in lock.objects.items()}
    return [lock.recipe, objects]
