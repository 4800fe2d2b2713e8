"""The engine that launches an object on a real GPU, through HIP, as hipDNN's provider does."""

import contextlib
import ctypes
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from krepro.authoring.numerics import Array, Tensor
from krepro.common.hip import Hip, HipError
from krepro.common.orders import EngineOrder
from krepro.engines.guarded_buffers import MARGIN, Buffer
from krepro.engines.interface import (
    CannotRunError,
    Conditions,
    Device,
    Engine,
    KernelFaultError,
    Start,
    Subject,
)

WARM_UPS, TIMED_RUNS = 3, 21
_TO_DEVICE, _TO_HOST = 1, 2
_ARGUMENTS, _THEIR_SIZE, _END = 1, 2, 3  # the keys of a launch's `extra`
# Any other error, such as a device that is busy or out of memory, says nothing of the kernel.
_FAULTS_OF_A_KERNEL = (
    "hipErrorAssert",
    "hipErrorIllegalAddress",
    "hipErrorInvalidImage",
    "hipErrorInvalidKernelFile",
    "hipErrorLaunchFailure",
    "hipErrorLaunchOutOfResources",
    "hipErrorNotFound",
)


class GpuEngine(Engine):
    """HIP does not survive a fork, so each case's process starts it for itself."""

    def __init__(self, order: EngineOrder) -> None:
        assert order.library is not None
        self._library = order.library

    def load(self, subject: Subject) -> list[Device]:
        assert subject.check.code is not None
        return [Module(self._library, subject.check.code)]


class Module(Device):
    """One object. The end of the case's process unloads it."""

    can_sample = False

    def __init__(self, library: str, code: bytes) -> None:
        super().__init__()
        self._library = library
        self._code = code
        self._module: ctypes.c_void_p | None = None

    def run(
        self, starts: Sequence[Start], buffers: Mapping[Tensor, Buffer], conditions: Conditions
    ) -> None:
        with self._on_the_device(buffers) as places:
            self._launch_all(self._prepared(starts, places))
            self._hip.call("hipDeviceSynchronize")
            for tensor, buffer in buffers.items():
                copy = np.empty(buffer.size + 2 * MARGIN, np.uint8)
                self._copy(_pointer_to(copy), places[tensor], copy.size, _TO_HOST)
                if place := buffer.take_back(copy):
                    raise KernelFaultError(f"a kernel wrote {place}")

    def time(self, starts: Sequence[Start], buffers: Mapping[Tensor, Buffer]) -> float:
        """The median of several runs, each between two of the GPU's own events."""
        times = []
        with self._on_the_device(buffers) as places:
            launches = self._prepared(starts, places)
            before, after = (self._hip.handle("hipEventCreate") for _ in range(2))
            milliseconds = ctypes.c_float()
            for _ in range(WARM_UPS + TIMED_RUNS):
                self._hip.call("hipEventRecord", before, None)
                self._launch_all(launches)
                self._hip.call("hipEventRecord", after, None)
                self._hip.call("hipEventSynchronize", after)
                self._hip.call("hipEventElapsedTime", ctypes.byref(milliseconds), before, after)
                times.append(1000 * milliseconds.value)
        return statistics.median(times[WARM_UPS:])

    @contextlib.contextmanager
    def _on_the_device(
        self, buffers: Mapping[Tensor, Buffer]
    ) -> Iterator[dict[Tensor, ctypes.c_void_p]]:
        """Where a copy of each buffer lies, between its margins."""
        try:
            if self._module is None:
                self._hip = Hip(self._library)
                self._module = self._hip.handle("hipModuleLoadData", self._code)
            places = {}
            for tensor, buffer in buffers.items():
                copy = buffer.with_margins()
                places[tensor] = self._hip.handle("hipMalloc", ctypes.c_size_t(copy.size))
                self._copy(places[tensor], _pointer_to(copy), copy.size, _TO_DEVICE)
            yield places
            for place in places.values():
                self._hip.call("hipFree", place)
        except OSError as error:
            raise CannotRunError(str(error)) from None
        except HipError as error:
            is_the_kernels = error.name in _FAULTS_OF_A_KERNEL
            raise (KernelFaultError if is_the_kernels else CannotRunError)(str(error)) from None

    def _copy(self, target: ctypes.c_void_p, source: ctypes.c_void_p, size: int, way: int) -> None:
        self._hip.call("hipMemcpy", target, source, ctypes.c_size_t(size), way)

    def _prepared(
        self, starts: Sequence[Start], places: Mapping[Tensor, ctypes.c_void_p]
    ) -> list["_Launch"]:
        addresses = {tensor: (place.value or 0) + MARGIN for tensor, place in places.items()}
        return [
            _Launch(
                self._hip.handle(
                    "hipModuleGetFunction", self._module, start.kernel.symbol.encode()
                ),
                start,
                start.segment(addresses),
            )
            for start in starts
            if min(start.grid)
        ]

    def _launch_all(self, launches: Sequence["_Launch"]) -> None:
        for launch in launches:
            self._hip.call("hipModuleLaunchKernel", *launch.arguments)


class _Launch:
    """The arguments of `hipModuleLaunchKernel`, and what they point to. HIP adds the hidden ones."""

    def __init__(self, function: ctypes.c_void_p, start: Start, segment: bytearray) -> None:
        ends = (argument.offset + argument.size for argument in start.kernel.arguments)
        self._segment = ctypes.create_string_buffer(bytes(segment))
        self._size = ctypes.c_size_t(max(ends, default=0))
        pointers = (ctypes.addressof(self._segment), ctypes.addressof(self._size))
        extra = (ctypes.c_void_p * 5)(_ARGUMENTS, pointers[0], _THEIR_SIZE, pointers[1], _END)
        sizes = (int(size) for size in (*start.grid, *start.block, start.dynamic_lds))
        self.arguments = (function, *sizes, None, None, extra)


def _pointer_to(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
