"""Instructions that ordinary C does not give, each against NumPy."""

import numpy as np
import pytest

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import Case, Expect, Launch, Tensor, fp8_of
from support.bench import TARGETS

LANES = np.arange(64)
RANDOM = np.random.default_rng(0)


def fault_of(bench, target, body, inputs, expected, dtype="i32", threads=64, groups=1):
    """`body` has the byte pointers `a`, `b` and so on, and `out`. `AT(type, a)` is a thread's own item."""
    parameters = "".join(f"GLOBAL const u8 *{name}, " for name in "abcd"[: len(inputs)])
    source = f"""
    #define AT(type, pointer) ((GLOBAL typeof(type) *)(pointer))[GROUP * 64 + THREAD]
    KERNEL k({parameters}GLOBAL u8 *out) {{ {body} }}"""
    out = Tensor.output("out", np.shape(expected), dtype)
    launch = Launch((groups, 1, 1), [*inputs, out], block=(threads, 1, 1))
    return bench.fault(bench.compile(source, target), Case("", [launch], [Expect(out, expected)]))


def finite_values(name):
    values = TYPES[name].every_value()
    return values[np.isfinite(values)]


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx12-generic"])
@pytest.mark.parametrize("kind", ["fp8", "bf8"])
def test_every_8_bit_float_and_every_tie_between_two(bench, target, kind):
    name = fp8_of(target).replace("fp8", kind)
    values = Tensor("a", np.resize(finite_values(name), (64, 4)), name)
    body = f"""
      u32 word = AT(u32, a);
      auto high = __builtin_amdgcn_cvt_pk_f32_{kind}(word, true);
      AT(VECTOR(f32, 4), out) = (VECTOR(f32, 4)){{
          __builtin_amdgcn_cvt_pk_f32_{kind}(word, false)[0], __builtin_amdgcn_cvt_f32_{kind}(word, 1),
          high[0], high[1] / 2 + __builtin_amdgcn_cvt_f32_{kind}(word, 3) / 2}};"""
    assert fault_of(bench, target, body, [values], values[...], "f32") is None

    sizes = np.unique(finite_values(name))
    ties = (sizes[1:] + sizes[:-1]) / 2
    wide = Tensor("a", np.resize([ties, ties * 1.001, ties * 0.999], (256, 4)), "f32")
    body = f"""
      auto x = AT(VECTOR(f32, 4), a);
      u32 low = __builtin_amdgcn_cvt_pk_{kind}_f32(x[0], x[1], 0, false);
      AT(u32, out) = __builtin_amdgcn_cvt_pk_{kind}_f32(x[2], x[3], low, true);"""
    assert (
        fault_of(bench, target, body, [wide], Tensor("", wide[...], name)[...], name, groups=4)
        is None
    )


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
    assert fault_of(bench, "gfx950", body, [values], np.hstack(rounded), "f32") is None


_BUILTIN = "__builtin_amdgcn_"
_DPP = _BUILTIN + "update_dpp(-1, x, {}, {}, 0xF, {})"


