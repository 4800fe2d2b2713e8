"""Write and read the in-toto statements of a release, one for each architecture.

Each statement has the digests of its tarball, of the files in that, and of its SBOM. It also has the
release's id, a digest of all the statements, so that none fits into another release.
"""

import base64
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from krepro import __version__
from krepro.audit.attestations import signing
from krepro.audit.attestations.statement import build_statement
from krepro.common import Json
from krepro.common.digests import digest_of
from krepro.errors import FormatError, NewerFormatError
from krepro.formats import json_text, kpack
from krepro.formats.json_text import member
from krepro.formats.paths import stays_inside
from krepro.formats.sha256sums import DIGEST
from krepro.release import layout

VERSION = 1
MAX_BYTES = 128 << 20
_MAX_DEPTH = 16
_MAX_ARCHES = 128
_BUILD_TYPE = "urn:krepro:release:v"
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ENCODER = json.JSONEncoder(indent=2, sort_keys=True)
_NOT_AS_WRITTEN = "is not laid out as `krepro release` writes it, so it was edited"


class SignatureError(FormatError):
    """An error for a statement that the given key has not signed."""


@dataclass(frozen=True)
class Release:
    """The facts on which all statements of one release agree."""

    id: str
    commit: str
    arches: tuple[str, ...]
    key_id: str | None  # the signing key, by the statements' own word; None if they are unsigned


@dataclass(frozen=True)
class Statement:
    """What a release says about one architecture."""

    release: Release
    arch: str
    digest: str  # its part of the release's id
    folders: tuple[str, ...]
    tarball_sha256: str
    sbom_sha256: str
    files: dict[str, str]  # the digest of each file in the tarball, by place
    sidecars: dict[str, str]  # the same for the files that only a packed tree has
    zstd: str  # the version of libzstd that compressed the tarball


def draft(
    *,
    arch: str,
    arches: Sequence[str],
    commit: str,
    folders: Sequence[str],
    subjects: Mapping[str, str],
    sidecars: Mapping[str, str],
    sources: Mapping[str, str],
) -> Json:
    """Return one architecture's statement, still without the release's id."""
    document = build_statement(
        arch=arch,
        commit=commit,
        folders=folders,
        files=subjects,
        sources=sources,
        krepro_version=__version__,
    )
    definition = document["predicate"]["buildDefinition"]
    definition["buildType"] = f"{_BUILD_TYPE}{VERSION}"
    definition["externalParameters"]["architectures"] = list(arches)
    details = document["predicate"]["runDetails"]
    details["builder"]["version"]["libzstd"] = kpack.ZSTD_VERSION
    details["byproducts"] = [
        {"name": name, "digest": {"sha256": digest}} for name, digest in sidecars.items()
    ]
    return document


def finish(drafts: Mapping[str, Json], signer: Any) -> dict[str, bytes]:
    """Add the release's id to the drafts, and return each file's content by architecture.

    The statements are signed unless `signer` is None.
    """
    identifier = release_id({arch: digest_of(document) for arch, document in drafts.items()})
    contents = {}
    for arch, document in drafts.items():
        document["predicate"]["runDetails"]["metadata"] = {"invocationId": identifier}
        contents[arch] = _as_text(signing.sign(document, signer) if signer else document)
    return contents


def release_id(digests: Mapping[str, str]) -> str:
    """Return the id of the release whose statements have these digests, by architecture."""
    return digest_of(dict(digests))


def read(content: bytes, key: Any, where: str) -> Statement:
    """Parse a statement's file, and verify its signature unless `key` is None."""
    document = outer = json_text.read_untrusted_object(content)
    key_id = None
    if "payload" in outer:
        payload, key_id = _open_envelope(outer, key)
        document = json_text.read_untrusted_object(payload)
    elif key is not None:
        raise SignatureError("is not signed")
    _require_shallow(document)
    statement = _parse(document, key_id, where)
    # Neither a signature nor the release's id covers the white space.
    if not _is_text_of(content, outer):
        raise FormatError(_NOT_AS_WRITTEN)
    return statement


def _require_shallow(document: Json) -> None:
    """Refuse deep nesting, which would take long when the document is written again."""
    level: list[Any] = [document]
    for _ in range(_MAX_DEPTH):
        groups = (value.values() if isinstance(value, dict) else value for value in level)
        level = [value for group in groups for value in group if isinstance(value, dict | list)]
    if level:
        raise FormatError("is nested too deeply")


def _as_text(document: Json) -> bytes:
    return (_ENCODER.encode(document) + "\n").encode()


