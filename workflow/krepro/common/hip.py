"""Bindings to the user's HIP library, for finding the GPU and launching kernels on it.

The pipeline only queries the device. Kernels are launched by a worker.
"""

import ctypes
import re
from dataclasses import dataclass
from typing import Any

_NAME_BYTES = 256  # The name is the first member of a device's properties.
_MAX_PROPERTY_BYTES = 16 << 10


class HipError(Exception):
    """An error that a call to HIP reported."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name  # such as `hipErrorOutOfMemory`


@dataclass(frozen=True)
class Gpu:
    """The device that kernels run on, which is the first that HIP lists."""

    name: str
    arch: str

    def __str__(self) -> str:
        return f"{self.name} ({self.arch})"


class Hip:
    """A loaded HIP library. The constructor raises OSError if the library cannot be loaded."""

    def __init__(self, library: str) -> None:
        self._library = ctypes.CDLL(library)
        if not hasattr(self._library, "hipModuleLaunchKernel"):
            raise OSError(f"{library} is not HIP's library")
        self._library.hipGetErrorName.restype = ctypes.c_char_p

    def call(self, function: str, *arguments: Any) -> None:
        """Call a function of HIP, and raise HipError if it fails."""
        if status := self._library[function](*arguments):
            name = self._library.hipGetErrorName(status).decode()
            raise HipError(f"{function} gave {name}", name)

    def handle(self, function: str, *arguments: Any) -> ctypes.c_void_p:
        """Call a function that writes a new handle to its first argument, and return it."""
        handle = ctypes.c_void_p()
        self.call(function, ctypes.byref(handle), *arguments)
        return handle

    def gpu(self) -> Gpu:
        """Return the first device. Raises HipError if there is none, or it is not an AMD GPU."""
        count = ctypes.c_int()
        self.call("hipGetDeviceCount", ctypes.byref(count))
        if count.value == 0:
            raise HipError("hipGetDeviceCount gave 0")
        # The struct's layout differs between releases of HIP, so it is searched for "gfx".
        properties = ctypes.create_string_buffer(_MAX_PROPERTY_BYTES)
        get_properties = "hipGetDevicePropertiesR0600"
        if not hasattr(self._library, get_properties):
            get_properties = "hipGetDeviceProperties"
        self.call(get_properties, properties, 0)
        arch = re.search(rb"gfx[\da-f]{3,4}(?=[:\0])", properties.raw[_NAME_BYTES:])
        if arch is None:
            raise HipError("its device is not an AMD GPU")
        return Gpu(properties.value.decode(errors="replace") or "AMD GPU", arch[0].decode())
