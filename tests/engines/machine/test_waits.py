"""Check that the machine engine and lint apply the same rules for waits, on the same code."""

import pytest

from krepro.authoring.numerics import Case, Expect, Launch, Tensor
from support.linting import lint

# In a body, v1 to v3 are free, v10 is an address in LDS, and v[12:13] one in global memory.
# v[14:15] is a FLAT address, which is in LDS for the lanes of the mask `lds_lanes`.
KERNEL = """
KERNEL k(GLOBAL i32 *in, GLOBAL i32 *out, u64 lds_lanes) {{
  LDS i32 tile[32];
  tile[THREAD] = 1, out[THREAD] = 1;
  i32 *flat = lds_lanes >> THREAD & 1 ? (i32 *)&tile[THREAD] : (i32 *)in;
  __asm__ volatile("s_waitcnt 0\\n{body}\\ns_endpgm"
                   : : "{{v10}}"(&tile[THREAD]), "{{v[12:13]}}"(in), "{{v[14:15]}}"(flat)
                   : "v1", "v2", "v3", "memory");
}}"""
GLOBAL, FLAT = "global_load_dword v1, v[12:13], off", "flat_load_dword v2, v[14:15]"
LDS, USE = "ds_read_b32 v1, v10", "v_mov_b32 v3, v1"
HALF = "global_load_short_d16 v1, v[12:13], off"
MOVE_TO_HIGH_HALF = ".long 0x7F023880"  # `v_mov_b16 v1.h, 0`
FREE = "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
OTHER_READS = "ds_read_b32 v2, v10; "


def faults(bench, target, body, lds_lanes=0):
    """Return the engine's fault or None, and lint's violations."""
    code = bench.compile(KERNEL.format(body=body.replace(";", "\\n")), target)
    out = Tensor.output("out", [32], "i32")
    launch = Launch((1, 1, 1), [Tensor("in", [1], "i32"), out, lds_lanes], block=(32, 1, 1))
    return bench.fault(code, Case("", [launch], [Expect(out, 1)])), lint(code)


@pytest.mark.parametrize(
    ("target", "body", "message"),
    [
        ("gfx942", f"{LDS}; {OTHER_READS * 14} {USE}", "read v1 before its wait"),
        ("gfx942", f"{LDS}; {OTHER_READS * 15} {USE}", None),
        ("gfx942", f"{GLOBAL}; {FLAT}; s_waitcnt vmcnt(1); {USE}", "read v1 before its wait"),
        ("gfx942", f"{LDS}; {FLAT}; s_waitcnt lgkmcnt(1); {USE}", "read v1 before its wait"),
        ("gfx942", f"{GLOBAL}; {FLAT}; s_waitcnt vmcnt(0); {USE}", None),
        ("gfx1100", f"{GLOBAL}; {FLAT}; s_waitcnt vmcnt(1); {USE}", None),
        ("gfx1201", f"{LDS}; {FLAT}; s_wait_dscnt 1; {USE}", None),
        ("gfx1100", f"{HALF}; {MOVE_TO_HIGH_HALF}", "wrote v1 before its wait"),
        ("gfx1100", f"{HALF}; global_load_short_d16_hi v1, v[12:13], off", None),
        ("gfx1100", f"{HALF}; ds_load_u16_d16_hi v1, v10", "wrote v1 before its wait"),
        ("gfx1100", f"{GLOBAL}; {GLOBAL}", None),
        ("gfx1201", f"{GLOBAL}; {GLOBAL}", "wrote v1 before its wait"),
        ("gfx1201", f"{LDS}; {LDS}", None),
        ("gfx1100", f"s_nop 0; {FREE}; v_mov_b32 v1, 0", "used v1 after the message"),
        ("gfx1100", f"s_nop 0; {FREE}", None),
    ],
)
def test_the_engine_and_lint_agree(bench, target, body, message):
    fault, violations = faults(bench, target, body)
    assert message in fault if message else fault is None
    assert len(violations) == (1 if message else 0)


def test_a_flat_load_needs_the_wait_of_each_place_that_its_lanes_go_to(bench):
    def passes(wait, lds_lanes):
        body = f"{FLAT}; s_waitcnt {wait}; v_mov_b32 v3, v2"
        return faults(bench, "gfx1100", body, lds_lanes)[0] is None

    waits = ("vmcnt(0)", "lgkmcnt(0)", "vmcnt(0) lgkmcnt(0)")
    assert [passes(wait, 0) for wait in waits] == [True, False, True]
    assert [passes(wait, 0xFFFFFFFF) for wait in waits] == [False, True, True]
    assert [passes(wait, 0xFFFF) for wait in waits] == [False, False, True]
