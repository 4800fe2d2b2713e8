"""What the pipeline asks of a worker. A job goes in as JSON; one line a task comes back."""

import enum
import hashlib
import json
import os
from typing import Any, TypedDict

Json = dict[str, Any]
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


class Gap(enum.StrEnum):
    """Why an object may depend on more than its recorded inputs."""

    UNOBSERVED = "unobserved"
    OUTSIDE = "outside"  # it read a file from beyond the workspace
    CREATED = "created"  # it made a file that it had looked for, which the next compile will find


class Row(TypedDict):
    spec: Json
    cells: dict[str, str]  # the text of each field that came from a table
    is_recorded: bool  # a lock holds it, so it was accepted once, by the rules of that day


class Task(TypedDict):
    id: int
    row: Row
    log: str
    # What is known of the stored object: `ir_sha256` to skip code generation, and so on.
    stored: Json


class Group(TypedDict):
    """The tasks of one op and target, which share an import of the kernel source."""

    folder: str
    target: str
    chip: str  # the target, or the first member of a generic one
    recipe_version: int
    settings: Json
    pins: dict[str, str]  # where this machine keeps each pinned library
    llvm_flavor: str | None
    identity: str  # digest of the toolchain, the pins and the recipe
    repository: str  # the folder whose files are all inputs: the workspace, or one above it
    outputs: list[str]  # every target's folder in the workspace
    seconds: int
    megabytes: int
    tasks: list[Task]


class Job(TypedDict):
    adapter: str
    action: str
    root: str
    scratch: str
    cache: str | None
    is_observed: bool
    writable: list[str] | None  # if given, a compile is confined to writing there and in `scratch`
    groups: list[Group]


class BuildError(Exception):
    """An object cannot be built, for a reason that needs no traceback."""


class RefusedError(BuildError):
    """The op's own spec class or support predicate rejects a row."""


def canonical(value: object) -> str:
    return _CANONICAL.encode(value)


def digest_of(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def pinned_parts(path: str) -> list[str]:
    """What a pin covers. Of a rocKE checkout, only what gets imported: the rest changes all the time."""
    parts = [f"{path}/platform/python", f"{path}/library"]
    return parts if os.path.isdir(parts[0]) else [path]


def code_key(ir_sha256: str) -> str:
    """Where the cache keeps an object. Under the IR's own digest lie those made unobserved."""
    return digest_of(["observed", ir_sha256])


def source_digest(content: bytes) -> str:
    """SHA-256 with LF line endings, as pins, statements and version 1 locks hold it."""
    if b"\0" not in content:
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()
