"""Check the faults that the machine engine finds in small kernels, some with edited assembly."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

from krepro.authoring.numerics import HAZARDS, Case, Expect, Launch, Tensor
from krepro.common.requests import NumericsCheck
from krepro.engines.cases.driver import run_case
from krepro.engines.interface import CannotRunError
from krepro.engines.machine import engine
from krepro.formats import code_object
from support.bench import OTHER_TARGETS, TARGETS, long

THREADS = np.arange(128)
MIRROR = """
KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {
  LDS i32 tile[128];
  tile[THREAD] = in[THREAD];
  BARRIER();
  out[THREAD] = tile[127 - THREAD];
}"""


def case_of(expected, values=THREADS, dtype="i32", before=None, **launch):
    """Return a case for a kernel of `in` and `out`. `before` is what `out` starts as, if not garbage."""
    out = Tensor.output("out", np.shape(expected), dtype)
    if before is not None:
        out = Tensor("out", before, dtype)
    launch = {"grid": (1, 1, 1), "block": (128, 1, 1), **launch}
    arguments = [Tensor("in", values, dtype), out]
    return Case("", [Launch(arguments=arguments, **launch)], [Expect(out, expected)])


def edited(bench, source, target, pattern, new=""):
    """Return a kernel's code object, with the first match of `pattern` in its assembly replaced."""
    listing, count = re.subn(pattern, new, bench.listing(source, target), count=1)
    assert count == 1
    return bench.assemble(listing, target)


@pytest.mark.parametrize("target", [*TARGETS, *OTHER_TARGETS])
def test_a_sound_kernel_passes(bench, target):
    assert bench.fault(bench.compile(MIRROR, target), case_of(THREADS[::-1])) is None


@pytest.mark.parametrize("target", [*TARGETS, *long("gfx900", "gfx1030", "gfx1250")])
@pytest.mark.parametrize(
    ("removed", "message"),
    [
        (
            r"s_wait(cnt lgkmcnt\(0\)|_kmcnt 0x0)",
            r"0x\w+ `global_load.*`, read s\d before its wait; 0x\w+ `s_load",
        ),
        (
            r"s_wait(cnt vmcnt\(0\)|_loadcnt 0x0)",
            r"`ds_(write|store)_b32 .*`, read v\d before its wait",
        ),
        (
            r"s_barrier\n|s_barrier_wait -1",
            r"has a race in LDS, at byte \d+: no barrier .* 0x\w+ `ds_.* of wave \d",
        ),
        (
            r"s_wait.*(lgkm|ds)cnt.*(?=(\n.*vscnt.*)?\n\s*s_barrier)",
            "race in LDS.* did not wait for .* before the barrier",
        ),
    ],
    ids=["scalar wait", "vector wait", "barrier", "wait before the barrier"],
)
def test_a_missing_wait_or_barrier_is_found_with_its_instruction(bench, target, removed, message):
    fault = bench.fault(edited(bench, MIRROR, target, removed), case_of(THREADS[::-1]))
    assert re.search(message, fault)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "in[THREAD]",
            "in[THREAD + 1]",
            "`global_load_dword .*`, read past the end of in .512 bytes., at byte 512",
        ),
        ("in[THREAD]", "in[(i32)THREAD - 2]", "read 8 bytes before the start of in"),
        ("out[THREAD]", "((GLOBAL i32 *)in)[THREAD]", "wrote to in, an input"),
        ("in[THREAD]", "*(GLOBAL i32 *)(u64)in[THREAD]", "read at the null or wild address 0x0"),
        (
            "127 - THREAD",
            "128 - THREAD",
            "read past the end of the launch's LDS .512 bytes., at byte 512",
        ),
        (
            "in[THREAD];",
            "({ volatile i32 own[4]; own[in[THREAD]]; });",
            "read past the end of its scratch",
        ),
        (
            "  BARRIER",
            "if (in[THREAD] == 77) __builtin_trap(); BARRIER",
            "wave 1 of .*`s_trap 2`, trapped",
        ),
        (
            "tile[THREAD] =",
            "if (THREAD) tile[THREAD] =",
            "depends on uninitialised state, which 0x.* `ds_read_b32",
        ),
        (
            "out[THREAD] =",
            "out[THREAD] +=",
            "`global_load_dword .*` read an output that was still uninitialised",
        ),
    ],
)
def test_a_bad_access_or_a_trap_is_named(bench, old, new, message):
    code = bench.compile(MIRROR.replace(old, new), "gfx942")
    assert re.search(message, bench.fault(code, case_of(THREADS[::-1])))


