"""Check the waits of gfx1250 that keep a register for an earlier instruction."""

from support.linting import assembly, assert_rules, lint, lint_each, repaired

GROUPS = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1"
EXPERT = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2"
LOAD, OTHER_LOAD = "global_load_b32 v1, v0, s[0:1]", "global_load_b32 v3, v2, s[2:3]"
STORE = "global_store_b32 v0, v4, s[0:1]"
SCALAR, WRITE = "s_load_b32 s4, s[0:1], 0", "v_mov_b32 v0, 0"
REPLAY = "replay-source"
RESULT, VALU_SOURCE = "expert-valu-result", "expert-valu-source"
MEMORY_SOURCE = "expert-memory-source"


def after(setting, expected):
    return {f"{setting}; {body}": rules for body, rules in expected.items()}


def test_a_source_lasts_until_its_address_is_translated(bench):
    expected = after(GROUPS, {
        f"{LOAD}; {WRITE}": REPLAY,
        f"{LOAD}; s_mov_b32 exec_lo, 1": REPLAY,
        f"{STORE}; ds_load_b32 v4, v9": REPLAY,
        f"s_cbranch_scc1 1f; {LOAD}; 1: {WRITE}": REPLAY,
        f"{LOAD}; s_wait_xcnt 0; {WRITE}": "",
        f"{LOAD}; s_wait_xcnt 1; {WRITE}": REPLAY,
        f"{LOAD}; {OTHER_LOAD}; s_wait_xcnt 1; {WRITE}": "",
        f"{LOAD}; {OTHER_LOAD}; s_wait_loadcnt 1; {WRITE}": "",
        f"{STORE}; s_wait_loadcnt 0; {WRITE}": REPLAY,
        f"{STORE}; {OTHER_LOAD}; s_wait_loadcnt 1; {WRITE}": REPLAY,
        f"{STORE}; {OTHER_LOAD}; s_wait_loadcnt 0; {WRITE}": "",
        f"{STORE}; global_load_b32 v4, v2, s[2:3]; {WRITE}": "",
        f"{SCALAR}; s_load_b32 s5, s[2:3], 0; s_wait_xcnt 1; s_mov_b32 s0, 0": REPLAY,
        f"{SCALAR}; s_wait_kmcnt 0; s_mov_b32 s0, 0": "",
        # The hardware itself waits at these.
        f"{LOAD}; {SCALAR}; {WRITE}": "",
        f"{LOAD}; s_set_vgpr_msb 0; {WRITE}": "",
        f"{LOAD}; s_branch 1f; 1: {WRITE}": "",
    })  # fmt: skip
    # A wave starts in the mode in which only other memory instructions can pass one.
    expected |= {
        f"{LOAD}; {WRITE}": "",
        f"{SCALAR}; s_load_b32 s0, s[2:3], 0": REPLAY,
        f"{SCALAR}; s_nop 0; s_load_b32 s0, s[2:3], 0": "",
    }
    assert_rules(bench, "gfx1250", expected)


def test_nothing_is_replayed_if_xnack_is_off(bench):
    code = bytearray(bench.assemble(assembly([f"{GROUPS}; {LOAD}; {WRITE}"], "gfx1250"), "gfx1250"))
    code[49] = (
        code[49] & ~3 | 2
    )  # the field of `e_flags`, which clang 22 cannot set for this target
    assert lint(bytes(code)) == []


def test_expert_scheduling_leaves_dependencies_to_the_code(bench):
    other, read, half = "v_mov_b32 v9, 0; ", "ds_load_b32 v1, v0", "v_mov_b16 v4.h, 0"
    wmma = "v_wmma_f32_16x16x32_f16 v[16:23], v[24:31], v[24:31], 0"
    copy = "global_load_async_to_lds_b32 v0, v2, s[0:1]"

    def valu(count):
        return f"s_wait_alu depctr_va_vdst({count})"

    def memory(count):
        return f"s_wait_alu depctr_vm_vsrc({count})"

    expected = after(EXPERT, {
        f"{WRITE}; {read}": RESULT,
        f"{WRITE}; {copy}": RESULT,
        f"v_mov_b32 v1, 0; {read}": RESULT,
        f"{WRITE}; {valu(0)}; {read}": "",
        f"{WRITE}; {other}{valu(1)}; {read}": "",
        f"{WRITE}; {other}{valu(2)}; {read}": RESULT,
        f"{WRITE}; v_nop; {valu(1)}; {read}": RESULT,
        f"v_exp_f32 v0, v8; {other}{valu(1)}; {read}": RESULT,
        f"v_exp_f32 v0, v8; {wmma}; {valu(1)}; {read}": "",
        f"v_exp_f32 v0, v8; {WRITE}; {other}{valu(1)}; {read}": "",
        f"v_add_f64 v[0:1], 0, v[6:7]; {other}{valu(1)}; {read}": RESULT,
        f"{WRITE}; {other * 14}{read}": RESULT,
        f"{WRITE}; {other * 15}{read}": "",
        f"1: {read}; s_wait_dscnt 0; {WRITE}; s_cbranch_scc1 1b": RESULT,
        f"{half}; ds_store_b16 v0, v4": "",
        f"{half}; ds_store_b16_d16_hi v0, v4": RESULT,
        f"v_mov_b16 v4.l, 0; {half}; ds_store_b16 v0, v4": RESULT,
        f"v_mov_b32 v9, v1; {read}": VALU_SOURCE,
        f"v_mov_b32 v9, v1; {valu(0)}; {read}": "",
        f"{read}; {WRITE}": MEMORY_SOURCE,
        f"{read}; {memory(0)}; {WRITE}": "",
        f"{read}; s_wait_dscnt 0; {WRITE}": "",
        f"{read}; ds_load_b32 v0, v2": "",
        f"{read}; ds_load_b32 v3, v2; {memory(1)}; {WRITE}": "",
        f"{read}; {OTHER_LOAD}; {memory(1)}; {WRITE}": MEMORY_SOURCE,
        f"{copy}; s_wait_loadcnt 0; {WRITE}": MEMORY_SOURCE,
        f"{copy}; s_wait_asynccnt 0; {WRITE}": "",
        f"{WRITE}; {EXPERT[:-1]}0; {read}": "",
    })  # fmt: skip
    expected[f"{WRITE}; {read}; {WRITE}"] = ""
    assert_rules(
        bench, "gfx1250", expected, "-Xclangas", "-target-feature", "-Xclangas", "+real-true16"
    )
    assert_rules(
        bench, "gfx1201", {"s_setreg_imm32_b32 hwreg(26, 0, 2), 2": "unsupported-instruction"}
    )


def test_each_repair_is_enough(bench):
    body = f"{GROUPS}; {EXPERT}; {WRITE}; v_mov_b32 v9, 0; {LOAD}; {OTHER_LOAD}; {WRITE}"
    fixed = repaired(bench, "gfx1250", body)
    assert all(wait in fixed for wait in ("va_vdst(1)", "vm_vsrc(1)", "s_wait_xcnt 0x1"))
    assert [len(found) for found in lint_each(bench, "gfx1250", [body, fixed])] == [3, 0]
