"""HIP on the machine engine. Its times are made up: they follow from the object's digest.

`HIP_DOUBLE` is JSON, with the `arch`, the `name`, the `log` of loaded objects, the engine's `order`, and
how many `workgroups` of a launch are run.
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
    return 1 + int(digest[:2], 16)


def _put(address, layout, value):
    ctypes.memmove(address, struct.pack(layout, value), struct.calcsize(layout))


def _words(address, count):
    return struct.unpack(f"{count}Q", ctypes.string_at(address, 8 * count))


class Hip:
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
        _put(properties + 1160, "256s", f"{SETTINGS['arch']}:sramecc+:xnack-".encode())

    def hipMalloc(self, pointer, size, *_):
        import numpy as np

        block = np.empty(size, np.uint8)
        self.memory[block.ctypes.data] = block
        _put(pointer, "Q", block.ctypes.data)

    def hipFree(self, address, *_):
        del self.memory[address]

    def hipMemcpy(self, target, source, size, way, *_):
        assert self.memory[target if way & 0xFF == 1 else source].size >= size
        ctypes.memmove(target, source, size)

    def hipModuleLoadData(self, module, image, *_):
        from krepro.common.digests import sha256
        from krepro.common.orders import EngineOrder
        from krepro.engines.machine.engine import Interpreter, MachineEngine
        from krepro.formats import code_object, loading
        from krepro.worker.tools import Tools

        table, size, count = struct.unpack_from("<Q10xHH", ctypes.string_at(image, 64), 40)
        code = ctypes.string_at(image, table + size * count)
        self.digest, self.object = sha256(code), code_object.read(code)
        assert SETTINGS["arch"] in self.object.target.members
        with open(SETTINGS["log"], "a") as log:
            log.write(f"{self.digest}\n")
        order = EngineOrder(**SETTINGS["order"])
        engine = MachineEngine(Tools(Path(tempfile.mkdtemp()), order.spare_zig), order)
        self.device = Interpreter(engine, loading.images(code)[0])
        _put(module, "Q", 1)

    def hipModuleGetFunction(self, function, module, name, *_):
        self.functions.append(self.object.kernel(ctypes.string_at(name).decode()))
        _put(function, "Q", len(self.functions))

    def hipModuleLaunchKernel(self, function, *rest):
        from krepro.authoring.numerics import Tensor
        from krepro.engines.interface import Conditions, Start

        self.clock += microseconds_of(self.digest)
        if self.is_timing:
            return
        *sizes, lds = (word & 0xFFFFFFFF for word in rest[:7])
        keys = _words(rest[9], 5)
        assert (rest[8], keys[::2]) == (0, (1, 2, 3))
        segment = ctypes.string_at(keys[1], _words(keys[3], 1)[0])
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
        start = Start(kernel, tuple(sizes[:3]), tuple(sizes[3:]), lds, None, arguments)
        sample = start.workgroup_ids()[: SETTINGS["workgroups"]]
        self.device.run([Start(**vars(start) | {"sample": sample})], buffers, Conditions())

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
    is_writable = True

    def __init__(self, block):
        self.bytes, self.size = block, block.size


_HIP = Hip()


def call(name, arguments):
    SETTINGS.update(json.loads(os.environ["HIP_DOUBLE"]))
    try:
        return getattr(_HIP, name)(*_words(arguments, 11)) or 0
    except Exception:
        traceback.print_exc()
        return LAUNCH_FAILURE