def test_the_engine_knows_every_hazard_that_a_case_can_allow():
    assert set(engine._HAZARDS) == set(HAZARDS)


def test_a_case_can_allow_a_hazard_but_its_values_must_still_be_right(bench):
    unwaited = edited(bench, MIRROR, "gfx942", r"s_waitcnt lgkmcnt.0.\n\s*s_barrier", "s_barrier")
    no_barrier = edited(bench, MIRROR, "gfx942", "s_barrier")
    overrun = MIRROR.replace(
        "tile[127 - THREAD]",
        "tile[127 - THREAD] ^ *(volatile SHARED i32 *)&tile[THREAD + 1] & in[0] * (THREAD == 127)",
    )

    def fault(code, *allow, values=THREADS):
        return bench.fault(code, replace(case_of(values[::-1], values), allow=allow))

    assert fault(unwaited, "unwaited-lds") is None
    assert "race" in fault(unwaited, "race")
    assert "race" in fault(no_barrier, "unwaited-lds")
    assert "values are wrong" in fault(no_barrier, "race")
    code = bench.compile(overrun, "gfx942")
    assert "past the end" in fault(code)
    assert fault(code, "stray-read") is None
    assert "uninitialised" in fault(code, "stray-read", values=THREADS + 1)
    assert "some of race" in fault(code, "races")


def test_garbage_is_a_fault_if_it_changes_a_result_even_within_the_tolerance(bench):
    source = """KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {
      i32 unused, used;
      __asm__ volatile("v_mov_b32 %0, v20\\nv_and_b32 %1, MASK, v21"
                       : "=v"(unused), "=v"(used) :: "v20", "v21");
      out[THREAD] = in[THREAD] + used;
    }"""
    case = case_of(THREADS)
    loose = Case("", case.launches, [Expect(case.expect[0].tensor, THREADS, atol=1)])
    assert bench.fault(bench.compile(source.replace("MASK", "0"), "gfx942"), loose) is None
    fault = bench.fault(bench.compile(source.replace("MASK", "1"), "gfx942"), loose)
    assert re.search(
        r"depends on uninitialised state, which 0x\w+ `v_and_b32_e32 v\d, 1, v21` reads", fault
    )


@pytest.mark.parametrize("number", range(20, 28))
def test_a_single_unset_register_is_tried_with_every_extreme_value(bench, number):
    source = f"""KERNEL k(GLOBAL const f32 *in, GLOBAL f32 *out) {{
      __asm__ volatile("v_max_f32 %0, s{number}, %1" : "=v"(out[0]) : "v"(in[0]) : "s{number}");
    }}"""
    fault = bench.fault(bench.compile(source, "gfx942"), case_of([1], [1], "f32", block=(1, 1, 1)))
    assert f"`v_max_f32_e32 v1, s{number}, v1` reads" in fault


@pytest.mark.parametrize(
    "body", ["", "out[THREAD] = __builtin_elementwise_min((u32)out[THREAD], -1u);"]
)
def test_an_unwritten_output_fails_even_if_its_garbage_is_the_expected_value(bench, body):
    code = bench.compile(f"KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {{ {body} }}", "gfx942")
    assert "in the second run" in bench.fault(code, case_of(0 * THREADS - 1))


def test_a_grid_that_hip_refuses_is_refused(bench):
    code = bench.compile(MIRROR, "gfx942")

    def fault(grid):
        return bench.fault(code, case_of(THREADS[::-1], grid=grid, workgroups=[(0, 0, 0)]))

    assert "HIP needs a block on every axis" in fault((1, 0, 1))
    assert "at most 4294967295 threads on an axis" in fault((2**25, 1, 1))
    assert fault((2**25 - 1, 2**25, 1)) is None


def test_only_a_kernel_of_one_wave_needs_no_block(bench):
    def fault(limit):
        source = f"""__attribute__((amdgpu_flat_work_group_size(1, {limit})))
        KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {{ out[THREAD] = in[THREAD]; }}"""
        return bench.fault(bench.compile(source, "gfx942"), case_of(THREADS[:limit], block=None))

    assert fault(64) is None
    assert "without a block" in fault(128)


