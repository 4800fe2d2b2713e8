"""Check what is particular to single kinds of chip, and that every known target has a chip or a reason."""

import re

import numpy as np
import pytest

from krepro.authoring.numerics import Case, Expect, Launch, Tensor
from krepro.engines.interface import CannotRunError
from krepro.formats.amdgpu import TARGETS
from krepro.isa.chips import chip_of

LANES = np.arange(64)
NUMBERS = Tensor("a", LANES, "i32")
MODELLED = [target for target in TARGETS if chip_of(target)]


def test_only_gfx6_gfx7_and_gfx13_are_not_modelled():
    others = [target for target in TARGETS if not re.match(r"gfx(6|7|13)", target)]
    assert others == MODELLED


def test_llvm_can_disassemble_every_modelled_target(bench):
    s_nop = (0xBF800000).to_bytes(4, "little")
    # To save time, this tries only the newest of each family, which LLVM is the least likely to know.
    newest_by_family = {target.removesuffix("generic")[:-1]: target for target in MODELLED}
    for target in newest_by_family.values():
        assert bench.engine.listing(s_nop, target, 32) == ((0, "s_nop 0"),)


@pytest.mark.parametrize(("size", "lanes_inside"), [("-1", 64), ("128", 32)])
def test_on_gfx8_m0_limits_lds(bench, size, lanes_inside):
    body = f"""
      LDS u32 tile[64];
      u32 value;
      __asm__ volatile("s_mov_b32 m0, {size}\\nds_write_b32 %1, %2\\nds_read_b32 %0, %1\\ns_waitcnt 0"
                       : "=v"(value) : "v"(tile + THREAD), "v"(7) : "m0", "memory");
      AT(u32, out) = value;"""
    assert bench.check("gfx803", body, [], np.where(lanes_inside > LANES, 7, 0)) is None


@pytest.mark.parametrize(
    ("target", "other_half"), [("gfx900", 5 << 16), ("gfx906", 0), ("gfx908", 0)]
)
def test_a_load_of_16_bits_keeps_the_other_half_only_without_ecc(bench, target, other_half):
    body = """
      u32 value = 5 << 16;
      __asm__("global_load_short_d16 %0, %1, off\\ns_waitcnt 0" : "+v"(value) : "v"(&AT(i32, a)));
      AT(u32, out) = value;"""
    assert bench.check(target, body, [NUMBERS], LANES + other_half) is None


def test_gfx1250_takes_a_vgprs_bank_from_the_field_for_its_operand(bench):
    """v1 of bank n holds 10**n. The setreg is for another field, but gfx1250 takes the banks from it."""
    source = """KERNEL k(GLOBAL u32 *out) {
      __asm__ volatile(
          "v_mov_b32 v1, 1\\n"
          "s_set_vgpr_msb 0x40\\nv_mov_b32 v1, 10\\n"
          "s_set_vgpr_msb 0x80\\nv_mov_b32 v1, 100\\n"
          "s_set_vgpr_msb 0xC0\\nv_mov_b32 v1, 1000\\n"
          "s_set_vgpr_msb 0x79\\nv_mad_u32 v2, v1, v1, v1\\n"  // v258 = v257 * v513 + v769
          "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 0x4000\\nv_add_nc_u32 %0, v2, v1\\n"
          "s_set_vgpr_msb 0" : "=v"(*out) :: "v1", "v2");
    }"""
    listing = bench.listing(source, "gfx1250")
    out = Tensor.output("out", [1], "u32")
    case = Case("", [Launch((1, 1, 1), [out], block=(1, 1, 1))], [Expect(out, 2001)])

    def fault(vgprs):
        edited = re.sub(r"next_free_vgpr .*", f"next_free_vgpr {vgprs}", listing)
        return bench.fault(bench.assemble(edited, "gfx1250"), case)

    assert fault(vgprs=770) is None
    assert "used v769, which is more than" in fault(vgprs=768)


