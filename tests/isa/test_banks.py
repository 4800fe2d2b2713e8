"""Check which field of MODE gives each operand of gfx1250 its bank."""

import pytest

from krepro.isa.banks import banks_set_by, in_banks
from krepro.isa.instruction import Instruction
from krepro.isa.registers import mask_of, name_of, name_of_last

# The destination is in bank 0, and the three sources in banks 1, 2 and 3.
SOURCES, DESTINATION = 0x39, 0x40


@pytest.mark.parametrize(("operand", "text", "expected"), [
    (SOURCES, "v_fma_f32 v1, -v1, |v1|, v1", "v_fma_f32 v1, -v257, |v513|, v769"),
    (SOURCES, "v_fmamk_f32 v1, v1, 0x10, v1", "v_fmamk_f32 v1, v257, 0x10, v769"),
    (SOURCES, "v_add_co_u32 v1, s1, v1, v1", "v_add_co_u32 v1, s1, v257, v513"),
    (SOURCES, "v_cmpx_eq_u16_e32 v1.l, v1.h", "v_cmpx_eq_u16_e32 v257.l, v513.h"),
    (SOURCES, "v_dual_mov_b32 v1, s1 :: v_dual_add_f32 v2, v2, v2",
     "v_dual_mov_b32 v1, s1 :: v_dual_add_f32 v2, v258, v514"),
    (SOURCES, "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[0:15], v[0:7], 0, v1, v2",
     "v_wmma_scale_f32_32x16x128_f4 v[0:15], v[256:271], v[512:519], 0, v1, v2"),
    (SOURCES, "global_store_b32 v1, v1, s[0:1] offset:4", "global_store_b32 v257, v513, s[0:1] offset:4"),
    (SOURCES, "ds_store_addtid_b32 v1", "ds_store_addtid_b32 v513"),
    (DESTINATION, "buffer_store_b32 v1, v1, s[0:3], null", "buffer_store_b32 v257, v1, s[0:3], null"),
    (DESTINATION, "ds_append v1", "ds_append v257"),
    (DESTINATION, "global_atomic_add_u32 v1, v1, v1, s[0:1] th:TH_ATOMIC_RETURN",
     "global_atomic_add_u32 v257, v1, v1, s[0:1] th:TH_ATOMIC_RETURN"),
])  # fmt: skip
def test_each_operand_takes_the_bank_of_its_field(operand, text, expected):
    assert in_banks(Instruction(text, 2, 0, 12), banks_set_by(operand)).text == expected


def test_an_operand_can_reach_into_the_next_bank():
    registers = mask_of("v[254:257]")
    assert (name_of(registers), name_of_last(registers)) == ("v254", "v257")
    assert registers & mask_of("v256") and not registers & mask_of("a[0:255]")
