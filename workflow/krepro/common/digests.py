"""SHA-256 digests, by which krepro tells whether two things are the same."""

import hashlib
import json
from collections.abc import Iterable

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def sha256(content: bytes) -> str:
    """Return the SHA-256 of some bytes, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def sha256_of_parts(parts: Iterable[bytes]) -> str:
    """Return the SHA-256 that some bytes would have if they were joined."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def canonical(value: object) -> str:
    """Return the canonical JSON text of a value. Unlike `==`, it tells 1, 1.0 and True apart."""
    return _CANONICAL.encode(value)


def digest_of(value: object) -> str:
    """Return the digest of a value's canonical JSON text."""
    return sha256(canonical(value).encode())


def source_digest(content: bytes) -> str:
    """Return the digest of a file, with CRLF read as LF unless the file is binary.

    Attestation statements and version 1 locks use this digest.
    """
    if b"\0" not in content:
        content = content.replace(b"\r\n", b"\n")
    return sha256(content)