def test_gfx1250_cannot_run_a_write_of_mode_from_a_register(bench):
    body = '__asm__ volatile("s_setreg_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), %0" :: "s"(0));'
    with pytest.raises(CannotRunError, match=r"s_setreg_b32 .* the banks of VGPRs are unknown"):
        bench.check("gfx1250", body, [], LANES)


def test_gfx1250_scales_offsets_that_have_a_sign(bench):
    body = """
      u32 own, shared;
      __asm__("global_load_b32 %0, %2, %3 scale_offset\\ns_load_b32 %1, %3, %4 offset:-252 scale_offset\\n"
              "s_wait_idle" : "=&v"(own), "=&s"(shared) : "v"(-THREAD), "s"(a + 252), "s"(9));
      AT(u32, out) = own + 100 * shared;"""
    assert bench.check("gfx1250", body, [NUMBERS], 963 - LANES) is None


def test_gfx1250_jumps_by_a_literal(bench):
    body = """
      u32 value = 1;
      __asm__("s_add_pc_i64 lit64(4)\\nv_mov_b32 %0, 2\\nv_add_nc_u32 %0, 10, %0" : "+v"(value));
      AT(u32, out) = value;"""
    assert bench.check("gfx1250", body, [], 0 * LANES + 11) is None


def test_gfx1250s_other_matrices_and_asynchronous_loads_cannot_run(bench):
    body = """
      __asm__ volatile("v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[16:23], v[0:15]\\n"
                       "global_load_async_to_lds_b32 v0, v[2:3], off\\nds_load_tr4_b64 v[0:1], v0\\n"
                       "tensor_load_to_lds s[0:3], s[4:11]\\ncluster_load_b32 v0, v[2:3], off\\n"
                       "s_barrier_signal -3");"""
    missing = (
        "lacks cluster_load_b32, ds_load_tr4_b64, global_load_async_to_lds_b32, s_barrier_signal for "
        "another barrier than the workgroup's, tensor_load_to_lds, v_wmma_f32_32x16x128_f4$"
    )
    with pytest.raises(CannotRunError, match=missing):
        bench.check("gfx1250", body, [], LANES)


def test_a_kernel_whose_metadata_has_clusters_cannot_run(bench):
    listing = bench.listing("KERNEL k(GLOBAL u32 *out) { *out = 1; }", "gfx1250")

    def load(cluster):
        line = f"    .cluster_dims: {cluster}\n    .name:"
        return bench.load(bench.assemble(re.sub(r"(?m)^    .name:", line, listing), "gfx1250"))

    load([1, 1, 1])
    with pytest.raises(CannotRunError, match="lacks clusters, which k needs"):
        load([2, 1, 1])


def test_gfx1250_transposes_blocks_as_it_reads_lds(bench):
    body = """
      typedef VECTOR(i16, 8) Row;
      LDS Row tile[64];
      tile[THREAD] = AT(VECTOR(i16, 8), a);
      __asm__ volatile("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2");
      AT(VECTOR(i16, 8), out) = __builtin_amdgcn_ds_load_tr16_b128_v8i16(&tile[THREAD]);"""
    blocks = np.arange(512).reshape(8, 8, 8)
    assert bench.check("gfx1250", body, [Tensor("a", blocks, "i16")], blocks.mT, "i16") is None


def test_a_wmma_of_gfx11_needs_the_same_operands_in_every_16_lanes(bench):
    body = """
      VECTOR(f32, 4) zero = 0;
      VECTOR(f16, 16) factor = (f16)(THREAD != ODD_LANE);
      AT(VECTOR(f32, 4), out) = __builtin_amdgcn_wmma_f32_16x16x16_f16_w64(factor, factor, zero);"""
    expected = np.full(256, 16)

    def fault(odd_lane):
        options = ["-mwavefrontsize64", f"-DODD_LANE={odd_lane}"]
        return bench.check("gfx1100", body, [], expected, "f32", options=options)

    assert fault(odd_lane=-1) is None
    assert "not the same in every group of 16 lanes" in fault(odd_lane=50)
