"""Check the interpreter's C by itself: its warnings, its records and the rows of its tables."""

import ctypes

import numpy as np
import pytest

from krepro.engines.host_compiler import C_FLAGS, compile_shared_library, host_flags
from krepro.engines.machine.instructions import products
from krepro.engines.machine.native import library, steps
from krepro.isa.chips import ResourceFormat

# For each enum of Python, how C spells the names of its members.
C_NAMES = {
    steps.Kind: "{}",
    steps.Space: "{}",
    steps.Scope: "{}_SCOPE",
    steps.Source: "{}",
    steps.Flag: "{}",
    steps.Meaning: "AS_{}",
    steps.Bank: "{}_BANK",
    library.Mark: "{}",
    library.Lack: "LACKS_{}",
    library.Rule: "{}",
    library.Problem: "{}",
    ResourceFormat: "{}_RESOURCE",
}
STEPS_CONSTANTS = (
    "M0 EXEC MODE FIRST_SPARE_SGPR FIRST_VGPR FIRST_AGPR FIRST_SPARE_VGPR "
    "LDS_APERTURE SCRATCH_APERTURE SCRATCH_BUFFER FLAT_SCRATCH_BASE"
).split()


def test_the_c_compiles_with_no_warning(bench):
    warnings = ["-Wall", "-Wextra", "-Werror"]
    bench.tools.run("clang", *host_flags(), *C_FLAGS, *warnings, "-fsyntax-only", library.SOURCE)


@pytest.mark.long
def test_python_and_c_define_the_same_records_and_numbers(bench, tmp_path):
    facts = {"sizeof(Step)": steps.STEP_BYTES, "sizeof(Shortcut)": library.SHORTCUT_BYTES}
    assert len(steps.pack(steps.Step(steps.Kind.END))) == steps.STEP_BYTES
    matrix_records = (products._Matrix, products._MatrixOperand)
    for record in (library.Dispatch, library.Region, library.Fault, library._Row, *matrix_records):
        for name, _ in record._fields_:
            offset = getattr(record, name).offset
            facts[f"__builtin_offsetof({record.__name__.lstrip('_')}, {name})"] = offset
    for enum, spelling in C_NAMES.items():
        for member in enum:
            if member.name != "NONE":
                facts[spelling.format(member.name)] = member.value
    for name in STEPS_CONSTANTS:
        facts[name] = getattr(steps, name)
    for name in ("NO_STEP", "REGION_BITS", "TOP_RANGE", "REGION_START"):
        facts[name] = getattr(library, name)

    source = tmp_path / "facts.c"
    source.write_text(f'#include "{library.SOURCE}"\nconst u64 facts[] = {{{", ".join(facts)}}};')
    compiled = ctypes.CDLL(compile_shared_library(bench.tools, source, [*C_FLAGS, "-O0"]))
    values_in_c = (ctypes.c_uint64 * len(facts)).in_dll(compiled, "facts")
    assert dict(zip(facts, values_in_c, strict=True)) == facts


def test_every_instructions_row_accepts_any_bits(bench):
    """A row also runs on the garbage in inactive lanes, so no input may crash it.

    Under the sanitizers, this also finds any undefined behaviour in a row.
    """
    limits = [
        0,
        1,
        31,
        32,
        64,
        0x7C00,
        0x8000,
        0xFFFF,
        0x7F800000,
        0x7FF00000,
        2**31 - 1,
        2**31,
        2**32 - 1,
    ]
    rng = np.random.default_rng(0)
    shape = (20, 8, 64)  # rounds, the low and the high words of four inputs, and lanes
    at_limits = rng.choice(np.array(limits, np.uint32), shape)
    words = np.where(rng.random(shape) < 0.7, at_limits, rng.integers(0, 2**32, shape, np.uint32))
    all_inputs = [(ctypes.c_void_p * 8)(*(row.ctypes.data for row in part)) for part in words]
    results = ctypes.create_string_buffer(3 * 64 * 4)
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 2, *[ctypes.c_uint32] * 2)

    # The other rows are parts of instructions, and get some of their inputs from the lowering.
    prefixes = ("v_", "s_", "atomic_")
    rows = [row for name, row in bench.engine.library.rows.items() if name.startswith(prefixes)]
    assert len(rows) > 400
    for row in rows:
        operation = signature(row.operation)
        for number, inputs in enumerate(all_inputs):
            mode = 0xFFFFFFFF * (number % 2)
            operation(results, inputs, 64, mode)
