"""A double of HIP that runs kernels on the machine engine.

Its timings are made up, and are derived from the object's digest. The variable `HIP_DOUBLE` holds
its settings as JSON: the device's `arch` and `name`, the path of the `log` of loaded objects, the
engine's `order`, and how many `workgroups` of each launch to run.
"""

import ctypes
import json
import os
import struct
import tempfile
import traceback
from pathlib import Path

SETTINGS = {}
LAUNCH_FAILURE = 719
_NAME = ctypes.create_string_buffer(b"hipErrorLaunchFailure")


def microseconds_of(digest):
    """Return the made-up time of one launch of the object with this digest."""
    return 1 + int(digest[:2], 16)


def _put(address, layout, value):
    """Write a value to C memory, in a `struct` format."""
    ctypes.memmove(address, struct.pack(layout, value), struct.calcsize(layout))


def _words(address, count):
    """Read 64-bit words from C memory."""
    return struct.unpack(f"{count}Q", ctypes.string_at(address, 8 * count))


class Hip:
    """The HIP functions that krepro calls. Each gets 11 integers, and ignores those it does not need."""

    def __init__(self):
        self.memory = {}
        self.functions = []
        self.is_timing = False
        self.clock = 0
        self.events = []

    def hipGetErrorName(self, *_):
        return ctypes.addressof(_NAME)

    def hipGetDeviceCount(self, count, *_):
        _put(count, "i", 1)

    def hipGetDevicePropertiesR0600(self, properties, *_):
        _put(properties, "256s", SETTINGS["name"].encode())
        # The field `gcnArchName` is at this offset.
        _put(properties + 1160, "256s", f"{SETTINGS['arch']}:sramecc+:xnack-".encode())

    def hipMalloc(self, pointer, size, *_):
        import numpy as np

        block = np.empty(size, np.uint8)
        self.memory[block.ctypes.data] = block
        _put(pointer, "Q", block.ctypes.data)

    def hipFree(self, address, *_):
        del self.memory[address]

    def hipMemcpy(self, target, source, size, kind, *_):
        is_to_device = kind & 0xFF == 1
        assert self.memory[target if is_to_device else source].size >= size
        ctypes.memmove(target, source, size)

    def hipModuleLoadData(self, module, image, *_):
        from krepro.common.digests import sha256
        from krepro.common.requests import EngineSettings
        from krepro.engines.machine.engine import Interpreter, MachineEngine
        from krepro.formats import code_object, loading
        from krepro.worker.tools import Tools

        # HIP is not told the object's size. The ELF file ends with its table of section headers.
        elf_header = ctypes.string_at(image, 64)
        table_offset, entry_size, entry_count = struct.unpack_from("<Q10xHH", elf_header, 40)
        code = ctypes.string_at(image, table_offset + entry_size * entry_count)
        self.digest, self.object = sha256(code), code_object.read(code)
        assert SETTINGS["arch"] in self.object.target.members
        with open(SETTINGS["log"], "a") as log:
            log.write(f"{self.digest}\n")
        order = EngineSettings(**SETTINGS["order"])
        engine = MachineEngine(Tools(Path(tempfile.mkdtemp()), order.fallback_zig), order)
        self.device = Interpreter(engine, loading.images(code)[0])
        _put(module, "Q", 1)

    def hipModuleGetFunction(self, function, module, name, *_):
        self.functions.append(self.object.kernel(ctypes.string_at(name).decode()))
        _put(function, "Q", len(self.functions))

    def hipModuleLaunchKernel(self, function, *rest):
        from krepro.authoring.numerics import Tensor
        from krepro.engines.interface import Conditions, PreparedLaunch

        self.clock += microseconds_of(self.digest)
        if self.is_timing:
            return
        *sizes, lds = (word & 0xFFFFFFFF for word in rest[:7])
        kernel_params, extra = rest[8], _words(rest[9], 5)
        # `extra` must hold the segment's address, the address of its size, and the end marker.
        assert (kernel_params, extra[::2]) == (0, (1, 2, 3))
        (segment_size,) = _words(extra[3], 1)
        segment = ctypes.string_at(extra[1], segment_size)
        kernel = self.functions[function - 1]
        arguments, buffers = [], {}
        for _, size, offset, _ in kernel.arguments:
            value = segment[offset : offset + size]
            address = int.from_bytes(value, "little")
            for start, block in self.memory.items():
                if start <= address < start + block.size:
                    value = Tensor("device memory", [0], "u8")
                    buffers[value] = _Memory(block[address - start :])
            arguments.append(value)
        start = PreparedLaunch(kernel, tuple(sizes[:3]), tuple(sizes[3:]), lds, None, arguments)
        sample = start.workgroup_ids()[: SETTINGS["workgroups"]]
        self.device.run([PreparedLaunch(**vars(start) | {"sample": sample})], buffers, Conditions())

    def hipDeviceSynchronize(self, *_):
        pass

    def hipEventCreate(self, event, *_):
        self.is_timing = True
        self.events.append(None)
        _put(event, "Q", len(self.events))

    def hipEventRecord(self, event, *_):
        self.events[event - 1] = self.clock

    def hipEventSynchronize(self, *_):
        pass

    def hipEventElapsedTime(self, milliseconds, before, after, *_):
        _put(milliseconds, "f", (self.events[after - 1] - self.events[before - 1]) / 1000)


class _Memory:
    """A view of device memory, with the attributes that the machine engine reads from a buffer."""

    is_writable = True

    def __init__(self, block):
        self.bytes, self.size = block, block.size


_HIP = Hip()


def call(name, arguments):
    """Run a HIP function on behalf of hip.c, and return its status code."""
    SETTINGS.update(json.loads(os.environ["HIP_DOUBLE"]))
    try:
        return getattr(_HIP, name)(*_words(arguments, 11)) or 0
    except Exception:
        traceback.print_exc()
        return LAUNCH_FAILURE
