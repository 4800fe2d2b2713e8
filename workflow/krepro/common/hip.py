"""The user's HIP library. The pipeline asks it for the device, and a worker launches through it."""

import ctypes
import re
from dataclasses import dataclass
from typing import Any

_NAME_BYTES = 256  # the first member of a device's properties
_MOST_PROPERTY_BYTES = 16 << 10


class HipError(Exception):
    """A call has failed."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name  # such as `hipErrorOutOfMemory`


@dataclass(frozen=True)
class Gpu:
    """The device that kernels run on: the first that HIP shows."""

    name: str
    arch: str

    def __str__(self) -> str:
        return f"{self.name} ({self.arch})"


class Hip:
    """Raises OSError if the library cannot be loaded."""

    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)
        if not hasattr(self._library, "hipModuleLaunchKernel"):
            raise OSError(f"{library} is not HIP's library")
        self._library.hipGetErrorName.restype = ctypes.c_char_p

    def call(self, function: str, *arguments: Any) -> None:
        if status := self._library[function](*arguments):
            name = self._library.hipGetErrorName(status).decode()
            raise HipError(f"{function} gave {name}", name)

    def handle(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        """For a function that makes something, and returns it through its first argument."""
        made = ctypes.c_void_p()
        self.call(function, ctypes.byref(made), *arguments)
        return made

    def gpu(self) -> Gpu:
        count = ctypes.c_int()
        self.call("hipGetDeviceCount", ctypes.byref(count))
        if count.value == 0:
            raise HipError("hipGetDeviceCount gave 0")
        # The struct has grown with HIP, so the architecture is found by its spelling.
        properties = ctypes.create_string_buffer(_MOST_PROPERTY_BYTES)
        newer = "hipGetDevicePropertiesR0600"
        self.call(
            newer if hasattr(self._library, newer) else "hipGetDeviceProperties", properties, 0
        )
        arch = re.search(rb"gfx[\da-f]{3,4}(?=[:\0])", properties.raw[_NAME_BYTES:])
        if arch is None:
            raise HipError("its device is no AMD GPU")
        return Gpu(properties.value.decode(errors="replace") or "AMD GPU", arch[0].decode())