@pytest.mark.parametrize("target", ["gfx90a", "gfx942"])
def test_only_gfx90a_flushes_subnormals_in_an_atomic_add(bench, target):
    source = """KERNEL k(GLOBAL const f32 *in, GLOBAL f32 *out) {
      __asm__ volatile("global_atomic_add_f32 %0, %1, off" : : "v"(out), "v"(*in));
    }"""
    expected = [0 if target == "gfx90a" else 2.0**-129]
    case = case_of(expected, [2.0**-130], "f32", before=[2.0**-130], block=(1, 1, 1))
    assert bench.fault(bench.compile(source, target), case) is None


def test_a_case_that_runs_or_compares_nothing_is_refused(bench):
    code, sound = bench.compile(MIRROR, "gfx942"), case_of(THREADS[::-1])
    (launch,), (expect,) = sound.launches, sound.expect
    for launches in ([], [replace(launch, workgroups=[])]):
        assert "runs no workgroup" in bench.fault(code, replace(sound, launches=launches))
    for changes in (
        {"atol": np.inf},
        {"where": slice(0), "values": 1},
        {"tensor": Tensor("y", THREADS[::-1], "i32")},
    ):
        assert "expects nothing" in bench.fault(
            code, replace(sound, expect=[replace(expect, **changes)])
        )


@pytest.mark.parametrize("shape", [[], [1], [2], [1, 1]])
@pytest.mark.parametrize(("kind", "sign"), [("f32", "<"), ("f32", ">"), ("i32", "<"), ("u32", ">")])
def test_a_minimum_or_maximum_into_an_unset_output_fails_whatever_its_shape(
    bench, kind, sign, shape
):
    out, count = Tensor.output("y", shape, kind), math.prod(shape)
    case = Case("one", [Launch((1, 1, 1), [out], block=(64, 1, 1))], [Expect(out, 5)])

    def fault(value):
        source = (
            f"KERNEL k(GLOBAL {kind} *y) {{ u32 t = THREAD; if (t < {count}) y[t] = {value}; }}"
        )
        return bench.fault(bench.compile(source, "gfx942"), case)

    assert fault("5") is None
    assert fault(f"y[t] {sign} 5 ? y[t] : 5") is not None


def test_waves_may_poll_lds_with_atomics_but_a_plain_read_races_with_them(bench):
    source = """KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {
      LDS i32 counts[2];
      counts[0] = counts[1] = 0;
      BARRIER();
      __atomic_compare_exchange_n(counts + 1, &(i32){0}, 1, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
      __atomic_fetch_add(counts, 1, __ATOMIC_RELAXED);
      while (COUNT < 128);
      out[THREAD] = 1;
    }"""
    atomic = source.replace("COUNT", "__atomic_fetch_max(counts, in[0], __ATOMIC_RELAXED)")
    assert bench.fault(bench.compile(atomic, "gfx942"), case_of(0 * THREADS + 1)) is None
    plain = bench.compile(
        source.replace("while (COUNT < 128)", "*(volatile SHARED i32 *)counts"), "gfx942"
    )
    assert "race in LDS" in bench.fault(plain, case_of(0 * THREADS + 1))


def test_a_wave_has_only_the_registers_and_ids_that_its_descriptor_asks_for(bench):
    for name in ("v40", "s90"):
        too_many = edited(
            bench, MIRROR, "gfx942", "s_endpgm", f"{name[0]}_mov_b32 {name}, 0\ns_endpgm"
        )
        assert f"used {name}, which is more than" in bench.fault(too_many, case_of(THREADS[::-1]))
    source = "KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) { out[THREAD] = GROUP_Y; }"
    no_id = edited(bench, source, "gfx942", "workgroup_id_y 1", "workgroup_id_y 0")
    assert "uninitialised" in bench.fault(no_id, case_of(0 * THREADS))


def test_a_descriptor_may_enable_an_sgpr_that_it_does_not_allocate(bench):
    """Unoptimised IR asks for 17 SGPRs to be set, but this kernel uses so few that it gets only 16."""
    ir = """define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out) {
      store i32 7, ptr addrspace(1) %out
      ret void
    }"""
    assert bench.fault(bench.compile_ir(ir, "gfx90a", "-O0"), case_of([7])) is None


