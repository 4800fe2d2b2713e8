"""An in-toto statement with SLSA v1 provenance for each shard, optionally signed with DSSE.

It names a commit, so it cannot be an output of a stage whose lock that commit holds. A statement
is a pure function of the shard and the commit, so the audit can make it again and compare.
"""

import contextlib
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from krepro import __version__
from krepro.common import Json
from krepro.common.digests import sha256, source_digest
from krepro.common.inputs import files_of
from krepro.errors import CheckFailedError, FormatError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import member
from krepro.model import params
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.lock import Lock, merged_inputs
from krepro.model.workspace import Workspace
from krepro.operations.audit import signing
from krepro.operations.audit.committed import differences, untracked_inputs
from krepro.operations.history.revisions import History
from krepro.operations.selection import Selection
from krepro.operations.shards.layout import LOADER_ROOT, SIDECAR_SUFFIX
from krepro.operations.shards.outputs import shown
from krepro.operations.survey.folders import left_out, ops_among
from krepro.storage.files import list_files, read_if_present, write_atomically

FOLDER = "build/attestations"
VERSION = 1
BUILD_TYPE = "urn:krepro:shard:v"
_PREDICATE_TYPE = "https://slsa.dev/provenance/v1"
_SUFFIX = ".intoto.json"


class Attestor:
    def __init__(
        self, workspace: Workspace, selection: Selection, prefix: Path, folder: Path
    ) -> None:
        self._workspace, self._selection, self._prefix, self._folder = (
            workspace,
            selection,
            prefix,
            folder,
        )
        self._history = History(workspace)
        self._git = self._history.git
        self._records: dict[str | None, dict[Folder, Lock]] = {}
        self._differences: dict[str, dict[Folder, str]] = {}

    def obstacles(self) -> list[Finding]:
        """Inputs that git does not have. The shards must have passed their check."""
        return list(untracked_inputs(self._workspace, self._recorded(None), "error"))

    def write(self, key: Path | None) -> list[Path]:
        signer = signing.signer_for(key) if key else None
        commit = self._git.resolve("HEAD")
        for finding in left_out(self._workspace):
            raise CheckFailedError(f"{finding.path}: {finding.message}; run `{finding.repair}`")
        for path in ops_among(self._workspace, self._git.files(commit)):
            if path not in self._workspace.ops:
                raise CheckFailedError(
                    f"{path}: is an op of HEAD, which the statement names, but is not here; "
                    "restore it, or commit its removal"
                )
        for path in differences(self._history, commit, self._recorded(None)).values():
            raise CheckFailedError(
                f"{path}: differs from HEAD, which the statement names; commit it"
            )
        statements = {
            arch: self._statement(arch, commit, __version__) for arch in self._selection.shards
        }
        for arch, statement in statements.items():
            document = signing.sign(statement, signer) if signer else statement
            write_atomically(self._folder / f"{arch}{_SUFFIX}", json_text.indented(document))
        return [self._folder / f"{arch}{_SUFFIX}" for arch in statements]

    def verify(self, public_key: Path | None, *, is_required: bool) -> Iterator[Finding]:
        """With a key, every statement must be one that it signed."""
        key = signing.public_key(public_key) if public_key else None
        for arch in self._selection.shards:
            path = self._folder / f"{arch}{_SUFFIX}"
            content, where = read_if_present(path), shown(self._workspace, path)
            repair = "krepro attest" + self._selection.flags
            repair += (
                ""
                if self._folder == self._workspace.root / FOLDER
                else f" --attestations {shlex.quote(str(self._folder))}"
            )
            repair += ' --key "$KREPRO_SIGNING_KEY"' if key else ""
            if content is None:
                if is_required:
                    yield Finding("attestation-missing", where, "does not exist", repair)
                continue
            try:
                document = json_text.read_object(content)
                statement = (
                    signing.open_envelope(document, key)
                    if key or "payload" in document
                    else document
                )
                self._compare(arch, statement, where)
            except FormatError as error:
                yield Finding("attestation-invalid", where, str(error), repair)
            else:
                if "payload" in document and key is None:
                    message = "is signed, but no key was given to check the signature"
                    yield Finding(
                        "attestation-unverified",
                        where,
                        message,
                        "krepro audit --key PUBLIC.pem",
                        "warning",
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
        if commit not in self._records:
            self._records[commit] = {}
            for folder in self._selection.folders:
                record = self._workspace.record(folder)
                assert record is not None
                with contextlib.suppress(FormatError):
                    old = self._history.record(commit, folder) if commit else None
                    if old and old.version < record.version and _shipped(old) == _shipped(record):
                        record = old
                self._records[commit][folder] = record
        return self._records[commit]

    def _sources(self, folders: list[Folder], commit: str) -> dict[str, str]:
        paths, old_locks = {params.FILE}, {}
        for folder in folders:
            op, record = self._workspace.ops[folder.op_path], self._recorded(commit)[folder]
            paths |= {op.file, folder.lock, *files_of(merged_inputs(record.objects))}
            if "lock" in record.recipe.toolchain:
                paths.add(record.recipe.toolchain["lock"])
            if record is not self._workspace.record(folder):
                old_locks[folder.lock] = source_digest(self._git.read(commit, folder.lock) or b"")
        digests = {path: self._workspace.source_digest(path) for path in sorted(paths)} | old_locks
        return {path: digest for path, digest in digests.items() if digest}

    def _statement(self, arch: str, commit: str, krepro_version: str) -> Json:
        from google.protobuf import json_format
        from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
        from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
        from in_toto_attestation.v1.statement import Statement

        folders = self._selection.shards[arch]
        dependencies: list[Json] = [{"name": "workspace", "digest": {"gitCommit": commit}}]
        dependencies += [
            {"name": p, "digest": {"sha256": d}} for p, d in self._sources(folders, commit).items()
        ]
        provenance = {
            "buildDefinition": {
                "buildType": f"{BUILD_TYPE}{VERSION}",
                "externalParameters": {
                    "commit": commit,
                    "arch": arch,
                    "folders": [f.path for f in folders],
                },
                "resolvedDependencies": dependencies,
            },
            "runDetails": {
                "builder": {"id": "urn:krepro:builder", "version": {"krepro": krepro_version}}
            },
        }
        subjects = [
            ResourceDescriptor(
                name=name, digest={"sha256": sha256(read_if_present(entry.path) or b"")}
            ).pb
            for name, entry in list_files(self._prefix / LOADER_ROOT / arch, f"{arch}/").items()
            if not name.endswith(SIDECAR_SUFFIX)  # those are not installed
        ]
        predicate: Any = json_format.MessageToDict(json_format.ParseDict(provenance, Provenance()))
        statement = Statement(subjects, _PREDICATE_TYPE, predicate)
        if subjects:
            statement.validate()
        # Protocol buffers keep a mapping's keys in no fixed order.
        document: Json = json.loads(
            json.dumps(json_format.MessageToDict(statement.pb), sort_keys=True)
        )
        return {"subject": []} | document if not subjects else document


def _shipped(record: Lock) -> list[object]:
    objects = {
        name: (each.sha256, each.priority, each.knobs) for name, each in record.objects.items()
    }
    return [record.recipe, objects]
