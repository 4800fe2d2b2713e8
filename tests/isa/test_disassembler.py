"""Check the encodings that LLVM's disassembler refuses although they are right."""

import struct

import pytest

from krepro.isa.disassembler import Llvm
from krepro.toolchain.llvm_wheel import find_llvm

F4 = (0xCC880000, 0x1A021110)


@pytest.mark.parametrize(("words", "start"), [
    ((0xD0310000, 0, 0x7C7C0400), "tensor_load_to_lds s[0:3], s[4:11]"),
    ((0xD0314000, 0, 0x7C7C0400), "tensor_store_from_lds s[0:3], s[4:11]"),
    (F4, "v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[8:15], 0"),
    ((0xCC350000, 0x04024320, *F4), "v_wmma_scale_f32_32x16x128_f4 v[0:15]"),
    ((0xCC3A0000, 0x04024520, *F4), "v_wmma_scale16_f32_32x16x128_f4 v[0:15]"),
])  # fmt: skip
def test_gfx1250_may_have_zeros_in_unused_fields(words, start):
    disassembler = Llvm(find_llvm()).disassembler("gfx1250", 32)
    code = struct.pack(f"<{len(words)}I", *words)
    size, text = disassembler.first_instruction(code)
    assert size == len(code) and text.startswith(start)
    assert disassembler.first_instruction(code[:4]) == (0, "")
