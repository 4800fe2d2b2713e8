"""An in-toto statement with SLSA v1 provenance for each shard, optionally signed with DSSE.

It names a commit, so it cannot be an output of a stage whose lock that commit holds. A statement
is a pure function of the shard and the commit, so the audit can make it again and compare.
"""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from krepro import __version__
from krepro.errors import CheckFailedError, FormatError, KreproError, NewerFormatError
from krepro.formats import json_text
from krepro.formats.json_text import Json, member
from krepro.formats.sha256sums import sha256
from krepro.model import params
from krepro.model.finding import Finding
from krepro.model.folder import Folder
from krepro.model.record import merged_inputs
from krepro.model.workspace import Workspace
from krepro.operations.audit import signing
from krepro.operations.selection import Selection
from krepro.operations.shards.layout import LOADER_ROOT, SIDECAR_SUFFIX
from krepro.operations.shards.outputs import shown
from krepro.storage.files import list_files, read_if_present, write_atomically
from krepro.storage.git import Git
from krepro.worker.protocol import source_digest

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
        self._git = Git(workspace.root)
        self._committed: dict[tuple[str, str], str | None] = {}

    def write(self, key: Path | None) -> list[Path]:
        """The shards must have passed their check."""
        signer = signing.signer_for(key) if key else None
        commit = self._git.resolve("HEAD")
        statements = {
            arch: self._statement(arch, commit, __version__) for arch in self._selection.shards
        }
        for arch in statements:
            if path := self._uncommitted(arch, commit):
                raise CheckFailedError(
                    f"{path}: differs from HEAD, which the statement names; commit it"
                )
        for arch, statement in statements.items():
            document = signing.sign(statement, signer) if signer else statement
            write_atomically(self._folder / f"{arch}{_SUFFIX}", json_text.indented(document))
        return [self._folder / f"{arch}{_SUFFIX}" for arch in statements]

    def verify(self, public_key: Path | None) -> Iterator[Finding]:
        """With a key, every shard needs a statement that it signed."""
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
                if key:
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
        expected = self._statement(arch, commit, member(builder.get("version"), "krepro", str))
        if statement.get("subject") != expected["subject"]:
            raise FormatError("names other files or digests than the shard has")
        if statement != expected:
            raise FormatError("names other sources, objects or tools than the locks record")
        try:
            is_commit_id = self._git.resolve(commit) == commit
        except KreproError as error:
            raise FormatError(f"cannot be checked: {error}") from None
        if not is_commit_id or self._uncommitted(arch, commit):
            raise FormatError(f"names the commit {commit}, whose files did not make this shard")

    def _sources(self, folders: list[Folder]) -> dict[str, str]:
        paths = {params.FILE}
        for folder in folders:
            op, record = self._workspace.ops[folder.op_path], self._workspace.record(folder)
            assert record is not None
            paths |= {op.file, folder.lock, *merged_inputs(record.objects)}
            paths |= (
                {record.recipe.toolchain["lock"]} if "lock" in record.recipe.toolchain else set()
            )
        digests = {path: self._workspace.source_digest(path) for path in sorted(paths)}
        return {path: digest for path, digest in digests.items() if digest}

    def _uncommitted(self, arch: str, commit: str) -> str | None:
        for path, digest in self._sources(self._selection.shards[arch]).items():
            if (commit, path) not in self._committed:
                content = self._git.read(commit, path)
                self._committed[commit, path] = None if content is None else source_digest(content)
            # An input in a submodule is not in the commit, whose lock still holds its digest.
            is_held_by_lock = (
                not path.endswith((".yaml", ".lock.json")) and not self._committed[commit, path]
            )
            if self._committed[commit, path] != digest and not is_held_by_lock:
                return path
        return None

    def _statement(self, arch: str, commit: str, krepro_version: str) -> Json:
        from google.protobuf import json_format
        from in_toto_attestation.predicates.provenance.v1.provenance_pb2 import Provenance
        from in_toto_attestation.v1.resource_descriptor import ResourceDescriptor
        from in_toto_attestation.v1.statement import Statement

        folders = self._selection.shards[arch]
        dependencies: list[Json] = [{"name": "workspace", "digest": {"gitCommit": commit}}]
        dependencies += [
            {"name": p, "digest": {"sha256": d}} for p, d in self._sources(folders).items()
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
