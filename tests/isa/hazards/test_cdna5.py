"""Check each hazard of gfx1250 at its limit."""

from support.linting import assert_rules, lint_each, repaired

FP4 = "matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4"
F16 = "v_wmma_f32_16x16x32_f16 v[0:7], v[16:23], v[32:39], 0"
F32 = "v_wmma_f32_16x16x4_f32 v[0:7], v[16:17], v[32:33], 0"
CHAINED = "v_wmma_f32_16x16x32_f16 v[64:71], v[0:7], v[32:39], 0"
# Each WMMA writes v0 and has v16 in A. The number is its slots for VALU instructions, as in AMD's manual.
SLOTS = {
    F16: 4,
    "v_wmma_bf16_16x16x32_bf16 v[0:3], v[16:23], v[32:39], 0": 4,
    "v_wmma_f16_16x16x64_fp8_bf8 v[0:3], v[16:23], v[32:39], 0": 1,
    "v_wmma_f32_16x16x128_fp8_fp8 v[0:7], v[16:31], v[32:47], 0": 3,
    "v_wmma_f32_16x16x128_f8f6f4 v[0:7], v[16:31], v[32:39], 0 matrix_b_fmt:MATRIX_FMT_FP4": 3,
    f"v_wmma_scale_f32_16x16x128_f8f6f4 v[0:7], v[16:23], v[32:39], 0, v50, v51 {FP4}": 1,
    "v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0": 3,
    "v_wmma_i32_16x16x64_iu8 v[0:7], v[16:23], v[32:39], 0": 8,
    "v_swmmac_f32_16x16x64_f16 v[0:7], v[16:23], v[32:47], v50": 2,
    "v_swmmac_i32_16x16x128_iu8 v[0:7], v[16:23], v[32:47], v[50:51]": 4,
}


def test_each_wmma_needs_exactly_its_slots_filled(bench):
    expected = {}
    for wmma, slots in SLOTS.items():
        for second, count, rule in (
            (CHAINED, slots + 1, "wmma-to-wmma"),
            ("v_mov_b32 v99, v0", slots, "wmma-to-valu"),
            ("v_mov_b32 v0, 0", slots, "wmma-to-valu"),
            ("v_mov_b32 v16, 0", slots, "wmma-factor-overwritten"),
        ):
            expected[f"{wmma}; {'v_nop; ' * count}{second}"] = ""
            expected[f"{wmma}; {'v_nop; ' * (count - 1)}s_nop 7; {second}"] = rule
    expected |= {
        f"{F16}; {F16.removesuffix('0')}v[0:7]": "",
        f"{F32}; v_mov_b32 v99, v0": "",
        f"{F32}; {CHAINED}": "wmma-to-factor",
        f"{F32}; v_nop; {CHAINED}": "",
        f"{F16}; {F32.replace('v[16:17]', 'v[0:1]')}": "wmma-to-factor",
        f"{F16}; v_dual_mov_b32 v98, 0 :: v_dual_mov_b32 v99, v0": "wmma-to-valu",
    }
    assert_rules(bench, "gfx1250", expected)


def test_the_repair_has_as_many_v_nops_as_are_missing(bench):
    fixed = repaired(bench, "gfx1250", f"{F16}; v_nop; v_mov_b32 v99, v0")
    assert fixed.count("v_nop") == 4 and lint_each(bench, "gfx1250", [fixed]) == [[]]


def test_a_transcendental_instruction_needs_one_slot(bench):
    rule, exp, half = "transcendental-to-valu", "v_exp_f32 v4, v0", "v_tanh_f16 v4.h, v0.l"
    assert_rules(bench, "gfx1250", {
        f"{exp}; s_nop 0; v_mov_b32 v9, v4": rule,
        f"{exp}; v_nop; v_mov_b32 v9, v4": "",
        f"{exp}; v_rcp_f32 v9, v4": "",
        f"{exp}; v_mov_b32 v0, 0": rule,
        f"{exp}; v_dual_mov_b32 v9, 0 :: v_dual_mov_b32 v0, 0": rule,
        "v_s_exp_f32 s4, s0; v_mov_b32 v9, s4": rule,
        f"{half}; v_mov_b16 v9.l, v4.h": rule,
        f"{half}; v_mov_b32 v9, v4": rule,
        f"{half}; v_mov_b16 v9.l, v4.l": "",
        f"{half}; v_mov_b16 v0.l, 0": rule,
        f"{half}; v_mov_b16 v0.h, 0": "",
    }, "-Xclangas", "-target-feature", "-Xclangas", "+real-true16")  # fmt: skip


def test_the_hazards_of_scalar_and_memory_instructions(bench):
    setreg = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 0, 2), 1"
    status = "v_mov_b32 v0, 0; {} s_getreg_b32 s0, hwreg(HW_REG_WAVE_STATUS)"
    base = "s_mov_b32 s102, 0; {} s_mov_b32 s1, src_flat_scratch_base_lo"
    arrive, store = "ds_atomic_async_barrier_arrive_b64 v0", "ds_store_b32 v1, v2"
    wait = "s_wait_alu depctr_vm_vsrc(0)"
    assert_rules(bench, "gfx1250", {
        f"{setreg}; s_set_vgpr_msb 0": "mode-to-banks",
        f"{setreg}; s_nop 0; s_set_vgpr_msb 0": "",
        status.format("s_wait_alu depctr_va_vdst(0);"): "status-before-idle",
        status.format("s_wait_alu 0;"): "",
        status.format("s_wait_idle;"): "",
        base.format("s_mov_b32 s0, 0;" * 9): "scratch-base",
        base.format("s_mov_b32 s0, 0;" * 10): "",
        base.format("s_wait_alu depctr_sa_sdst(0) depctr_va_sdst(0);"): "",
        f"{store}; {arrive}": "async-arrival",
        f"{arrive}; {store}": "async-arrival",
        f"{store}; {wait}; {arrive}; {wait}; {store}": "",
        "v_cmpx_eq_u32 v0, v0; v_permlane16_swap_b32 v1, v2": "cmpx-to-permlane",
        # These are hazards of gfx12.0 only.
        "v_mov_b32 v0, s5; s_mov_b32 s4, 1; s_mov_b32 s6, s4; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)": "",
    })  # fmt: skip