def test_every_missing_instruction_is_listed_though_no_case_reaches_it(bench):
    unreached = """s_endpgm
        v_lerp_u8 v0, v0, v0, v0
        s_wqm_b32 s0, s0
        v_add_u32 v0, v0, v0 clamp
        v_mad_u16 v0, 0, 0, 0 clamp"""
    with pytest.raises(CannotRunError, match=r"lacks s_wqm_b32, v_lerp_u8, v_mad_u16 with clamp$"):
        bench.load(edited(bench, MIRROR, "gfx942", "s_endpgm", unreached))


def test_a_rounding_mode_or_a_target_that_is_not_modelled_cannot_run(bench):
    rounds_up = "s_setreg_imm32_b32 hwreg(1, 2, 2), 1\nv_add_f16 v0, 0, v0"
    code = edited(bench, MIRROR, "gfx942", "s_endpgm", rounds_up)
    assert "not modelled" in bench.fault(code, case_of(THREADS[::-1]))
    with pytest.raises(CannotRunError, match="does not model gfx701"):
        bench.load(bench.compile(MIRROR, "gfx701"))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        *((target, ()) for target in (*TARGETS, *OTHER_TARGETS)),
        ("gfx90a", ("-mcode-object-version=4", "-O0")),
        ("gfx942", ("-mllvm", "-amdgpu-kernarg-preload-count=4")),
        ("gfx1250", ("-mllvm", "-amdgpu-kernarg-preload-count=4")),
    ],
)
def test_a_kernel_is_started_as_a_runtime_would(bench, target, options):
    """The kernel uses its ids and sizes, the object's own data, and flat pointers to all memories."""
    source = """
    static const i32 squares[] = {0, 1, 4, 9};
    static const i32 *volatile table = squares;
    __attribute__((noinline)) static i32 bump(i32 *place) { return ++*place; }
    KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {
      LDS i32 shared[24];
      i32 own = 10, x = THREAD, y = __builtin_amdgcn_workitem_id_y(), z = __builtin_amdgcn_workitem_id_z();
      i32 item = (z * 3 + y) * 4 + x, group = __builtin_amdgcn_workgroup_id_z() * 2 + GROUP_Y;
      GLOBAL i32 *row = out + (group * 24 + item) * 4;
      row[0] = shared[item] = item;
      row[1] = bump((i32 *)row) + bump((i32 *)&shared[item]) + bump(&own);
      row[2] = table[x];
      row[3] = __builtin_amdgcn_workgroup_size_y() * 100 + __builtin_amdgcn_grid_size_z();
    }"""
    item = np.tile(np.arange(24), 6)
    expected = np.stack([item + 1, 2 * item + 13, (item % 4) ** 2, 0 * item + 306], axis=1)
    version = ["-Xclang", "-mcode-object-version=4"] if "-O0" in options else []
    code = bench.compile(source, target, *options, *version)
    assert bench.fault(code, case_of(expected, grid=(1, 2, 3), block=(4, 3, 2))) is None


@pytest.mark.parametrize("target", [*TARGETS, *long(*OTHER_TARGETS)])
def test_atomics_in_memory_and_in_lds(bench, target):
    source = """
    #define DO(what, at, value) __scoped_atomic_##what(at, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
    #define ALL(at, SPACE) \\
      DO(fetch_add, at, n); DO(fetch_sub, at + 1, n); DO(fetch_min, at + 2, 5 - n); \\
      DO(fetch_max, at + 3, n); DO(fetch_or, at + 4, n); DO(fetch_xor, at + 5, n * n); \\
      DO(fetch_nand, at + 6, 0); \\
      DO(fetch_add, (SPACE f32 *)at + 7, (f32)n); DO(fetch_add, (SPACE i64 *)(at + 8), (i64)n << 31); \\
      DO(fetch_add, (SPACE f64 *)(at + 10), 0.5); DO(fetch_max, (SPACE f32 *)at + 12, (f32)n); \\
      DO(fetch_add, at + 13, DO(exchange_n, at + 14, 1)); DO(fetch_add, (SPACE f16 *)(at + 15), 1);
    KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {
      LDS i32 shared[16];
      i32 n = in[THREAD];
      if (THREAD < 16) shared[THREAD] = 0;
      BARRIER();
      ALL(out, GLOBAL) ALL(shared, SHARED)
      BARRIER();
      if (THREAD < 16) out[16 + THREAD] = shared[THREAD];
    }"""
    total = int(THREADS.sum())
    words = [total, -total, -122, 127, 127, np.bitwise_xor.reduce(THREADS**2), -1]
    parts = [
        np.int32(words),
        np.float32(total),
        np.int64(total << 31),
        np.float64(64),
        np.float32(127),
    ]
    parts += [np.int32([127, 1]), np.float16([128, 0])]
    expected = np.tile(np.frombuffer(b"".join(part.tobytes() for part in parts), np.int32), 2)
    for options in ([], ["-fatomic-ignore-denormal-mode", "-fno-atomic-fine-grained-memory"]):
        code = bench.compile(source, target, *options)
        assert bench.fault(code, case_of(expected, before=0 * expected)) is None


