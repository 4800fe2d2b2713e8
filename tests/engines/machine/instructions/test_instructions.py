"""Compare instructions that ordinary C does not compile to with NumPy's results."""

import numpy as np
import pytest

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import Case, Expect, Launch, Tensor, fp8_of
from support.bench import CDNA, RDNA, TARGETS, long

LANES = np.arange(64)
RANDOM = np.random.default_rng(0)


def finite_values(name):
    values = TYPES[name].every_value()
    return values[np.isfinite(values)]


@pytest.mark.parametrize(
    "target", ["gfx942", "gfx950", "gfx12-generic", *long("gfx1170", "gfx1250")]
)
@pytest.mark.parametrize("kind", ["fp8", "bf8"])
def test_conversions_of_every_8_bit_float_and_of_every_tie_between_two(bench, target, kind):
    name = fp8_of(target).replace("fp8", kind)
    values = Tensor("a", np.resize(finite_values(name), (64, 4)), name)
    body = f"""
      u32 word = AT(u32, a);
      auto high = __builtin_amdgcn_cvt_pk_f32_{kind}(word, true);
      AT(VECTOR(f32, 4), out) = (VECTOR(f32, 4)){{
          __builtin_amdgcn_cvt_pk_f32_{kind}(word, false)[0], __builtin_amdgcn_cvt_f32_{kind}(word, 1),
          high[0], high[1] / 2 + __builtin_amdgcn_cvt_f32_{kind}(word, 3) / 2}};"""
    assert bench.check(target, body, [values], values[...], "f32") is None

    ordered = np.unique(finite_values(name))
    ties = (ordered[1:] + ordered[:-1]) / 2
    wide = Tensor("a", np.resize([ties, ties * 1.001, ties * 0.999], (256, 4)), "f32")
    body = f"""
      auto x = AT(VECTOR(f32, 4), a);
      u32 low = __builtin_amdgcn_cvt_pk_{kind}_f32(x[0], x[1], 0, false);
      AT(u32, out) = __builtin_amdgcn_cvt_pk_{kind}_f32(x[2], x[3], low, true);"""
    rounded = Tensor("", wide[...], name)[...]
    assert bench.check(target, body, [wide], rounded, name, groups=4) is None


def test_gfx950_scales_as_it_converts(bench):
    values = Tensor("a", RANDOM.normal(size=(64, 2)) * 12, "f32")
    body = """
      auto x = AT(VECTOR(f32, 2), a);
      u32 fp4 = __builtin_amdgcn_cvt_scalef32_pk_fp4_f32(0, x[0], x[1], 4.0f, 2);
      auto fp8 = __builtin_amdgcn_cvt_scalef32_pk_fp8_f32((VECTOR(i16, 2)){}, x[0], x[1], 0.5f, true);
      auto one = __builtin_amdgcn_cvt_scalef32_pk_f32_fp4(fp4, 4.0f, 2);
      auto other = __builtin_amdgcn_cvt_scalef32_pk_bf16_fp8(AS(u32, fp8), 0.5f, true);
      AT(VECTOR(f32, 4), out) = (VECTOR(f32, 4)){one[0], one[1], other[0], other[1]};"""
    rounded = [
        Tensor("", values[...] / scale, name)[...] * scale
        for name, scale in (("fp4", 4), ("fp8", 0.5))
    ]
    assert bench.check("gfx950", body, [values], np.hstack(rounded), "f32") is None


def dpp(control, row_mask=0xF, bound_ctrl=0):
    return f"__builtin_amdgcn_update_dpp(-1, x, {control}, {row_mask}, 0xF, {bound_ctrl})"


