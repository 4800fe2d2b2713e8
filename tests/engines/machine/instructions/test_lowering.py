"""Run random C programs on the machine engine, and compare every bit with the host's result.

The compiler is also lint's oracle, so lint must find nothing in those programs.
"""

import ctypes
import os
import re

import numpy as np
import pytest

from krepro.authoring.numerics import Case, Expect, Launch, Tensor
from support.bench import TARGETS
from support.linting import lint
from support.random_programs import GROUPS, THREADS, Program

ROUND_EACH_STEP = (
    "-Xclang -ffloat16-excess-precision=none -Xclang -fbfloat16-excess-precision=none".split()
)
KEEP_SUBNORMALS = ("-Xclang", "-fdenormal-fp-math-f32=ieee")  # clang's default for gfx8 flushes.
TRUE_16 = ("-Xclang", "-target-feature", "-Xclang", "+real-true16")
# With these instructions, clang 22 and LLVM 23 multiply by adding +0, which loses the sign of -0.
NO_MIXED_BF16 = ("-Xclang", "-target-feature", "-Xclang", "-fma-mix-bf16-insts")

# Each build is a target and clang's options.
MAIN_BUILDS = [
    *((target, ()) for target in TARGETS),
    ("gfx11-generic", ("-mwavefrontsize64",)),
    ("gfx1151", TRUE_16),
    ("gfx1201", TRUE_16),
    ("gfx1250", NO_MIXED_BF16),
]
OTHER_BUILDS = [
    # clang 22 miscompiles seed 12 for gfx803: it extends the sign of a 16-bit shift into the other half.
    ("gfx803", KEEP_SUBNORMALS),
    ("gfx9-generic", ()),
    ("gfx908", ()),
    ("gfx10-1-generic", ("-mwavefrontsize64",)),
    ("gfx10-3-generic", ()),
    ("gfx1170", ()),
    ("gfx1250", (*NO_MIXED_BF16, "-DRESERVES_VGPRS")),
]
# Lint has no rules for some targets, and clang 22 is older than some rules of gfx950 and gfx1250.
NOT_THE_COMPILERS_PROMISE = (
    "target",
    "packed-f32-crossed-halves",
    "first-access-in-clause",
    "mode-to-banks",
)
SEEDS = int(os.environ.get("KREPRO_TEST_SEEDS", 4))


def assert_same_bits_as_the_host(bench, program, builds):
    expected = np.zeros((len(program.expressions), THREADS * GROUPS), np.uint64)
    host = bench.compile_for_the_host(program.host_source, *ROUND_EACH_STEP)
    host.program(*(ctypes.c_void_p(array.ctypes.data) for array in (program.inputs, expected)))
    assert len(np.unique(expected)) > 7 * len(program.expressions)

    out = Tensor.output("out", expected.shape, "u64")
    arguments = [Tensor("in", program.inputs, "u64"), out]
    launch = Launch((GROUPS, 1, 1), arguments, block=(THREADS, 1, 1))
    case = Case("random", [launch], [Expect(out, expected)])
    faults = []
    for target, options in builds:
        code = bench.compile(program.gpu_source, target, *options, *ROUND_EACH_STEP)
        for violation in lint(code):
            # LLVM does not look at the results of a dual instruction for this rule.
            is_unseen = (
                violation.rule == "transcendental-to-valu" and "v_dual" in violation.place.text
            )
            if violation.rule not in NOT_THE_COMPILERS_PROMISE and not is_unseen:
                faults.append(f"{target} {options}: {violation.message}")
        if fault := bench.fault(code, case):
            row = re.search(r"out\[(\d+)", fault)
            expression = program.expressions[int(row[1])] if row else ""
            faults.append(f"{target} {options}: {fault}: {expression}")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, SEEDS))]
)
def test_the_catalogs_targets_give_the_hosts_bits(bench, seed):
    assert_same_bits_as_the_host(bench, Program(seed, length=150), MAIN_BUILDS)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(max(1, SEEDS // 8)))
def test_the_other_targets_give_the_hosts_bits(bench, seed):
    assert_same_bits_as_the_host(bench, Program(seed, length=150), OTHER_BUILDS)