def test_workgroups_that_wait_for_each_other_all_end(bench):
    source = """KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) {
      if (GROUP == in[0]) __atomic_store_n(out, 1, __ATOMIC_RELEASE);
      while (!__atomic_load_n(out, __ATOMIC_ACQUIRE));
      if (THREAD == 0) __atomic_fetch_add(out + 1, 1, __ATOMIC_RELAXED);
    }"""
    for first, groups in ((0, 1000), (9, 10)):
        case = case_of([1, groups], [first], before=[0, 0], grid=(groups, 1, 1))
        assert bench.fault(bench.compile(source, "gfx942"), case) is None


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("flushes", [False, True])
def test_subnormal_numbers_follow_the_mode_but_not_in_rcp(bench, target, flushes):
    source = """KERNEL k(GLOBAL const f32 *in, GLOBAL f32 *out) {
      out[0] = in[0] * in[1], out[1] = in[2] * in[3], out[2] = in[4] / in[2];
      out[3] = __builtin_amdgcn_rcpf(in[0]), out[4] = __builtin_amdgcn_rsqf(in[0]);
    }"""
    options = ["-Xclang", "-fdenormal-fp-math-f32=preserve-sign"] if flushes else []
    code = bench.compile(source, target, *options)
    products = [0, 0] if flushes else [2.0**-117, 2.0**-130]
    values = [2.0**-127, 2.0**10, 2.0**-120, 2.0**-10, 3]
    assert (
        bench.fault(code, case_of([*products, 3 * 2.0**120, np.inf, np.inf], values, "f32")) is None
    )


@pytest.mark.parametrize("is_scratch", [True, False])
def test_a_minimum_that_starts_from_an_unset_buffer_of_bytes_fails(bench, is_scratch):
    unset, out = Tensor.output("t", [4], "u8"), Tensor.output("y", [1], "f32")
    launch = Launch((1, 1, 1), [unset, out], block=(64, 1, 1))
    case = Case("one", [launch], [Expect(out, -5)], scratch=[unset] if is_scratch else [])
    source = "KERNEL k(GLOBAL f32 *t, GLOBAL f32 *y) { *y = __builtin_fminf(*t, -5); }"
    assert "what an output held before" in bench.fault(bench.compile(source, "gfx942"), case)


def test_a_minimum_into_an_unset_output_fails_even_if_its_nan_is_not_all_ones(bench):
    out = Tensor.output("y", [1], "fp8_fnuz")
    case = Case("one", [Launch((1, 1, 1), [out], block=(1, 1, 1))], [Expect(out, 1)])
    code = bench.compile("KERNEL k(GLOBAL u8 *y) { *y = *y < 0x40 ? *y : 0x40; }", "gfx942")
    assert "what an output held before" in bench.fault(code, case)


def test_what_one_case_has_shown_does_not_count_for_the_next(bench):
    code = bench.compile(
        "KERNEL k(GLOBAL const i32 *in, GLOBAL i32 *out) { out[THREAD] += 1; }", "gfx942"
    )
    parsed = code_object.read(code)
    check = NumericsCheck("", "", parsed.kernels, (), parsed.target.lds_bytes)
    devices = [bench.load(code)]
    assert "uninitialised" in run_case(devices, case_of(THREADS), check).cause
    assert "uninitialised" not in run_case(devices, case_of(THREADS, before=THREADS), check).cause
