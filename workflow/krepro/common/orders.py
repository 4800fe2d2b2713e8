"""What the pipeline asks of a worker. A job goes in as JSON; one line a task comes back."""

from typing import TypedDict

from krepro.common import Json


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
