"""The engine that launches an object on a real GPU, through HIP, as hipDNN's provider does."""

import contextlib
import ctypes
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from krepro.authoring.numerics import POISON, Array, Tensor
from krepro.common.hip import Hip, HipError
from krepro.common.requests import EngineSettings, NumericsCheck
from krepro.engines.buffers import Buffer, describe_invalid_access
from krepro.engines.interface import (
    CannotRunError,
    Conditions,
    Device,
    Engine,
    KernelFaultError,
    PreparedLaunch,
)

_WARM_UP_RUNS = 3
_TIMED_RUNS = 21
# Each buffer on the device has this many bytes of poison on either side, which show an
# out-of-bounds write.
_MARGIN = 4096

# The values of `hipMemcpyKind`.
_HOST_TO_DEVICE, _DEVICE_TO_HOST = 1, 2
# The values of `HIP_LAUNCH_PARAM_*`, which are the keys in a launch's `extra` array.
_BUFFER_POINTER, _BUFFER_SIZE, _END = 1, 2, 3

# The errors that a kernel causes. Any other error, such as a device that is busy or out of memory,
# says nothing about the kernel.
_KERNEL_FAULTS = (
    "hipErrorAssert",
    "hipErrorIllegalAddress",
    "hipErrorInvalidImage",
    "hipErrorInvalidKernelFile",
    "hipErrorLaunchFailure",
    "hipErrorLaunchOutOfResources",
    "hipErrorNotFound",
)


class GpuEngine(Engine):
    """The engine that runs objects through HIP.

    HIP does not survive a fork, so the engine does not initialise it. Each case's process does.
    """

    def __init__(self, settings: EngineSettings) -> None:
        assert settings.library is not None
        self._library = settings.library

    def load(self, check: NumericsCheck) -> list[Device]:
        assert check.code is not None
        return [HipModule(self._library, check.code)]


class HipModule(Device):
    """An object that is loaded into HIP on first use, and unloaded when the case's process ends."""

    can_sample = False

    def __init__(self, library: str, code: bytes) -> None:
        super().__init__()
        self._library = library
        self._code = code
        self._module: ctypes.c_void_p | None = None

    def begin_case(self) -> None:
        super().begin_case()
        self.has_read_an_output = True  # Reads on a GPU cannot be observed, so assume the worst.

    def run(
        self,
        starts: Sequence[PreparedLaunch],
        buffers: Mapping[Tensor, Buffer],
        conditions: Conditions,
    ) -> None:
        with self._upload(buffers) as allocations:
            self._launch_all(self._prepare_calls(starts, allocations))
            self._hip.call("hipDeviceSynchronize")
            for tensor, buffer in buffers.items():
                self._download(allocations[tensor], buffer)

    def time(self, starts: Sequence[PreparedLaunch], buffers: Mapping[Tensor, Buffer]) -> float:
        """Return the median time of several runs in microseconds, measured with HIP's events."""
        times = []
        with self._upload(buffers) as allocations:
            calls = self._prepare_calls(starts, allocations)
            before = self._hip.handle("hipEventCreate")
            after = self._hip.handle("hipEventCreate")
            milliseconds = ctypes.c_float()
            for _ in range(_WARM_UP_RUNS + _TIMED_RUNS):
                self._hip.call("hipEventRecord", before, None)
                self._launch_all(calls)
                self._hip.call("hipEventRecord", after, None)
                self._hip.call("hipEventSynchronize", after)
                self._hip.call("hipEventElapsedTime", ctypes.byref(milliseconds), before, after)
                times.append(1000 * milliseconds.value)
        return statistics.median(times[_WARM_UP_RUNS:])

    @contextlib.contextmanager
    def _upload(self, buffers: Mapping[Tensor, Buffer]) -> Iterator[dict[Tensor, ctypes.c_void_p]]:
        """Copy each buffer to the device with its margins, and yield the allocations.

        Errors of HIP, also those in the `with` block, become KernelFaultError or CannotRunError.
        """
        try:
            if self._module is None:
                self._hip = Hip(self._library)
                self._module = self._hip.handle("hipModuleLoadData", self._code)
            allocations = {}
            for tensor, buffer in buffers.items():
                padded = _with_margins(buffer)
                allocations[tensor] = self._hip.handle("hipMalloc", ctypes.c_size_t(padded.size))
                self._copy(allocations[tensor], _pointer_to(padded), padded.size, _HOST_TO_DEVICE)
            yield allocations
            for allocation in allocations.values():
                self._hip.call("hipFree", allocation)
        except OSError as error:
            raise CannotRunError(str(error)) from None
        except HipError as error:
            if error.name in _KERNEL_FAULTS:
                raise KernelFaultError(str(error)) from None
            raise CannotRunError(str(error)) from None

    def _download(self, allocation: ctypes.c_void_p, buffer: Buffer) -> None:
        """Copy a buffer back from the device, and check that no margin or input was written."""
        actual = np.empty(buffer.size + 2 * _MARGIN, np.uint8)
        self._copy(_pointer_to(actual), allocation, actual.size, _DEVICE_TO_HOST)
        if buffer.is_writable:
            buffer.bytes[:] = actual[_MARGIN:-_MARGIN]
        changed = np.flatnonzero(actual != _with_margins(buffer))
        if changed.size:
            place = describe_invalid_access(buffer.name, buffer.size, int(changed[0]) - _MARGIN)
            raise KernelFaultError(f"a kernel wrote {place}")

    def _copy(self, target: ctypes.c_void_p, source: ctypes.c_void_p, size: int, kind: int) -> None:
        self._hip.call("hipMemcpy", target, source, ctypes.c_size_t(size), kind)

    def _prepare_calls(
        self, starts: Sequence[PreparedLaunch], allocations: Mapping[Tensor, ctypes.c_void_p]
    ) -> list["_LaunchCall"]:
        """Return a call for each launch whose grid is not empty."""
        addresses = {}
        for tensor, allocation in allocations.items():
            addresses[tensor] = (allocation.value or 0) + _MARGIN
        calls = []
        for start in starts:
            if min(start.grid) > 0:
                symbol = start.kernel.symbol.encode()
                function = self._hip.handle("hipModuleGetFunction", self._module, symbol)
                calls.append(_LaunchCall(function, start, start.segment(addresses)))
        return calls

    def _launch_all(self, calls: Sequence["_LaunchCall"]) -> None:
        for call in calls:
            self._hip.call("hipModuleLaunchKernel", *call.arguments)


class _LaunchCall:
    """The arguments of one call to `hipModuleLaunchKernel`, with the memory that they point to.

    HIP gets only the kernel's explicit arguments, and adds the hidden ones itself.
    """

    def __init__(
        self, function: ctypes.c_void_p, start: PreparedLaunch, segment: bytearray
    ) -> None:
        ends = [argument.offset + argument.size for argument in start.kernel.arguments]
        self._segment = ctypes.create_string_buffer(bytes(segment))
        self._size = ctypes.c_size_t(max(ends, default=0))
        extra = (ctypes.c_void_p * 5)(
            _BUFFER_POINTER,
            ctypes.addressof(self._segment),
            _BUFFER_SIZE,
            ctypes.addressof(self._size),
            _END,
        )
        sizes = [int(size) for size in (*start.grid, *start.block, start.dynamic_lds)]
        stream = kernel_params = None
        self.arguments = (function, *sizes, stream, kernel_params, extra)


def _with_margins(buffer: Buffer) -> Array:
    return np.pad(buffer.bytes, _MARGIN, constant_values=POISON)


def _pointer_to(array: Array) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)
