"""Check that lint finds a barrier with no wait for its LDS stores, and leaves pipelined code alone."""

import pytest

from support.linting import assert_rules, lint, lint_each, repaired

RULE = "barrier-before-wait"
STORE, READ = "ds_write_b32 v0, v1", "ds_read_b32 v2, v0"
WAIT, BARRIER = "s_waitcnt lgkmcnt(0)", "s_barrier"
MIRROR = """
KERNEL k(GLOBAL i32 *out) {
  LDS i32 tile[128];
  tile[THREAD] = out[THREAD];
  BARRIER();
  out[THREAD] = tile[127 - THREAD];
}
"""
LOOP = """
KERNEL k(GLOBAL i32 *out, i32 count) {
  LDS i32 tile[128];
  i32 value = tile[THREAD] = THREAD;
  BARRIER();
  for (i32 i = 0; i < count; i++) {
    // head
    BARRIER();
    value = tile[127 - THREAD];
    BARRIER();
    tile[THREAD] = value;
  }
  out[THREAD] = value;
}
"""


def test_a_barrier_that_makes_no_store_visible(bench):
    assert_rules(bench, "gfx942", {
        f"{STORE}; {BARRIER}; {READ}": RULE,
        f"{STORE}; {WAIT}; {BARRIER}; {READ}": "",
        f"{STORE}; {BARRIER}; {WAIT}; {READ}": RULE,
        f"{STORE}; s_waitcnt vmcnt(0); {BARRIER}; {READ}": RULE,
        f"ds_add_u32 v0, v1; {BARRIER}; {READ}": RULE,
        f"{STORE}; {READ}; s_waitcnt lgkmcnt(1); {BARRIER}; {READ}": "",
        f"{READ}; {STORE}; s_waitcnt lgkmcnt(1); {BARRIER}; {READ}": RULE,
        # A permutation goes through the LDS unit, but touches no memory.
        f"ds_bpermute_b32 v3, v0, v1; {BARRIER}; {READ}": "",
        f"{STORE}; {BARRIER}; ds_bpermute_b32 v3, v0, v1": "",
        f"{STORE}; {BARRIER}; ds_add_rtn_u32 v2, v0, v1": RULE,
        f"{f'{STORE}; ' * 20} {BARRIER}; {READ}": RULE,
        # Paths and loops
        f"1: {STORE}; s_cbranch_scc1 1b; {BARRIER}; {READ}": RULE,
        f"1: {STORE}; {BARRIER}; {READ}; {WAIT}; s_cbranch_scc1 1b": RULE,
        f"{STORE}; 1: {BARRIER}; {READ}; {WAIT}; s_cbranch_scc1 1b": RULE,
        f"s_cbranch_execz 1f; {STORE}; 1: {BARRIER}; s_cbranch_execz 2f; {READ}; 2:": RULE,
        f"1: {STORE}; {BARRIER}; {READ}; {WAIT}; {BARRIER}; s_cbranch_scc1 1b": RULE,
        f"1: {STORE}; {WAIT}; {BARRIER}; {READ}; {WAIT}; {BARRIER}; s_cbranch_scc1 1b": "",
        f"1: {BARRIER}; {READ}; {WAIT}; {BARRIER}; {STORE}; s_cbranch_scc1 1b": RULE,
        f"{STORE}; {BARRIER}; {READ}; {STORE}; {WAIT}; {BARRIER}; {READ}": RULE,
    }, threads=128)  # fmt: skip


def test_a_store_may_stay_pending_in_pipelined_code(bench):
    copy = "global_load_lds_dword v1, s[0:1]"
    assert_rules(bench, "gfx942", {
        # The barrier is for an earlier store, or for a copy.
        f"{STORE}; {STORE}; s_waitcnt lgkmcnt(1); {BARRIER}; {READ}": "",
        f"{copy}; {STORE}; s_waitcnt vmcnt(0); {BARRIER}; {READ}": "",
        f"{copy}; {STORE}; {BARRIER}; {READ}": RULE,
        f"{STORE}; s_waitcnt vmcnt(0); {BARRIER}; {READ}; {copy}": RULE,
        f"s_cbranch_execz 1f; {STORE}; {WAIT}; {STORE}; 1: {BARRIER}; {READ}": "",
        # The store is for the next barrier.
        f"{STORE}; {BARRIER}; {READ}; {WAIT}; {BARRIER}; {READ}": "",
        f"{STORE}; {BARRIER}; {READ}; {BARRIER}; {READ}": RULE,
    }, threads=128)  # fmt: skip


def test_a_lone_wave_needs_no_wait(bench):
    assert_rules(bench, "gfx942", {f"{STORE}; {BARRIER}; {READ}": ""}, threads=64)


def test_a_split_barrier_needs_the_wait_before_its_signal(bench):
    store, read, wait = "ds_store_b32 v0, v1", "ds_load_b32 v2, v0", "s_wait_dscnt 0"
    signal, barrier = "s_barrier_signal -1", "s_barrier_wait -1"
    assert_rules(bench, "gfx1201", {
        f"{store}; {wait}; {signal}; {barrier}; {read}": "",
        f"{store}; {signal}; {wait}; {barrier}; {read}": RULE,
        f"{store}; {signal}; {read}; {barrier}": "",
    })  # fmt: skip


def test_only_the_workgroups_barrier_is_checked(bench):
    store, read = "ds_store_b32 v0, v1", "ds_load_b32 v2, v0"
    bodies = [f"{store}; s_barrier_signal {n}; s_barrier_wait {n}; {read}" for n in (-1, -3, 1)]
    found = lint_each(bench, "gfx1250", bodies)
    assert [RULE in {one.rule for one in each} for each in found] == [True, False, False]


def test_the_finding_names_the_store_and_its_repair_is_enough(bench):
    body = f"{STORE}; {BARRIER}; {READ}"
    (found,), none = lint_each(
        bench, "gfx942", [body, repaired(bench, "gfx942", body, threads=128)], threads=128
    )
    assert (found.kind, found.cause.text, found.place.text) == ("lint-wait", STORE, BARRIER)
    assert READ in found.message and none == []


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "gfx1201"])
def test_a_compiled_barrier_needs_its_fence(bench, target):
    unfenced = MIRROR.replace("BARRIER()", "__builtin_amdgcn_s_barrier()")
    assert lint(bench.compile(MIRROR, target)) == []
    assert [one.rule for one in lint(bench.compile(unfenced, target))] == [RULE]


def test_clang_drops_a_fences_wait_at_the_head_of_a_loop(bench):
    assert [one.rule for one in lint(bench.compile(LOOP, "gfx942"))] == [RULE]
    inline_wait = '__asm__ volatile("s_waitcnt lgkmcnt(0)" ::: "memory");'
    assert lint(bench.compile(LOOP.replace("// head", inline_wait), "gfx942")) == []
