"""The requests that the pipeline sends to a worker. `common/responses.py` has the responses.

Requests are pickled and sent to another version of Python, so paths are plain strings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.image import Image
from krepro.common.kernel import Kernel
from krepro.common.launch import Launch
from krepro.common.quirks import NO_QUIRKS, Quirks

END_OF_BATCH = b"end\n"  # the line that follows the last response of a batch


@dataclass(frozen=True)
class Limits:
    """The time and memory that one object's process may use."""

    seconds: int = 300
    memory_mb: int = 4096


@dataclass(frozen=True)
class Sandbox:
    """The files and folders that a confined worker may use, besides Python's and the system's."""

    readable: Sequence[str]
    writable: Sequence[str]


@dataclass(frozen=True)
class Row:
    """The values of one object, as `op.yaml` or a table gives them."""

    values: Json
    cells: Mapping[str, str]  # the text of each value that came from a table
    is_recorded: bool  # a lock holds the row, so it passed the validation of its own release
    quirks: Quirks = NO_QUIRKS  # the faults to repeat, to reproduce an earlier release's object


@dataclass(frozen=True)
class NumericsCheck:
    """A stored object to run, and the reference that says what it should compute."""

    reference: str  # the reference's path, relative to the op's folder
    sha256: str  # the object's digest, which makes the check's cache key specific to it
    kernels: tuple[Kernel, ...]
    launches: tuple[Launch, ...]
    max_lds_bytes: int  # the most LDS that one workgroup may use on the target, in bytes
    images: tuple[Image, ...] = ()  # for the machine engine
    code: bytes | None = None  # for the GPU engine
    is_timed: bool = False


@dataclass(frozen=True)
class EngineSettings:
    """The paths on this machine that a numerics engine needs."""

    cache: str | None = None  # the cache for the engine's own compiled code
    library: str | None = None  # LLVM's shared library, or HIP's
    fallback_zig: str | None = None  # the zig to use if the toolchain has none


@dataclass(frozen=True)
class Request:
    """A request to validate, compile or check one object."""

    number: int
    row: Row
    log: str  # the path of the file that receives the process's output
    check: NumericsCheck | None
    listings: tuple[str, ...]  # the listings to return with the object: `isa` or `ir`


@dataclass(frozen=True, kw_only=True)
class RequestGroup:
    """The requests for one op and target, which share one import of the kernel's source."""

    op_folder: str
    target: str
    chip: str  # the target, or the first member of a generic one
    recipe_version: int
    quirks: Quirks  # the same for every row of the group
    settings: Json  # the producer's own keys of op.yaml
    requirements: str  # the toolchain's requirements file, for messages
    libraries: Mapping[str, str]  # the path of each library on this machine
    options: Mapping[str, str]  # the other keys of `toolchain` that the lock records
    identity: str  # the digest of the producer, its recipe's version and the toolchain
    repository: str  # the folder whose files are all inputs: the workspace, or one above it
    outputs: tuple[str, ...]  # every target's folder in the workspace
    unpinned_packages: tuple[str, ...]  # installed in the toolchain, but not in its requirements
    unhashed_packages: tuple[str, ...]  # not hashed first, as the producer should not need them
    limits: Limits
    skips_refused_rows: bool
    with_line_tables: (
        bool  # The objects are then only for looking up addresses, and are never stored.
    )
    requests: tuple[Request, ...]


@dataclass(frozen=True, kw_only=True)
class BatchRequest:
    """A batch of requests for one worker, with the settings that apply to all of them."""

    adapter: str  # as `module:Class`
    action: str  # as `module:Class`
    root: str
    scratch: str
    environment: Mapping[str, str]  # the ops' variables, which a compiler may read on import
    is_observed: bool
    sandbox: Sandbox | None  # the sandbox that the worker was started in
    runs_in_foreground: bool  # the worker has the terminal, and no time limit
    debugs_errors: bool  # an error opens pdb, which needs the foreground
    engine: EngineSettings
    groups: tuple[RequestGroup, ...]
