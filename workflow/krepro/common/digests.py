"""The digests by which krepro tells whether two things are the same. All are SHA-256."""

import hashlib
import json
import os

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
    """The digest of a file with LF line endings. Libraries, statements and version 1 locks use it."""
    if b"\0" not in content:
        content = content.replace(b"\r\n", b"\n")
    return sha256(content)


def covered_parts(library: str) -> list[str]:
    """The paths that a library's digest covers.

    Of a rocKE checkout that is only what gets imported, since the rest changes all the time.
    """
    parts = [f"{library}/platform/python", f"{library}/library"]
    return parts if os.path.isdir(parts[0]) else [library]
