"""The host's CPU is a second opinion on everything that clang makes of ordinary C."""

import ctypes
import os
import re

import numpy as np
import pytest

from krepro.authoring.numerics import Case, Expect, Launch, Tensor
from support.bench import TARGETS
from support.random_programs import GROUPS, THREADS, Program

WAYS = [
    *((target, ()) for target in TARGETS),
    ("gfx11-generic", ("-mwavefrontsize64",)),
    ("gfx1151", ("-Xclang", "-target-feature", "-Xclang", "+real-true16")),
    ("gfx1201", ("-Xclang", "-target-feature", "-Xclang", "+real-true16")),
]
ROUND_EACH_STEP = (
    "-Xclang -ffloat16-excess-precision=none -Xclang -fbfloat16-excess-precision=none".split()
)
SEEDS = int(os.environ.get("KREPRO_TEST_SEEDS", 8))


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.long] * (n > 0)) for n in range(SEEDS)]
)
def test_each_target_gives_the_hosts_bits(bench, seed):
    program = Program(seed, length=150)
    wanted = np.zeros((len(program.results), THREADS * GROUPS), np.uint64)
    host = bench.for_the_host(program.for_the_host, *ROUND_EACH_STEP)
    host.program(*(ctypes.c_void_p(each.ctypes.data) for each in (program.inputs, wanted)))
    assert len(np.unique(wanted)) > 1000

    out = Tensor.output("out", wanted.shape, "u64")
    arguments = [Tensor("in", program.inputs, "u64"), out]
    case = Case(
        "random", [Launch((GROUPS, 1, 1), arguments, block=(THREADS, 1, 1))], [Expect(out, wanted)]
    )
    faults = []
    for target, options in WAYS:
        if fault := bench.fault(
            bench.compile(program.for_a_gpu, target, *options, *ROUND_EACH_STEP), case
        ):
            row = re.search(r"out\[(\d+)", fault)
            faults.append(f"{target} {options}: {fault}: {row and program.results[int(row[1])]}")
    assert not faults, "\n".join(faults)
