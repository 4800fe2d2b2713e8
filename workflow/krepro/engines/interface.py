"""The interface that each engine implements.

An engine only launches kernels. The package `cases` prepares the launches and judges the results.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from krepro.authoring.numerics import Array, Tensor, Triple
from krepro.common.kernel import Kernel
from krepro.common.requests import NumericsCheck
from krepro.engines.buffers import Buffer

# The number of extreme values that uninitialised state can be given: zero, and a huge number of
# either sign.
EXTREME_COUNT = 3


class KernelFaultError(Exception):
    """The kernel did something wrong, such as an out-of-bounds access."""


class CannotRunError(Exception):
    """The engine cannot run the kernel, for example because it does not model an instruction.

    This says nothing against the kernel, but it never counts as a pass.
    """


class RaceLimitError(CannotRunError):
    """The check for races in global memory has run out of memory, and has stopped the run."""


class DeadlineError(Exception):
    """A run was stopped because `Conditions.deadline` had passed."""


@dataclass(frozen=True)
class PreparedLaunch:
    """A validated launch, with its defaults filled in and its scalar arguments packed."""

    kernel: Kernel
    grid: Triple
    block: Triple
    dynamic_lds: int
    sample: Sequence[Triple] | None  # the workgroups that need to run, or None for all
    arguments: Sequence[Tensor | bytes]

    @property
    def workgroup_count(self) -> int:
        """The number of workgroups in the sample, or in the grid if there is no sample."""
        return math.prod(self.grid) if self.sample is None else len(self.sample)

    def segment(self, addresses: Mapping[Tensor, int]) -> bytearray:
        """Return the kernel's argument segment, with the hidden arguments left as zeros."""
        segment = bytearray(self.kernel.kernarg_segment_size)
        for value, argument in zip(self.arguments, self.kernel.arguments, strict=True):
            packed = addresses[value].to_bytes(8, "little") if isinstance(value, Tensor) else value
            end = argument.offset + argument.size
            if end > len(segment):
                segment += bytes(end - len(segment))
            segment[argument.offset : end] = packed
        return segment

    def workgroup_ids(self) -> Array:
        """Return the workgroups that need to run, as an array with a row (x, y, z) for each."""
        ids: Array = self.sample
        if ids is None:
            # Enumerating the grid as (z, y, x) makes x vary fastest.
            z_y_x = np.indices(self.grid[::-1]).reshape(3, -1)
            ids = z_y_x[::-1].T
        return np.ascontiguousarray(ids, dtype=np.uint32).reshape(-1, 3)


@dataclass(frozen=True)
class Conditions:
    """The conditions of one run, on which a correct kernel's results do not depend.

    Garbage is what a kernel reads from uninitialised registers, LDS or scratch. The GPU engine can
    control neither the garbage nor the order, and ignores these conditions.
    """

    # Whether workgroups and waves start in reverse order, and take turns at atomics.
    is_backwards: bool = False
    # The addresses of the instructions that read different garbage than they do by default. None
    # means all instructions.
    other_garbage: frozenset[int] | None = frozenset()
    # The index of the extreme value that those instructions read. If it is None, their garbage
    # varies from place to place.
    extreme: int | None = None
    allowed: Collection[str] = ()  # the hazards that the case allows
    deadline: float = math.inf  # the value of `time.monotonic()` at which the run is stopped


class Device(ABC):
    """An object that an engine has loaded, ready to be launched.

    The attributes collect what the engine has seen of uninitialised reads in the runs of one case.
    """

    can_sample = True  # whether it runs workgroups one by one, and so can leave some out

    def __init__(self) -> None:
        self.begin_case()

    def begin_case(self) -> None:
        """Forget what the runs of any earlier case have shown."""
        # A description of each instruction that has read garbage, by its address.
        self.garbage_readers: dict[int, str] = {}
        # A description of each instruction that has read an unset element of an output.
        self.blank_readers: dict[int, str] = {}
        # Whether some instruction read too little varied garbage to meet every extreme value.
        self.has_untried_extremes = False
        # Whether a kernel may have read from an output that started as garbage.
        self.has_read_an_output = False

    @abstractmethod
    def run(
        self,
        starts: Sequence[PreparedLaunch],
        buffers: Mapping[Tensor, Buffer],
        conditions: Conditions,
    ) -> None:
        """Run the launches one after another, and leave their results in `buffers`.

        Raises KernelFaultError, CannotRunError or DeadlineError.
        """

    def time(self, starts: Sequence[PreparedLaunch], buffers: Mapping[Tensor, Buffer]) -> float:
        """Return the time that the launches take together, in microseconds."""
        raise CannotRunError("only a GPU can time it")


class Engine(ABC):
    """A way of running objects. The worker's server creates it once for all objects of a batch."""

    # Whether a kernel can hang or damage the process that runs it, so that each case needs its own.
    needs_process_per_case = True

    def prepare(self, checks: Iterable[NumericsCheck]) -> None:  # noqa: B027 - optional
        """Do the part of `load` whose results can also serve later objects. This never raises.

        `checks` has the next object and then those that follow it. This is called before each object,
        in the process from which the objects' own processes are forked.
        """

    @abstractmethod
    def load(self, check: NumericsCheck) -> Sequence[Device]:
        """Load an object, and return a device for each variant that the object holds.

        This is called in the object's own process.
        """