# Each of these maps an expression to its value in each lane, when `x` is the lane's number.
MOVES_OF_ALL = {
    dpp(0x1B): LANES ^ 3,
    dpp(0x103): np.where(LANES % 16 < 13, LANES + 3, -1),
    dpp(0x125): LANES & ~15 | (LANES - 5) % 16,
    dpp(0x141): LANES ^ 7,
    "__builtin_amdgcn_ds_swizzle(x, 0x1 << 10 | 0x4 << 5 | 0x17)": (LANES & ~8 | 4) ^ 1,
    "__builtin_amdgcn_ds_swizzle(x, 0x8000 | 0x4E)": LANES ^ 2,
    "__builtin_amdgcn_ds_swizzle(x, 0x8100 | 0x1B)": LANES ^ 3,
    "__builtin_amdgcn_ds_bpermute(4 * (x ^ 9), x)": LANES ^ 9,
    "x & 1 ? __builtin_amdgcn_readfirstlane(x) & 31 : __builtin_amdgcn_readlane(x, 6) & 31": (
        np.where(LANES & 1, 1, 6)
    ),
}
MOVES_BEFORE_GFX10 = {
    dpp(0x142, row_mask=0xA): np.where(LANES & 16, (LANES & 32) + 15, -1),
    dpp(0x138, bound_ctrl=1): np.maximum(LANES - 1, 0),
    "__builtin_amdgcn_ds_permute(4 * (x + 5), x)": (LANES - 5) % 64,
}
MOVES_FROM_GFX10_ON = {
    "__builtin_amdgcn_permlanex16(x, x, 0x89ABCDEF, 0x01234567, 0, 0)": LANES ^ 31,
    "__builtin_amdgcn_mov_dpp8(x, 0x53977)": LANES ^ 7,
    dpp(0x165): LANES ^ 5,
}
ROW_BROADCAST = {dpp(0x153): LANES & ~15 | 3}
SWAP_16 = {
    "__builtin_amdgcn_permlane16_swap(x, -x, 0, 0)[0]": np.where(LANES & 16, 16 - LANES, LANES)
}
SWAP_32 = {
    "__builtin_amdgcn_permlane32_swap(x, -x, 0, 0)[1]": np.where(LANES & 32, -LANES, LANES + 32)
}
MOVES_BY_TARGET = {
    **dict.fromkeys(["gfx803", "gfx900", "gfx908"], MOVES_BEFORE_GFX10),
    **dict.fromkeys(["gfx90a", "gfx942"], MOVES_BEFORE_GFX10 | ROW_BROADCAST),
    "gfx950": MOVES_BEFORE_GFX10 | ROW_BROADCAST | SWAP_16 | SWAP_32,
    **dict.fromkeys(["gfx1010", "gfx1030", "gfx1170", *RDNA], MOVES_FROM_GFX10_ON | ROW_BROADCAST),
    "gfx1250": MOVES_FROM_GFX10_ON | ROW_BROADCAST | SWAP_16,
}


@pytest.mark.parametrize("target", MOVES_BY_TARGET)
def test_values_move_between_lanes(bench, target):
    moves = MOVES_OF_ALL | MOVES_BY_TARGET[target]
    body = "i32 x = AT(i32, a);"
    for row, expression in enumerate(moves):
        body += f"AT(i32, out + {256 * row}) = {expression};"
    assert bench.check(target, body, [Tensor("a", LANES, "i32")], list(moves.values())) is None


@pytest.mark.parametrize("target", [*TARGETS, "gfx1030", "gfx1250"])
def test_a_buffer_checks_each_word_and_counts_the_scalar_offset(bench, target):
    flags = 0x27000 if target in CDNA else 0x31004000
    body = f"""
      auto buffer = __builtin_amdgcn_make_buffer_rsrc((void *)a, 0, 52, {flags});
      AT(VECTOR(u32, 2), out) = __builtin_amdgcn_raw_buffer_load_b64(buffer, THREAD * 8, 8, 0);"""
    words = np.arange(128) + 2
    expected = np.where(words < 13, words, 0)
    assert bench.check(target, body, [Tensor("a", LANES[:13], "i32")], expected) is None


