"""The digests by which krepro tells whether two things are the same. All are SHA-256."""

import hashlib
import json

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False)


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def canonical(value: object) -> str:
    """The one spelling of a JSON value. Unlike `==`, it tells 1, 1.0 and True apart."""
    return _CANONICAL.encode(value)


def digest_of(value: object) -> str:
    """The digest of a JSON value."""
    return sha256(canonical(value).encode())


def source_digest(content: bytes) -> str:
    """The digest of a file with LF line endings. Statements and version 1 locks use it."""
    if b"\0" not in content:
        content = content.replace(b"\r\n", b"\n")
    return sha256(content)
