"""Check that lint leaves out a path only if a repeated comparison rules it out."""

from krepro.lint.flow.comparisons import MOST_COPIES
from support.linting import assert_rules

IS_ZERO, WRITE = "s_cmp_eq_u32 s5, 0", "write-before-wait"


def guarded(between="s_nop 0", first=IS_ZERO, second=IS_ZERO, branch="scc1"):
    """Return code that skips a load after one comparison, and its wait after another."""
    return (
        f"{first}; s_cbranch_scc1 1f; global_load_dword v1, v0, s[0:1]; 1: {between}; s_branch 2f;"
        f"2: {second}; s_cbranch_{branch} 3f; s_waitcnt vmcnt(0); 3: v_mov_b32 v1, 0"
    )


def test_a_load_and_its_wait_may_be_skipped_together(bench):
    assert_rules(bench, "gfx90a", {
        guarded(): "",
        guarded("s_add_u32 s6, s5, 1"): "",
        guarded("4: s_sub_u32 s6, s6, 1; s_cbranch_scc0 4b"): "",
        guarded(second="s_cmp_lg_u32 s5, 0", branch="scc0"): "",
        guarded(second="s_cmpk_eq_i32 s5, 0; s_mov_b32 s6, 0; v_mov_b32 v2, 0"): "",
        guarded(first="s_cmp_lt_i32 s5, -1", second="s_cmpk_ge_i32 s5, 0xffff", branch="scc0"): "",
        guarded(branch="scc0"): WRITE,
        guarded(second="s_cmp_lg_u32 s5, 0"): WRITE,
        guarded(second="s_cmp_eq_u32 s5, 1"): WRITE,
        guarded(second="s_cmp_eq_u32 s6, 0"): WRITE,
        guarded(first="s_cmp_lt_i32 s5, 1", second="s_cmp_lt_u32 s5, 1"): WRITE,
        guarded(first="s_cmpk_eq_u32 s5, 0xffff", second="s_cmpk_eq_i32 s5, 0xffff"): WRITE,
        # The false finding must not take a real one of the same load with it.
        guarded().replace("s_waitcnt vmcnt(0)", "s_branch 4f") + "; s_endpgm; 4: v_mov_b32 v2, v1":
            "read-before-wait",
    })  # fmt: skip


def test_the_finding_stays_if_the_sgpr_or_scc_can_change(bench):
    changes = [
        "s_sub_u32 s5, s5, 1",
        "s_mov_b64 s[4:5], 0",
        "s_cbranch_vccz 4f; s_mov_b32 s5, 0; 4: s_nop 0",
        "s_load_dword s5, s[0:1], 0; s_waitcnt lgkmcnt(0)",
        "v_readlane_b32 s5, v2, 0",
        "v_add_co_u32 v2, s[4:5], v2, v2",
        "s_movreld_b32 s0, s1",
        "s_call_b64 s[30:31], 4f; s_branch 5f; 4: s_mov_b32 s5, 0; s_setpc_b64 s[30:31]; 5: s_nop 0",
    ]
    bodies = [
        *map(guarded, changes),
        guarded(first=f"{IS_ZERO}; s_mov_b32 s5, 0"),
        guarded(first=f"{IS_ZERO}; s_add_u32 s6, s6, 1"),
        guarded(second=f"{IS_ZERO}; s_and_b32 s6, s6, 1"),
        guarded(second=f"s_cbranch_vccz 4f; {IS_ZERO}; 4: s_nop 0"),
    ]
    expected = dict.fromkeys(bodies, WRITE)
    expected[guarded("s_swappc_b64 s[30:31], s[2:3]")] = f"indirect-jump {WRITE}"
    pending = guarded("s_waitcnt lgkmcnt(0)", first=f"s_load_dword s5, s[0:1], 0; {IS_ZERO}")
    expected[pending] = f"read-before-wait {WRITE}"
    assert_rules(bench, "gfx90a", expected)


def test_past_the_limit_of_copies_every_path_counts(bench):
    def among(count):
        tests = [f"s_cmp_eq_u32 s{10 + n}, 0; s_cbranch_scc1 7f; s_nop 0; 7:" for n in range(count)]
        return "; ".join([guarded("; ".join(tests)), *tests])

    assert_rules(bench, "gfx90a", {among(2): "", among(5 * MOST_COPIES): WRITE})