@pytest.mark.parametrize(("target", "size"), [("gfx90a", 4), ("gfx942", 4), ("gfx950", 16)])
def test_a_load_into_lds_needs_its_wait(bench, target, size):
    body = f"""
      LDS u32 tile[{16 * size}];
      __builtin_amdgcn_global_load_lds((GLOBAL void *)(a + THREAD * {size}), tile, {size}, 0, 0);
      u32 value;
      __asm__ volatile("WAIT\\nds_read_b32 %0, %1\\ns_waitcnt lgkmcnt(0)"
                       : "=v"(value) : "v"(tile + 63 - THREAD) : "memory");
      AT(u32, out) = value;"""
    inputs = [Tensor("a", np.arange(16 * size), "i32")]
    with_wait, without_wait = body.replace("WAIT", "s_waitcnt vmcnt(0)"), body.replace("WAIT", "")
    assert bench.check(target, with_wait, inputs, LANES[::-1]) is None
    assert "before the wait for 0x" in bench.check(target, without_wait, inputs, LANES[::-1])


@pytest.mark.parametrize(
    ("target", "expected"), [("gfx908", 2.0**-11), ("gfx90a", 0), ("gfx942", 2.0**-11)]
)
def test_only_gfx90a_flushes_in_its_matrix_unit(bench, target, expected):
    body = """
      auto small = AT(VECTOR(f16, 4), a);
      VECTOR(f32, 4) sum = 0;
      #ifdef __gfx908__  // Its MFMA cannot add a constant.
      sum = __builtin_amdgcn_mfma_f32_16x16x16f16(small, (VECTOR(f16, 4))1, sum, 0, 0, 0);
      #else
      __asm__("v_mfma_f32_16x16x16f16 %0, %1, %2, 0" : "=a"(sum) : "v"(small), "a"((VECTOR(f16, 4))1));
      #endif
      AT(VECTOR(f32, 4), out) = sum;"""
    small = Tensor("a", np.full(256, 2.0**-15), "f16")
    assert bench.check(target, body, [small], np.full(256, expected), "f32") is None


def test_gfx950_scales_the_factors_of_a_matrix_product(bench):
    """A and B are all fp8 ones. Each lane scales 32 of A's by 1, 2, 4 or 8, and B's by 1/2."""
    body = """
      VECTOR(i32, 8) ones = 0x38383838;
      VECTOR(f32, 4) zero = 0;
      AT(VECTOR(f32, 4), out) = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
          ones, ones, zero, 0, 0, 0, 127 + THREAD / 16, 0, 126 + AT(i32, a));"""
    zeros = Tensor("a", 0 * LANES, "i32")
    assert bench.check("gfx950", body, [zeros], np.full(256, 32 * 15 / 2), "f32") is None


def test_gfx950_transposes_as_it_reads_lds(bench):
    body = """
      typedef VECTOR(i16, 4) Four;
      LDS Four tile[64];
      tile[THREAD] = AT(VECTOR(i16, 4), a);
      AT(VECTOR(i16, 4), out) = __builtin_amdgcn_ds_read_tr16_b64_v4i16(&tile[THREAD]);"""
    matrices = np.arange(256).reshape(4, 4, 16)
    expected = matrices.transpose(0, 2, 1)
    assert bench.check("gfx950", body, [Tensor("a", matrices, "i16")], expected, "i16") is None


def test_dot_products_of_bytes_with_and_without_signs(bench):
    left, right = (Tensor(name, RANDOM.integers(-128, 128, (64, 4)), "int8") for name in "ab")
    signed = (left[...] * right[...]).sum(axis=1) + 7
    mixed = (left[...] * (right[...] % 256)).sum(axis=1) + 7
    sdot = "AT(i32, out) = __builtin_amdgcn_sdot4(AT(i32, a), AT(i32, b), 7, 0);"
    sudot = "AT(i32, out) = __builtin_amdgcn_sudot4(1, AT(i32, a), 0, AT(i32, b), 7, 0);"
    assert bench.check("gfx942", sdot, [left, right], signed) is None
    assert bench.check("gfx1201", sudot, [left, right], mixed) is None


ONE_AND_A_BIT = 1 + 2.0**-7  # Its square needs more bits than an f16 or a bf16 has.

