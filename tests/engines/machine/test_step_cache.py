"""Check that an instruction that is filled into a template gets the steps that it would get by itself."""

import pytest

from krepro.engines.machine.instructions.lowering import lower
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.native.steps import pack
from krepro.engines.machine.step_cache import StepCache
from krepro.isa.chips import chip_of

INSTRUCTIONS = {
    ("gfx942", 64): [
        "v_add_u32_e32 v1, v2, v3",
        "v_add_u32_e32 v255, v0, v32",
        "v_add_u32_e32 v3, v3, v3",
        "v_fmac_f32_e32 v64, s1, v32",
        # The second half reads what the first writes in all but the first of these.
        "v_pk_mul_f32 v[0:1], v[2:3], v[4:5] op_sel_hi:[0,1]",
        "v_pk_mul_f32 v[2:3], v[2:3], v[4:5] op_sel_hi:[0,1]",
        "v_pk_mul_f32 v[2:3], v[1:2], v[4:5]",
        "v_mfma_f32_32x32x8_f16 a[16:31], v[16:17], a[0:1], a[16:31]",
        "global_atomic_cmpswap v2, v[0:1], v[2:3], off sc0",
        "global_atomic_cmpswap v9, v[0:1], v[2:3], off sc0",
    ],
    ("gfx11-generic", 32): [
        "v_dual_mov_b32 v1, v2 :: v_dual_mov_b32 v4, v3",
        "v_dual_mov_b32 v1, v2 :: v_dual_mov_b32 v2, v1",
        "v_add_f16_e32 v7.h, v7.l, v9.h",
    ],
}


@pytest.mark.parametrize(("target", "wave_size"), INSTRUCTIONS)
def test_a_template_gives_the_same_steps(bench, target, wave_size):
    machine = Machine(chip_of(target), wave_size, bench.engine.library)
    cache = StepCache(machine)
    for text in INSTRUCTIONS[target, wave_size]:
        assert cache.lower(text).words.tobytes() == b"".join(map(pack, lower(machine, text))), text
