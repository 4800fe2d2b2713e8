"""The machine engine with no workspace around it, for tests that run many small kernels."""

import ctypes
import itertools

from krepro.common.requests import NumericsCheck
from krepro.common.responses import CasePassed
from krepro.engines.cases.driver import run_case
from krepro.engines.host_compiler import shared_library
from krepro.engines.machine.engine import Interpreter, MachineEngine
from krepro.formats import code_object, loading
from krepro.model.workspace import Workspace
from krepro.toolchain.numerics_tools import find_machine_engine_tools
from krepro.worker.tools import Tools
from support import CHECKOUT

TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx11-generic", "gfx12-generic")
PRELUDE = """
typedef signed char i8; typedef short i16; typedef int i32; typedef long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long u64;
typedef _Float16 f16; typedef __bf16 bf16; typedef float f32; typedef double f64;
#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
#define AS(type, value) __builtin_bit_cast(type, value)
#define KERNEL __attribute__((amdgpu_kernel, visibility("protected"))) void
#define GLOBAL __attribute__((address_space(1)))
#define SHARED __attribute__((address_space(3)))
#define LDS static SHARED __attribute__((loader_uninitialized, aligned(16)))
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define GROUP_Y __builtin_amdgcn_workgroup_id_y()
#define BARRIER() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \\
                   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
"""
_C = "-x c -std=gnu23 -nostdinc -fwrapv -fno-strict-aliasing -fno-math-errno -ffp-contract=off -w".split()


class Bench:
    """Compiles with the toolchain's clang, and runs in this process."""

    def __init__(self, folder):
        order = find_machine_engine_tools(Workspace(CHECKOUT))
        self.tools = Tools(folder, order.fallback_zig)
        self.engine = MachineEngine(self.tools, order)
        self._numbers = itertools.count()

    def _file(self, text, suffix):
        path = self.tools.private_folder() / f"{next(self._numbers)}.{suffix}"
        path.write_text(text)
        return path

    def listing(self, source, target, *options):
        """Of C with the prelude's names."""
        flags = [*_C, "-nogpulib", "-O2", *options]
        return self.tools.listing(self._file(PRELUDE + source, "c"), target, flags)

    def assemble(self, listing, target, *options):
        return self.tools.compile_and_link(self._file(listing, "s"), target, options)

    def compile(self, source, target, *options):
        flags = [*_C, "-nogpulib", "-O2", *options]
        return self.tools.compile_and_link(self._file(PRELUDE + source, "c"), target, flags)

    def for_the_host(self, source, *options):
        path = self._file(PRELUDE + source, "c")
        library = shared_library(self.tools, path, [*_C, "-O1", *options], ["-Bsymbolic"])
        return ctypes.CDLL(library.rename(path.with_suffix(".so")))

    def load(self, code):
        (image,) = loading.images(code)
        return Interpreter(self.engine, image)

    def fault(self, code, case, device=None):
        """What `krepro numerics` would say of a case, or None if it passes."""
        parsed = code_object.read(code)
        check = NumericsCheck("", "", parsed.kernels, (), parsed.target.lds_bytes)
        outcome = run_case([device or self.load(code)], case, check)
        return None if isinstance(outcome, CasePassed) else next(iter(vars(outcome).values()))