# Each line has a target, an instruction, the type and the values of its inputs, and its result's bits.
# In the instruction, %0 is the destination, which starts as 0x55555555, and %1 to %3 are the inputs.
SINGLE_INSTRUCTIONS = [
    ("gfx803", "v_add_u32 %0, vcc, %1, %2 clamp", "i32", [-2, 5], 0xFFFFFFFF),
    ("gfx803", "v_mad_u16 %0, %1, %2, %3", "i32", [3, 4, 5], 17),
    ("gfx900", "v_mad_u16 %0, %1, %2, %3", "i32", [3, 4, 5], 0x55550011),
    ("gfx900", "v_mad_f16 %0, %1, %1, %2", "f16", [ONE_AND_A_BIT, -1], 0x55552400),
    ("gfx900", "v_mad_mix_f32 %0, %1, %2, 1.0 op_sel_hi:[1,1,1]", "f16", [2, 3], 0x40E00000),
    ("gfx900", "v_mad_mixhi_f16 %0, %1, %2, 0", "f32", [2, 3], 0x46005555),
    ("gfx942", "v_mac_f16 %0, %1, %2", "f16", [0, 0], 0x55555555),
    ("gfx950", "v_cvt_pk_f16_f32 %0, %1, %2 clamp", "f32", [-3, 7], 0x3C000000),
    ("gfx950", "v_cvt_pk_u8_f32 %0, %1, 1, %0", "f32", [2.5], 0x55550255),
    ("gfx950", "v_cvt_pk_u8_f32 %0, %1, 6, %0", "f32", [3.5], 0x55045555),
    ("gfx950", "v_cvt_pk_u8_f32 %0, %1, 3, %0", "f32", [300], 0xFF555555),
    ("gfx950", "v_cvt_pk_u8_f32 %0, -%1, 0, %0", "f32", [7], 0x55555500),
    ("gfx950", "v_frexp_exp_i32_f32 %0, %1", "f32", [-12], 4),
    ("gfx950", "v_frexp_exp_i32_f32 %0, %1", "f32", [2.0**-140], 2**32 - 139),
    ("gfx950", "v_frexp_exp_i32_f32 %0, %1", "f32", [np.inf], 0),
    ("gfx950", "v_prng_b32 %0, %1", "u32", [0x80000001], 199),
    ("gfx1030", "v_add_f16 %0, %1, %2", "f16", [1, 2], 0x55554200),
    ("gfx1250", "v_add_max_i32 %0, %1, %2, %3", "i32", [2**31 - 1, 9, 5], 0x7FFFFFFF),
    ("gfx1250", "v_pk_add_min_u16 %0, %1, %2, %3", "i32", [0x1FFFF, 0x10002, 0x90007], 0x20007),
    ("gfx1250", "v_pk_fma_bf16 %0, %1, %1, %2", "bf16", [ONE_AND_A_BIT, -1], 0x3C80),
    ("gfx1250", "v_pk_fma_bf16 %0, %1, %2, %3", "bf16", [ONE_AND_A_BIT, 1.5, -1e-30], 0x3FC1),
    ("gfx1250", "v_pk_mul_bf16 %0, %1, 2.0 op_sel:[0,1] clamp", "bf16", [0.75], 0x3F80),
    ("gfx1250", "v_pk_mul_bf16 %0, %1, 2.0 op_sel_hi:[1,0]", "bf16", [3], 0),  # the f32's low half
    (
        "gfx1250",
        "v_fma_mix_f32_bf16 %0, -%1, %2, 1.0 op_sel_hi:[1,1,0]",
        "bf16",
        [2, 3],
        0xC0A00000,
    ),
    ("gfx1250", "v_fma_mixhi_bf16 %0, %1, %2, 0", "f32", [2, 3], 0x40C05555),
    ("gfx1250", "v_tanh_f32 %0, %1", "f32", [-20], 0xBF800000),
    ("gfx1250", "v_rsq_bf16 %0, %1", "bf16", [4], 0x55553F00),
]


