"""Check the waits for the answers of gfx12's barriers."""

import pytest

from support.linting import assert_rules, lint

SIGNAL, USE = "s_barrier_signal_isfirst -1", "s_cselect_b32 s0, -1, 0"
READ = "read-before-wait"


@pytest.mark.parametrize("target", ["gfx1201", "gfx1250"])
def test_a_barriers_answer_needs_a_wait(bench, target):
    assert_rules(bench, target, {
        f"{SIGNAL}; {USE}; {USE}": READ,
        f"{SIGNAL}; s_cbranch_scc1 1f; 1:": READ,
        f"{SIGNAL}; s_cmp_eq_u32 s0, 0": "write-before-wait",
        f"{SIGNAL}; s_mov_b32 s1, 0; s_wait_kmcnt 0; {USE}": "",
        f"{SIGNAL}; s_wait_kmcnt 1; {USE}": READ,
        f"{SIGNAL}; s_cbranch_vccz 1f; s_wait_kmcnt 0; 1: {USE}": READ,
        f"{SIGNAL}; s_barrier_wait -1; {USE}": "",
        f"{SIGNAL}; s_barrier_wait 1; {USE}": READ,
        f"s_barrier_signal_isfirst m0; s_barrier_wait -1; {USE}": READ,
        f"s_barrier_leave; {USE}": READ,
        f"s_barrier_signal -1; {USE}": "",
        "s_get_barrier_state s4, -1; s_mov_b32 s5, s4": READ,
        "s_get_barrier_state s4, -1; s_wait_kmcnt 0; s_mov_b32 s5, s4": "",
    })  # fmt: skip


def test_the_compilers_waits_are_enough(bench):
    source = """KERNEL k(GLOBAL int *p) {
      int is_first = __builtin_amdgcn_s_barrier_signal_isfirst(-1);
      __builtin_amdgcn_s_barrier_wait(-1);
      if (is_first) *p = 1;
      if (__builtin_amdgcn_s_barrier_signal_isfirst(-1)) __builtin_amdgcn_s_sleep(1);
      __builtin_amdgcn_s_barrier_wait(-1);
    }"""
    assert lint(bench.compile(source, "gfx1201")) == []


def test_scc_can_also_be_read_from_its_hardware_register(bench):
    assert_rules(bench, "gfx1201", {
        f"{SIGNAL}; s_getreg_b32 s0, hwreg(HW_REG_STATE_PRIV, 9, 1)": READ,
        f"{SIGNAL}; s_getreg_b32 s0, hwreg(HW_REG_STATE_PRIV, 10, 1)": "",
    })  # fmt: skip
