"""What the pipeline asks of a worker. A job goes in as JSON; one line a task comes back."""

import hashlib
import json
from typing import Any, TypedDict

Json = dict[str, Any]
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


class Task(TypedDict):
    id: int
    spec: Json
    log: str
    # What is known of the stored object: `ir_sha256` to skip code generation, and so on.
    stored: Json


class Group(TypedDict):
    """The tasks of one op and target, which share an import of the kernel source."""

    folder: str
    target: str
    chip: str  # the target, or the first member of a generic one
    settings: Json
    pins: dict[str, str]  # where this machine keeps each pinned library
    llvm_flavor: str | None
    identity: str  # digest of the toolchain, the pins and the recipe
    seconds: int
    megabytes: int
    tasks: list[Task]


class Job(TypedDict):
    adapter: str
    action: str
    root: str
    scratch: str
    cache: str | None
    groups: list[Group]


class BuildError(Exception):
    """An object cannot be built, for a reason that needs no traceback."""


class RefusedError(BuildError):
    """The op's own spec class or support predicate rejects a row."""


def canonical(value: object) -> str:
    return _CANONICAL.encode(value)


def digest_of(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def source_digest(content: bytes) -> str:
    """SHA-256 of an input. Text counts the same with either line ending, as git may change it."""
    if b"\0" not in content:
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()