@pytest.mark.parametrize(
    ("targets", "moves"),
    [
        (
            TARGETS[:3],
            {
                _DPP.format(0x142, 0xA, 0): np.where(LANES & 16, (LANES & 32) + 15, -1),
                _DPP.format(0x138, 0xF, 1): np.maximum(LANES - 1, 0),
                _DPP.format(0x153, 0xF, 0): LANES & ~15 | 3,
                _BUILTIN + "ds_permute(4 * (x + 5), x)": (LANES - 5) % 64,
            },
        ),
        (
            ["gfx950"],
            {
                _BUILTIN + "permlane16_swap(x, -x, 0, 0)[0]": np.where(
                    LANES & 16, 16 - LANES, LANES
                ),
                _BUILTIN + "permlane32_swap(x, -x, 0, 0)[1]": np.where(
                    LANES & 32, -LANES, LANES + 32
                ),
            },
        ),
        (
            TARGETS[3:],
            {
                _BUILTIN + "permlanex16(x, x, 0x89ABCDEF, 0x01234567, 0, 0)": LANES ^ 31,
                _BUILTIN + "mov_dpp8(x, 0x53977)": LANES ^ 7,
                _DPP.format(0x165, 0xF, 0): LANES ^ 5,
            },
        ),
        (
            TARGETS,
            {
                _DPP.format(0x1B, 0xF, 0): LANES ^ 3,
                _DPP.format(0x103, 0xF, 0): np.where(LANES % 16 < 13, LANES + 3, -1),
                _DPP.format(0x125, 0xF, 0): LANES & ~15 | (LANES - 5) % 16,
                _DPP.format(0x141, 0xF, 0): LANES ^ 7,
                _BUILTIN + "ds_swizzle(x, 0x1 << 10 | 0x4 << 5 | 0x17)": (LANES & ~8 | 4) ^ 1,
                _BUILTIN + "ds_swizzle(x, 0x8000 | 0x4E)": LANES ^ 2,
                _BUILTIN + "ds_bpermute(4 * (x ^ 9), x)": LANES ^ 9,
                f"x & 1 ? {_BUILTIN}readfirstlane(x) & 31 : {_BUILTIN}readlane(x, 6) & 31": np.where(
                    LANES & 1, 1, 6
                ),
            },
        ),
    ],
)
def test_values_move_between_lanes(bench, targets, moves):
    body = "i32 x = AT(i32, a);" + "".join(
        f"AT(i32, out + {256 * n}) = {each};" for n, each in enumerate(moves)
    )
    for target in targets:
        assert (
            fault_of(bench, target, body, [Tensor("a", LANES, "i32")], list(moves.values())) is None
        )


@pytest.mark.parametrize("target", TARGETS)
def test_a_buffer_checks_each_word_and_counts_the_scalar_offset(bench, target):
    flags = 0x31004000 if target.startswith("gfx1") else 0x27000
    body = f"""
      auto buffer = __builtin_amdgcn_make_buffer_rsrc((void *)a, 0, 52, {flags});
      AT(VECTOR(u32, 2), out) = __builtin_amdgcn_raw_buffer_load_b64(buffer, THREAD * 8, 8, 0);"""
    words = np.arange(128) + 2
    assert (
        fault_of(
            bench, target, body, [Tensor("a", LANES[:13], "i32")], np.where(words < 13, words, 0)
        )
        is None
    )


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
    assert (
        fault_of(bench, target, body.replace("WAIT", "s_waitcnt vmcnt(0)"), inputs, LANES[::-1])
        is None
    )
    assert "before the wait for 0x" in fault_of(
        bench, target, body.replace("WAIT", ""), inputs, LANES[::-1]
    )


@pytest.mark.parametrize(("target", "expected"), [("gfx90a", 0), ("gfx942", 2.0**-11)])
def test_only_gfx90a_flushes_in_its_matrix_unit(bench, target, expected):
    body = """
      auto small = AT(VECTOR(f16, 4), a);
      VECTOR(f32, 4) sum;
      __asm__("v_mfma_f32_16x16x16f16 %0, %1, %2, 0" : "=a"(sum) : "v"(small), "a"((VECTOR(f16, 4))1));
      AT(VECTOR(f32, 4), out) = sum;"""
    small = Tensor("a", np.full(256, 2.0**-15), "f16")
    assert fault_of(bench, target, body, [small], np.full(256, expected), "f32") is None


def test_dot_products(bench):
    left, right = (Tensor(name, RANDOM.integers(-128, 128, (64, 4)), "int8") for name in "ab")
    signed = (left[...] * right[...]).sum(axis=1) + 7
    mixed = (left[...] * (right[...] % 256)).sum(axis=1) + 7
    call = "AT(i32, out) = __builtin_amdgcn_{};"
    sdot, sudot = (
        "sdot4(AT(i32, a), AT(i32, b), 7, 0)",
        "sudot4(1, AT(i32, a), 0, AT(i32, b), 7, 0)",
    )
    assert fault_of(bench, "gfx942", call.format(sdot), [left, right], signed) is None
    assert fault_of(bench, "gfx1201", call.format(sudot), [left, right], mixed) is None
