"""What a worker gives back: one answer to each question.

Answers travel as JSON and never as pickles, since they come from a process that ran a kernel's code.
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

# Part of the key of each answer in the cache. Change it with any change to these classes.
FORM = "answers 5"


@dataclass(frozen=True)
class Failed:
    """The work could not be done, or its result is wrong."""

    cause: str
    is_refusal: bool = False  # the op itself does not take the row
    is_of_the_reference: bool = False  # a case is wrong, whatever the kernel does
    output: str = ""  # what the process printed


@dataclass(frozen=True)
class Done:
    """All went well, and there is nothing more to say."""


@dataclass(frozen=True)
class Observation:
    """What some work learned from the workspace."""

    inputs: Inputs
    gap: Gap | None
    warnings: tuple[str, ...]
    left_behind: tuple[str, ...] = ()  # new files and folders, which the next compile will find
    packages: tuple[str, ...] = ()  # of the toolchain, that it used and that were not hashed first


@dataclass(frozen=True)
class Definition:
    """Where a function or a class is defined."""

    module: str
    qualname: str
    sha256: str  # of its file


@dataclass(frozen=True)
class Definitions:
    """Those of a builder and of its spec class."""

    builder: Definition
    spec: Definition


@dataclass(frozen=True, kw_only=True)
class Compiled:
    """An object, with all that its compile learned."""

    row: Json  # with a table's cell as text where its field is text
    spec: Json
    symbol: str | None  # of the kernel that descriptors name, if the source says which
    ir_sha256: str
    code: bytes
    definitions: Definitions | None = None
    launches: tuple[Launch, ...] = ()  # as they were traced
    listings: Json = field(default_factory=dict)  # those that were asked for, by kind
    observation: Observation


@dataclass(frozen=True)
class Skipped:
    """The op's predicate refuses the row, and op.yaml says to go on without it."""

    reason: str
    observation: Observation


@dataclass(frozen=True)
class CannotRun:
    """The kernel uses something that the engine does not model."""

    reason: str


@dataclass(frozen=True)
class CasePassed:
    """A case gave the expected results, on all of its workgroups or on a sample."""

    workgroups: int
    workgroups_run: int
    microseconds: float | None = None  # if it was timed
    allowed: tuple[str, ...] = ()  # the hazards that were not looked for
    symbols: tuple[str, ...] = ()  # of the kernels that ran


@dataclass(frozen=True)
class CaseResult:
    """How one case of a reference went."""

    name: str
    outcome: CasePassed | CannotRun | Failed


@dataclass(frozen=True)
class CasesRun:
    """Every case of a reference has had its turn."""

    results: tuple[CaseResult, ...]
    observation: Observation
    microseconds: float | None = None  # of those that count for tuning

    @property
    def has_passed(self) -> bool:
        return all(isinstance(case.outcome, CasePassed) for case in self.results)


NumericsAnswer = CasesRun | CannotRun | Failed


@dataclass(frozen=True)
class Reply:
    """An answer, and the question that it belongs to."""

    number: int
    answer: Done | Compiled | Skipped | NumericsAnswer
    log_number: int  # whose log explains it: a source that does not import fails its whole group


_CLASSES = {name: each for name, each in dict(globals()).items() if dataclasses.is_dataclass(each)}
_CLASSES |= {each.__name__: each for each in (Call, Parameter)}  # the parts of a launch


def encode(value: object) -> bytes:
    """One line, without its end, for any of the classes above or a tuple of them."""
    return json.dumps(_tagged(value)).encode()


def decode(line: bytes) -> Any:
    return _untagged(json.loads(line))


def _tagged(value: Any) -> Any:
    """JSON has fewer types than Python, so all but its scalars become `[tag, content]`."""
    if dataclasses.is_dataclass(value):
        fields = {name: _tagged(item) for name, item in vars(value).items()}
        return [type(value).__name__, fields]
    match value:
        case Gap():
            return ["gap", value]
        case bytes():
            return ["bytes", base64.b64encode(value).decode()]
        case frozenset():
            return ["inputs", inputs.to_json(value)]
        case tuple():
            return ["tuple", [_tagged(item) for item in value]]
        case dict():
            return ["json", value]
    return value


def _untagged(value: Any) -> Any:
    match value:
        case ["gap", name]:
            return Gap(name)
        case ["bytes", text]:
            return base64.b64decode(text)
        case ["inputs", keys]:
            return inputs.from_json(keys)
        case ["tuple", items]:
            return tuple(_untagged(item) for item in items)
        case ["json", document]:
            return document
        case [tag, fields]:
            answer_class: Any = _CLASSES[tag]
            return answer_class(**{name: _untagged(item) for name, item in fields.items()})
    return value
