"""What an engine is given, and what it offers. It launches kernels, and judges no value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from krepro.authoring.numerics import Array, Tensor, Triple
from krepro.common.kernel import Kernel
from krepro.common.orders import NumericsCheck
from krepro.engines.guarded_buffers import Buffer
from krepro.worker.actions import Context

EXTREMES = 3  # kinds of garbage: zero, and a huge number of either sign


class KernelFaultError(Exception):
    """The kernel did something wrong."""


class CannotRunError(Exception):
    """The kernel uses something that the engine does not model. That is never a pass."""


@dataclass(frozen=True)
class Subject:
    """The object to load."""

    check: NumericsCheck
    context: Context
    argument: Any  # from which its producer would emit it


@dataclass(frozen=True)
class Start:
    """One launch, with nothing left to work out."""

    kernel: Kernel
    grid: Triple
    block: Triple
    dynamic_lds: int
    sample: Sequence[Triple] | None  # the workgroups that are enough
    arguments: Sequence[Tensor | bytes]

    @property
    def workgroup_count(self) -> int:
        """Of those that are enough."""
        return math.prod(self.grid) if self.sample is None else len(self.sample)

    def segment(self, addresses: Mapping[Tensor, int]) -> bytearray:
        """The arguments in their places. The hidden ones are 0."""
        segment = bytearray(self.kernel.kernarg_segment_size)
        for value, (_, size, offset, _) in zip(self.arguments, self.kernel.arguments, strict=True):
            packed = addresses[value].to_bytes(8, "little") if isinstance(value, Tensor) else value
            segment += bytes(max(0, offset + size - len(segment)))
            segment[offset : offset + size] = packed
        return segment

    def workgroup_ids(self) -> Array:
        """A row of x, y and z for each."""
        ids = (
            np.indices(self.grid[::-1]).reshape(3, -1)[::-1].T
            if self.sample is None
            else self.sample
        )
        return np.ascontiguousarray(ids, dtype=np.uint32).reshape(-1, 3)


@dataclass(frozen=True)
class Conditions:
    """What a sound kernel's results do not depend on. An engine varies what it can of them."""

    is_backwards: bool = False  # workgroups and waves take their turns in reverse
    # The addresses of the instructions that find other garbage in what is not set. None means all.
    other_garbage: frozenset[int] | None = frozenset()
    extreme: int | None = None  # that all such garbage is. Otherwise it differs from place to place
    allowed: Collection[str] = ()  # the hazards that the case puts up with


class Device(ABC):
    """One loaded object."""

    can_sample = True  # it runs workgroups one by one, and so can leave some out
    sees_reads = False

    def __init__(self) -> None:
        # The instructions so far that have read such things, by address. Few engines can tell.
        self.garbage_readers: dict[int, str] = {}
        self.blank_readers: dict[int, str] = {}
        self.lacks_an_extreme = False  # an instruction read too little garbage to meet them all
        self.has_read_an_output = not self.sees_reads  # one that started as garbage

    @abstractmethod
    def run(
        self, starts: Sequence[Start], buffers: Mapping[Tensor, Buffer], conditions: Conditions
    ) -> None:
        """One launch after another. Raises KernelFaultError or CannotRunError."""

    def time(self, starts: Sequence[Start], buffers: Mapping[Tensor, Buffer]) -> float:
        """The microseconds that they take together."""
        raise CannotRunError("only a GPU can time it")


class Engine(ABC):
    """One way of running objects. It is made once, in the worker's server."""

    @abstractmethod
    def load(self, subject: Subject) -> Sequence[Device]:
        """One for each variant that it holds. Runs in the object's own process."""