def _is_text_of(content: bytes, document: Json) -> bool:
    """Return whether `_as_text` gives this content, and stop at the first difference."""
    text = io.BytesIO(content)
    pieces = _ENCODER.iterencode(document)
    return (
        all(text.read(len(piece)) == piece.encode() for piece in pieces) and text.read(2) == b"\n"
    )


def _open_envelope(envelope: Json, key: Any) -> tuple[bytes, str]:
    """Return the payload of an envelope that has one signature and nothing else, and its key's id."""
    signature = next(iter(member(envelope, "signatures", list)), None)
    fields = {name: member(signature, name, str) for name in ("keyid", "sig")}
    payload = _decode_base64(member(envelope, "payload", str))
    _decode_base64(fields["sig"])
    rest = {"payloadType": signing.PAYLOAD_TYPE, "signatures": [fields]}
    if envelope != {"payload": envelope["payload"], **rest}:
        raise FormatError("has more in its envelope than one statement and one signature")
    if key is not None:
        try:
            signing.read_payload(envelope, key)
        except FormatError as error:
            raise SignatureError(str(error)) from None
    return payload, fields["keyid"]


def _decode_base64(text: str) -> bytes:
    """Decode base64, and refuse every other spelling of the same bytes."""
    try:
        content = base64.b64decode(text)
    except ValueError:
        raise FormatError("has invalid base64 in its envelope") from None
    if base64.b64encode(content).decode() != text:
        raise FormatError(_NOT_AS_WRITTEN)
    return content


def _parse(document: Json, key_id: str | None, where: str) -> Statement:
    predicate = member(document, "predicate", dict)
    definition = member(predicate, "buildDefinition", dict)
    _require_known_version(member(definition, "buildType", str), where)
    parameters = member(definition, "externalParameters", dict)
    details = member(predicate, "runDetails", dict)
    metadata = member(details, "metadata", dict)
    identifier = member(metadata, "invocationId", str)
    if len(metadata) > 1 or not DIGEST.fullmatch(identifier):
        raise FormatError("lacks a valid 'metadata'")
    del details["metadata"]
    digest = digest_of(document)
    details["metadata"] = metadata

    arch, commit = member(parameters, "arch", str), member(parameters, "commit", str)
    arches = _strings(parameters, "architectures")
    if (
        arch not in arches
        or len(arches) > _MAX_ARCHES
        or not all(map(layout.ARCH.fullmatch, arches))
    ):
        raise FormatError("lacks a valid 'architectures'")
    if not _COMMIT.fullmatch(commit):
        raise FormatError("lacks a valid 'commit'")
    subjects = _digests(document, "subject")
    tarball = subjects.pop(layout.tarball_name(arch), None)
    sbom = subjects.pop(layout.sbom_name(arch), None)
    if not (tarball and sbom and subjects):
        raise FormatError("does not name a tarball, its files and an SBOM")
    versions = member(details.get("builder"), "version", dict)
    return Statement(
        release=Release(identifier, commit, arches, key_id),
        arch=arch,
        digest=digest,
        folders=_strings(parameters, "folders"),
        tarball_sha256=tarball,
        sbom_sha256=sbom,
        files=_by_place(subjects, arch),
        sidecars=_by_place(_digests(details, "byproducts"), arch),
        zstd=member(versions, "libzstd", str),
    )


def _require_known_version(build_type: str, where: str) -> None:
    match = re.fullmatch(rf"{_BUILD_TYPE}([1-9][0-9]{{0,8}})", build_type)
    if match is None:
        raise FormatError("is not a statement of `krepro release`")
    if int(match[1]) > VERSION:
        raise NewerFormatError(where, match[1], VERSION)


def _strings(document: Json, key: str) -> tuple[str, ...]:
    values = member(document, key, list)
    if not all(isinstance(value, str) for value in values) or len(set(values)) < len(values):
        raise FormatError(f"lacks a valid {key!r}")
    return tuple(values)


def _digests(document: Json, key: str) -> dict[str, str]:
    """Return the SHA-256 of each of a list of resources, by name."""
    digests = {}
    for resource in member(document, key, list):
        name = member(resource, "name", str)
        digest = member(resource.get("digest"), "sha256", str)
        if name in digests or not DIGEST.fullmatch(digest):
            raise FormatError(f"lacks a valid {key!r}")
        digests[name] = digest
    return digests


def _by_place(digests: Mapping[str, str], arch: str) -> dict[str, str]:
    for name in digests:
        if not (stays_inside(name) and name.startswith(layout.CONTENT) and f"/{arch}/" in name):
            raise FormatError(f"names {name!r}, which is no file of a shard for {arch}")
    return {name.removeprefix(layout.CONTENT): digest for name, digest in digests.items()}