@pytest.mark.parametrize("target", dict.fromkeys(line[0] for line in SINGLE_INSTRUCTIONS))
def test_single_instructions(bench, target):
    lines = [line[1:] for line in SINGLE_INSTRUCTIONS if line[0] == target]
    body = "u32 result;"
    for row, (instruction, dtype, values, _) in enumerate(lines):
        stored = Tensor("", values, dtype).stored
        inputs = ", ".join(f'"v"({bits}u)' for bits in stored.view(f"u{stored.itemsize}"))
        body += f"""
          result = 0x55555555;
          __asm__("{instruction}" : "+v"(result) : {inputs} : "vcc");
          AT(u32, out + {4 * row}) = result;"""
    expected = [bits for *_, bits in lines]
    assert bench.check(target, body, [], expected, "u32", threads=1) is None


def test_sums_and_products_follow_the_rounding_mode(bench):
    body = """
      f32 one = AT(f32, a), tiny = one * 0x1p-30f, results[2];
      f64 wide;
      __asm__ volatile("s_round_mode 0x9\\n"  // Up for f32, and down for f64.
                       "v_add_f32 %0, %3, %4\\nv_sub_f32 %1, %3, %4\\nv_add_f64 %2, %5, %6\\n"
                       "s_round_mode 0"
                       : "=&v"(results[0]), "=&v"(results[1]), "=&v"(wide)
                       : "v"(one), "v"(tiny), "v"((f64)one), "v"(-0x1p-80));
      AT(VECTOR(f64, 4), out) = (VECTOR(f64, 4)){results[0], results[1], wide, one + tiny};"""
    expected = [1 + 2.0**-23, 1, 1 - 2.0**-53, 1]
    assert (
        bench.check("gfx1100", body, [Tensor("a", [1], "f32")], expected, "f64", threads=1) is None
    )


@pytest.mark.parametrize("target", ["gfx942", *long("gfx1030", *RDNA, "gfx1250")])
def test_a_wave_can_wait_for_its_clocks(bench, target):
    body = """
      u32 start = __builtin_readcyclecounter();
      while ((u32)__builtin_readcyclecounter() - start < 5000);
      u64 later = __builtin_readsteadycounter() + 5000;
      while (__builtin_readsteadycounter() < later);
      AT(i32, out) = 1;"""
    assert bench.check(target, body, [], 0 * LANES + 1) is None


def test_a_result_that_depends_on_the_clock_fails(bench):
    body = "AT(i32, out) = __builtin_readcyclecounter() >> 16;"
    assert "s_memtime" in bench.check("gfx942", body, [], 0 * LANES)


def test_a_packed_conversion_does_not_ignore_the_rounding_mode(bench):
    body = """
      u32 pair;
      __asm__ volatile("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 4), 15\\nv_cvt_pk_f16_f32 %0, %1, %1"
                       : "=v"(pair) : "v"(1.0009f));
      AT(u32, out) = pair;"""
    assert "not modelled" in bench.check("gfx950", body, [], 0 * LANES + 0x3C013C01)
    truncating = body.replace("v_cvt_pk_f16_f32", "v_cvt_pkrtz_f16_f32")
    assert bench.check("gfx950", truncating, [], 0 * LANES + 0x3C003C00) is None


@pytest.mark.parametrize("target", ["gfx1030", "gfx1201"])
def test_atomic_subtractions_that_stop_at_zero_and_float_minima(bench, target):
    ir = """
    define amdgpu_kernel void @k(ptr addrspace(1) %first) {
      %second = getelementptr i32, ptr addrspace(1) %first, i32 1
      %third = getelementptr i32, ptr addrspace(1) %first, i32 2
      atomicrmw usub_sat ptr addrspace(1) %first, i32 3 syncscope("agent") monotonic, PLAIN
      atomicrmw usub_cond ptr addrspace(1) %second, i32 3 syncscope("agent") monotonic, PLAIN
      atomicrmw fmin ptr addrspace(1) %third, float -2.0 syncscope("agent") monotonic, PLAIN
      ret void
    }
    !0 = !{}""".replace("PLAIN", "!amdgpu.no.fine.grained.memory !0, !amdgpu.no.remote.memory !0")
    words = Tensor("words", [100, 100, 0], "u32")
    launch = Launch((1, 1, 1), [words], block=(64, 1, 1))
    case = Case("", [launch], [Expect(words, [0, 1, 0xC0000000])])
    assert bench.fault(bench.compile_ir(ir, target), case) is None
