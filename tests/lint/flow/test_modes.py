"""Check that lint follows gfx1250's banks, calls and long branches along every path."""

from krepro.lint.flow.modes import MOST_MODES
from support.linting import assert_rules, lint, lint_each

READ = "read-before-wait"
# This loads v257, and leaves all banks at 0.
HIGH_LOAD = "s_set_vgpr_msb 0x40; ds_load_b32 v1, v0; s_set_vgpr_msb 0"
LOAD, USE = "ds_load_b32 v1, v0", "v_mov_b32 v9, v1"
MODE = "hwreg(HW_REG_WAVE_MODE"
ROOM = {"next_free_vgpr": 1024}


def test_a_vgpr_is_in_the_bank_that_its_path_has_set(bench):
    assert_rules(bench, "gfx1250", {
        f"{HIGH_LOAD}; {USE}": "",
        f"{HIGH_LOAD}; s_set_vgpr_msb 1; {USE}": READ,
        f"{HIGH_LOAD}; s_set_vgpr_msb 4; {USE}": "",
        f"{HIGH_LOAD}; s_cbranch_scc1 1f; s_set_vgpr_msb 1; 1: {USE}": READ,
        f"{HIGH_LOAD}; s_cbranch_scc1 1f; s_set_vgpr_msb 1; s_wait_dscnt 0; 1: {USE}": "",
        f"{HIGH_LOAD}; 1: {USE}; s_set_vgpr_msb 1; s_cbranch_scc1 1b": READ,
        f"{HIGH_LOAD}; s_setreg_imm32_b32 {MODE}, 0, 2), 0x4000; {USE}": READ,
        f"{HIGH_LOAD}; s_set_vgpr_msb 1; s_setreg_imm32_b32 {MODE}, 0, 2), 1; {USE}": "",
    }, **ROOM)  # fmt: skip
    ((violation,),) = lint_each(bench, "gfx1250", [f"{HIGH_LOAD}; s_set_vgpr_msb 1; {USE}"], **ROOM)
    assert "reads v257" in violation.message


def test_a_mode_that_lint_cannot_follow_is_not_checked(bench):
    choices = [f"s_cbranch_scc1 1f; s_set_vgpr_msb {n + 1}; 1:" for n in range(MOST_MODES)]
    bodies = [
        f"s_setreg_b32 {MODE}), s0; {USE}",
        f"{HIGH_LOAD}; s_set_vgpr_msb 1; s_setreg_b32 {MODE}, 0, 2), s0; {USE}",
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 1",
        "; ".join(choices),
    ]
    for violations in lint_each(bench, "gfx1250", bodies, **ROOM):
        assert {(one.kind, one.rule) for one in violations} == {("lint-not-checked", "wave-mode")}


def test_calls_and_long_branches(bench):
    call, back = "s_call_i64 s[30:31], 1f", "s_set_pc_i64 s[30:31]"
    save, restore = "v_writelane_b32 v40, s30, 0", "v_readlane_b32 s30, v40, 0"
    other_bank = "s_set_vgpr_msb 0x40; v_writelane_b32 v40, s0, 0; s_set_vgpr_msb 0"
    address = "s_get_pc_i64 s[10:11]; 9: s_add_co_u32 s10, s10, 1f-9b"
    assert_rules(bench, "gfx1250", {
        f"{LOAD}; s_add_pc_i64 lit64(4); s_wait_dscnt 0; {USE}": READ,
        f"{LOAD}; s_add_pc_i64 4; {USE}": "",
        "s_add_pc_i64 s[0:1]": "indirect-jump",
        f"{address}; s_swap_pc_i64 s[30:31], s[10:11]; {USE}; s_endpgm; 1: {LOAD}; {back}": READ,
        f"{HIGH_LOAD}; {call}; {USE}; s_endpgm; 1: s_set_vgpr_msb 1; {back}": READ,
        f"{call}; {USE}; s_endpgm; 1: {save}; {other_bank}; {restore}; {LOAD}; {back}": READ,
        f"{call}; s_endpgm; 1: {save}; s_set_vgpr_msb 1; {restore}; {back}": "indirect-jump",
    }, **ROOM)  # fmt: skip


def test_only_loads_into_registers_count_as_loads(bench):
    load = "global_load_b32 v1, v0, s[0:1]"
    expected = {
        "cluster_load_b32 v1, v0, s[0:1]; " + USE: READ,
        "global_load_async_to_lds_b32 v1, v0, s[0:1]; " + USE: "",
        f"{LOAD}; global_load_async_to_lds_b32 v1, v0, s[0:1]": READ,
        "s_load_b32 s4, s[0:1], 0; tensor_load_to_lds s[0:3], s[4:11]": READ,
        f"{load}; cluster_load_b32 v2, v0, s[0:1]; s_wait_loadcnt 1; {USE}": "",
        f"{LOAD}; v_dual_mov_b32 v8, 0 :: v_dual_fma_f32 v9, v2, v3, v1": READ,
    }
    for uncounted in (
        "global_load_async_to_lds_b32 v2, v0, s[0:1]",
        "global_prefetch_b8 v0, s[0:1]",
        "tensor_load_to_lds s[0:3], s[4:11]",
    ):
        expected[f"{load}; {uncounted}; s_wait_loadcnt 1; {USE}"] = READ
    assert_rules(bench, "gfx1250", expected)


def test_compiled_wmma_with_calls_and_long_branches_is_clean(bench):
    source = """
      typedef VECTOR(f32, 8) Sums; typedef VECTOR(f16, 16) Halves; typedef VECTOR(i32, 8) Bytes;
      __attribute__((noinline)) static int tree(int *p, int n) {
        return n < 2 ? p[n] : tree(p, n - 1) * tree(p, n - 2);
      }
      KERNEL k(Halves *a, Sums *out, int n) {
        __asm__ volatile("v_nop\\nglobal_wb" ::: "memory");
        Sums s = 0;
        for (int i = tree((int *)a, n); i < n; i++) {
          s = __builtin_amdgcn_wmma_f32_16x16x32_f16(0, a[i], 0, a[THREAD], 0, s, 0, 0);
          s = __builtin_amdgcn_wmma_f32_16x16x64_fp8_fp8(AS(Bytes, s), AS(Bytes, a[i]), 0, s, 0, 0);
          s = __builtin_elementwise_exp2(s) + 1;
        }
        out[THREAD] = s;
      }"""
    assert lint(bench.compile(source, "gfx1250", "-mllvm", "-amdgpu-s-branch-bits=5")) == []
