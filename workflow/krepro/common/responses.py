"""The responses that a worker sends back, one for each request of `common/requests.py`.

Responses are encoded as JSON and never as pickles, because they come from a process that has run a
kernel's code.
"""

import base64
import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from krepro.common import Json, inputs
from krepro.common.expression import Call
from krepro.common.inputs import Gap, Inputs
from krepro.common.launch import Launch, Parameter

# This is part of the cache key of every cached result. Change it whenever these classes change.
RESPONSE_FORMAT = "responses 7"


@dataclass(frozen=True)
class Failed:
    """A result that says that the work could not be done, or that its output is wrong."""

    cause: str
    is_refusal: bool = False  # the op itself rejects the row
    is_reference_error: bool = False  # the fault is in the reference, and not in the kernel
    output: str = ""  # what the process printed


@dataclass(frozen=True)
class Done:
    """A successful result that carries no data."""


@dataclass(frozen=True)
class Observation:
    """A record of what a compile or a check learned from the workspace."""

    inputs: Inputs
    gap: Gap | None
    warnings: tuple[str, ...]
    left_behind: tuple[str, ...] = ()  # files and folders it created, which the next compile sees
    packages: tuple[str, ...] = ()  # toolchain packages that were used without being hashed first


@dataclass(frozen=True)
class Definition:
    """The place where a function or a class is defined."""

    module: str
    qualname: str
    sha256: str  # the digest of the module's file


@dataclass(frozen=True)
class Definitions:
    """The places where a builder and its spec class are defined."""

    builder: Definition
    spec: Definition


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """A compiled object, with everything that was recorded during its compile."""

    row: Json  # a table's cell stays text here if the spec's field is text
    spec: Json
    symbol: str | None  # the kernel that descriptors name, if the source says which
    ir_sha256: str
    code: bytes
    definitions: Definitions | None = None
    launches: tuple[Launch, ...] = ()  # as traced from the source
    listings: Json = field(default_factory=dict)  # the requested listings, by kind
    observation: Observation


@dataclass(frozen=True)
class Skipped:
    """A result for a row that the op's predicate refuses, where op.yaml says to skip such rows."""

    reason: str
    observation: Observation


@dataclass(frozen=True)
class CannotRun:
    """A result for a kernel that uses something that the engine does not model."""

    reason: str


@dataclass(frozen=True)
class CasePassed:
    """A result for a case that gave the expected output, on all workgroups or on a sample."""

    workgroups: int
    workgroups_run: int
    microseconds: float | None = None  # None unless the case was timed
    allowed: tuple[str, ...] = ()  # the hazards that the case allows, which were not checked
    symbols: tuple[str, ...] = ()  # the kernels that ran


@dataclass(frozen=True)
class CaseResult:
    """The outcome of one case of a reference."""

    name: str
    outcome: CasePassed | CannotRun | Failed


@dataclass(frozen=True)
class CasesRun:
    """The outcomes of all the cases of a reference."""

    results: tuple[CaseResult, ...]
    observation: Observation
    microseconds: float | None = None  # the time of the cases that count for tuning

    @property
    def has_passed(self) -> bool:
        return all(isinstance(case.outcome, CasePassed) for case in self.results)


@dataclass(frozen=True)
class Uncovered:
    """A result for an object that the reference says it does not cover. No case ran."""

    reason: str
    observation: Observation


NumericsOutcome = CasesRun | Uncovered | CannotRun | Failed


@dataclass(frozen=True)
class Response:
    """A result, with the number of the request that it belongs to."""

    number: int
    result: Done | Compiled | Skipped | NumericsOutcome
    # The request whose log explains the result. It differs from `number` when a source cannot be
    # imported, because that fails the whole group at once.
    log_number: int


# The only classes that `decode` will create: this module's dataclasses, and the parts of a launch.
_CLASSES = {name: cls for name, cls in dict(globals()).items() if dataclasses.is_dataclass(cls)}
_CLASSES |= {cls.__name__: cls for cls in (Call, Parameter)}


def encode(value: object) -> bytes:
    """Encode one of this module's classes, or a tuple of them, as a line with no newline."""
    return json.dumps(_add_tags(value)).encode()


def decode(line: bytes) -> Any:
    """Return the value that `encode` turned into this line."""
    return _resolve_tags(json.loads(line))


def _add_tags(value: Any) -> Any:
    """Convert a value to JSON data. Anything but a scalar becomes `[tag, content]`.

    The tags are needed because JSON has fewer types than Python.
    """
    if dataclasses.is_dataclass(value):
        fields = {name: _add_tags(item) for name, item in vars(value).items()}
        return [type(value).__name__, fields]
    match value:
        case Gap():
            return ["gap", value]
        case bytes():
            return ["bytes", base64.b64encode(value).decode()]
        case frozenset():
            return ["inputs", inputs.to_json(value)]
        case tuple():
            return ["tuple", [_add_tags(item) for item in value]]
        case dict():
            return ["json", value]
    return value


def _resolve_tags(value: Any) -> Any:
    """Convert JSON data that `_add_tags` made back to the original value."""
    match value:
        case ["gap", name]:
            return Gap(name)
        case ["bytes", text]:
            return base64.b64decode(text)
        case ["inputs", keys]:
            return inputs.from_json(keys)
        case ["tuple", items]:
            return tuple(_resolve_tags(item) for item in items)
        case ["json", document]:
            return document
        case [tag, fields]:
            tagged_class: Any = _CLASSES[tag]
            return tagged_class(**{name: _resolve_tags(item) for name, item in fields.items()})
    return value
