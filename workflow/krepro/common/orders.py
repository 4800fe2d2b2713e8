"""What the pipeline asks of a worker. `answers.py` has what comes back.

An order travels as a pickle to another version of Python, so its paths are plain text.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.image import Image
from krepro.common.kernel import Kernel
from krepro.common.launch import Launch
from krepro.common.quirks import NO_QUIRKS, Quirks

END_OF_AN_ORDER = b"end\n"  # the line that follows its last reply


@dataclass(frozen=True)
class Limits:
    """The most that one object's process may take."""

    seconds: int = 300
    memory_mb: int = 4096


@dataclass(frozen=True)
class Sandbox:
    """The files and folders that a confined worker may use, besides Python's and the system's."""

    readable: Sequence[str]
    writable: Sequence[str]


@dataclass(frozen=True)
class Row:
    """One object's values, as `op.yaml` or a table gives them."""

    values: Json
    cells: Mapping[str, str]  # the text of each value that came from a table
    is_recorded: bool  # a lock holds it, so it was accepted once, by the rules of that day
    quirks: Quirks = NO_QUIRKS  # to repeat, so that an earlier release's object comes out again


@dataclass(frozen=True)
class NumericsCheck:
    """A stored object, and the file that says what it should compute."""

    reference: str  # from the op's folder
    sha256: str
    kernels: tuple[Kernel, ...]
    launches: tuple[Launch, ...]
    most_lds: int  # that a workgroup of its target may have
    images: tuple[Image, ...] = ()  # for the machine engine
    code: bytes | None = None  # for the GPU
    is_timed: bool = False
    pinned_ir: str | None = None  # the digest of its IR, if the object is known not to reproduce


@dataclass(frozen=True)
class EngineOrder:
    """What an engine of `numerics/` needs of this machine."""

    cache: str | None = None  # for its own compiled code
    library: str | None = None  # LLVM's, or HIP's
    spare_zig: str | None = None  # for a toolchain that has none


@dataclass(frozen=True)
class Question:
    """One object to vet, compile or check."""

    number: int
    row: Row
    log: str
    check: NumericsCheck | None
    listings: tuple[str, ...]  # to give with the object: `isa` or `ir`


@dataclass(frozen=True, kw_only=True)
class Group:
    """The questions about one op and target, which share an import of the kernel source."""

    op_folder: str
    target: str
    chip: str  # the target, or the first member of a generic one
    recipe_version: int
    quirks: Quirks  # which all of its rows have
    settings: Json  # the producer's own keys of op.yaml
    libraries: Mapping[str, str]  # where this machine keeps each
    options: Mapping[str, str]  # the other keys of `toolchain` that the lock records
    identity: str  # the digest of the producer, its recipe's version and the toolchain
    repository: str  # the folder whose files are all inputs: the workspace, or one above it
    outputs: tuple[str, ...]  # every target's folder in the workspace
    unpinned_packages: tuple[str, ...]  # in the toolchain, but not in its requirements
    unhashed_packages: tuple[str, ...]  # that the producer is not expected to use
    limits: Limits
    skips_refused_rows: bool
    questions: tuple[Question, ...]


@dataclass(frozen=True, kw_only=True)
class Order:
    """All the work of one worker."""

    adapter: str  # as `module:Class`
    action: str  # likewise
    root: str
    scratch: str
    environment: Mapping[str, str]  # of its ops, for a compiler that reads it as it is imported
    is_observed: bool
    sandbox: Sandbox | None  # that it was started in
    is_in_the_foreground: bool  # it has the terminal, and no limit on time
    debugs_errors: bool  # in the foreground, with pdb
    engine: EngineOrder
    groups: tuple[Group, ...]
