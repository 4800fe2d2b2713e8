"""Compile small kernels and run them on the machine engine, in this process and with no workspace."""

import ctypes
import itertools
import os
import re

import numpy as np
import pytest

from krepro.authoring.numerics import Case, Expect, Launch, Tensor
from krepro.common.requests import NumericsCheck
from krepro.common.responses import CasePassed
from krepro.engines.cases.driver import run_case
from krepro.engines.host_compiler import compile_shared_library
from krepro.engines.machine.engine import Interpreter, MachineEngine
from krepro.engines.machine.native.library import Library
from krepro.formats import code_object, loading
from krepro.isa import llvm_library
from krepro.model.workspace import Workspace
from krepro.toolchain.numerics_tools import find_machine_engine_tools
from krepro.worker.tools import Tools
from support import CHECKOUT

CDNA = ("gfx90a", "gfx942", "gfx950")
RDNA = ("gfx11-generic", "gfx12-generic")
# These are the catalog's targets, and then one for each other kind of chip that the engine models.
TARGETS = (*CDNA, *RDNA)
OTHER_TARGETS = ("gfx803", "gfx900", "gfx908", "gfx1010", "gfx1030", "gfx1170", "gfx1250")

# Every source that the bench compiles starts with this.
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
_GPU_C = [*_C, "-nogpulib", "-O2"]

# The toolchain's clang does not know these targets. It compiles C to IR for a similar one, and the
# newer LLVM of the disassembler's wheel generates the code.
_SIMILAR_TARGETS = {"gfx1170": "gfx1201", "gfx12-5-generic": "gfx1250"}

# This variable may name another build of the interpreter, such as one with sanitizers.
INTERPRETER_VARIABLE = "KREPRO_TEST_INTERPRETER"


def long(*values):
    """Return the values as parameters of a test that runs with them only among the `long` tests."""
    return [pytest.param(value, marks=pytest.mark.long) for value in values]


class Bench:
    """The toolchain's clang and a machine engine, for tests that run many small kernels."""

    def __init__(self, folder):
        order = find_machine_engine_tools(Workspace(CHECKOUT))
        self.tools = Tools(folder, order.fallback_zig)
        self.engine = MachineEngine(self.tools, order)
        if path := os.environ.get(INTERPRETER_VARIABLE):
            self.engine.library = Library(ctypes.CDLL(path))
        self._llvm_path = order.library
        self._file_numbers = itertools.count()

    def listing(self, source, target, *options):
        """Return the assembly that a kernel in C compiles to."""
        return self.tools.listing(self._write(PRELUDE + source, "c"), target, [*_GPU_C, *options])

    def assemble(self, listing, target, *options):
        """Return the code object for a kernel in assembly."""
        return self.tools.compile_and_link(self._write(listing, "s"), target, options)

    def compile(self, source, target, *options):
        """Return the code object for a kernel in C."""
        if target in _SIMILAR_TARGETS:
            ir = self.listing(source, _SIMILAR_TARGETS[target], *options, "-emit-llvm")
            return self.compile_ir(re.sub(r'"target-(cpu|features)"="[^"]*"', "", ir), target)
        path = self._write(PRELUDE + source, "c")
        return self.tools.compile_and_link(path, target, [*_GPU_C, *options])

    def compile_ir(self, ir, target, *options):
        """Return the code object for a kernel in LLVM IR."""
        source = self._write(ir, "ll")
        if target not in _SIMILAR_TARGETS:
            return self.tools.compile_and_link(source, target, ["-nogpulib", "-w", "-O2", *options])
        compiled, linked = source.with_suffix(".o"), source.with_suffix(".hsaco")
        _generate_code(llvm_library.load(self._llvm_path), source, target, compiled)
        self.tools.run("ld.lld", "--threads=1", "-shared", compiled, "-o", linked)
        return linked.read_bytes()

    def compile_for_the_host(self, source, *options):
        """Compile C for the host, and return the loaded library."""
        path = self._write(PRELUDE + source, "c")
        library = compile_shared_library(self.tools, path, [*_C, "-O1", *options], ["-Bsymbolic"])
        return ctypes.CDLL(library.rename(path.with_suffix(".so")))

    def load(self, code):
        """Return the machine engine's device for a code object."""
        (image,) = loading.images(code)
        return Interpreter(self.engine, image)

    def fault(self, code, case):
        """Return what `krepro numerics` would say of a case, or None if it passes."""
        parsed = code_object.read(code)
        check = NumericsCheck("", "", parsed.kernels, (), parsed.target.lds_bytes)
        outcome = run_case([self.load(code)], case, check)
        if isinstance(outcome, CasePassed):
            return None
        message, *_ = vars(outcome).values()
        return message

    def check(
        self, target, body, inputs, expected, dtype="i32", *, threads=64, groups=1, options=()
    ):
        """Run the body of a kernel, and return the fault or None.

        The body has the inputs as the byte pointers `a`, `b` and so on, and must write `expected` to
        `out`. In it, `AT(type, a)` is the thread's own element of `a`.
        """
        parameters = "".join(f"GLOBAL const u8 *{name}, " for name in "abcd"[: len(inputs)])
        source = f"""
        #define AT(type, pointer) ((GLOBAL typeof(type) *)(pointer))[GROUP * 64 + THREAD]
        KERNEL k({parameters}GLOBAL u8 *out) {{ {body} }}"""
        out = Tensor.output("out", np.shape(expected), dtype)
        launch = Launch((groups, 1, 1), [*inputs, out], block=(threads, 1, 1))
        code = self.compile(source, target, *options)
        return self.fault(code, Case("", [launch], [Expect(out, expected)]))

    def _write(self, text, suffix):
        path = self.tools.private_folder() / f"{next(self._file_numbers)}.{suffix}"
        path.write_text(text)
        return path


def _generate_code(llvm, source, target, output):
    """Compile a file of IR to a relocatable object, through LLVM's C interface."""

    def call(name, *arguments):
        function = llvm[f"LLVM{name}"]
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def check(name, *arguments):
        message = ctypes.c_char_p()
        assert not llvm[f"LLVM{name}"](*arguments, ctypes.byref(message)), message.value

    for part in ("Target", "AsmPrinter", "AsmParser"):
        call(f"InitializeAMDGPU{part}")
    triple = b"amdgcn-amd-amdhsa"
    text, module, backend = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    check("CreateMemoryBufferWithContentsOfFile", bytes(source), ctypes.byref(text))
    check("ParseIRInContext", call("ContextCreate"), text, ctypes.byref(module))
    check("GetTargetFromTriple", triple, ctypes.byref(backend))
    optimised, position_independent, default_code_model, object_file = 2, 2, 0, 1
    settings = (optimised, position_independent, default_code_model)
    machine = call("CreateTargetMachine", backend, triple, target.encode(), b"", *settings)
    call("SetTarget", module, triple)
    check("TargetMachineEmitToFile", machine, module, bytes(output), object_file)
