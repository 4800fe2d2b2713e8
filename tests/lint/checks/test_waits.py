"""Check that lint finds each use of a register before the wait for its load, and no other."""

import pytest

from support.linting import assert_rules, lint_each, repaired

READ, WRITE = "read-before-wait", "write-before-wait"
LOAD1, LOAD2 = "global_load_dword v1, v0, s[0:1]", "global_load_dword v2, v0, s[0:1]"
USE1, USE2 = "v_add_u32 v9, v1, v1", "v_add_u32 v9, v2, v2"
FLAT = "flat_load_dword v3, v[4:5]"


def test_gfx9(bench):
    other_reads = "ds_read_b32 v2, v0; "
    other_stores = "global_store_dword v0, v0, s[0:1]; "
    assert_rules(bench, "gfx942", {
        f"{LOAD1}; {USE1}": READ,
        f"{LOAD1}; v_mov_b32 v1, 0": WRITE,
        f"{LOAD1}; s_waitcnt vmcnt(0); {USE1}": "",
        f"{LOAD1}; s_waitcnt lgkmcnt(0); {USE1}": READ,
        f"{LOAD1}; {LOAD2}; s_waitcnt vmcnt(1); {USE1}": "",
        f"{LOAD1}; {LOAD2}; s_waitcnt vmcnt(1); {USE2}": READ,
        f"{LOAD1}; {other_stores} s_waitcnt vmcnt(1); {USE1}": "",
        # Loads of one queue write in order, but an address must be there.
        f"{LOAD1}; {LOAD1}": "",
        f"{LOAD1}; ds_read_b32 v1, v0": WRITE,
        f"{LOAD1}; global_load_dword v1, v1, s[0:1]": READ,
        # Scalar loads return in any order, and do not disturb the order of LDS.
        "s_load_dword s4, s[0:1]; s_load_dword s5, s[0:1]; s_waitcnt lgkmcnt(1); s_mov_b32 s6, s4": READ,
        "s_load_dword s4, s[0:1], 0; s_load_dword s4, s[0:1], 4": WRITE,
        f"ds_read_b32 v1, v0; s_load_dword s4, s[0:1], 0; s_waitcnt lgkmcnt(1); {USE1}": READ,
        f"ds_read_b32 v1, v0; s_load_dword s4, s[0:1], 0; {other_reads} s_waitcnt lgkmcnt(1); {USE1}": "",
        "s_load_dwordx2 vcc, s[0:1], 0; s_cbranch_vccz 1f; 1:": READ,
        # A load into LDS has an address where others have their destination.
        f"buffer_load_dword v1, s[0:3], 0 offen lds; {USE1}": "",
        f"global_load_lds_dword v1, s[0:1]; {USE1}": "",
        f"{LOAD1}; global_load_lds_dword v1, s[0:1]": READ,
        # Only some atomics return a value.
        f"global_atomic_add v1, v0, v2, s[0:1] sc0; {USE1}": READ,
        f"buffer_atomic_add v1, v0, s[0:3], 0 offen sc0; {USE1}": READ,
        f"buffer_atomic_add v1, v0, s[0:3], 0 offen; {USE1}": "",
        f"ds_add_rtn_u32 v1, v0, v2; {USE1}": READ,
        f"ds_add_u32 v1, v2; {USE1}": "",
        f"ds_bpermute_b32 v1, v0, v2; {USE1}": READ,
        "ds_read_b32 a1, v0; v_accvgpr_read_b32 v9, a1": READ,
        f"{LOAD1}; v_fmac_f32 v1, v8, v8": READ,
        # A full counter holds back the next operation.
        f"ds_read_b32 v1, v0; {other_reads * 14} {USE1}": READ,
        f"ds_read_b32 v1, v0; {other_reads * 15} {USE1}": "",
        f"{LOAD1}; {other_stores * 62} {USE1}": READ,
        f"{LOAD1}; {other_stores * 63} {USE1}": "",
        # FLAT counts twice, and may finish early.
        f"{LOAD1}; {FLAT}; s_waitcnt vmcnt(1); {USE1}": READ,
        f"{FLAT}; s_waitcnt vmcnt(0); v_mov_b32 v9, v3": READ,
        f"{FLAT}; s_waitcnt lgkmcnt(0); v_mov_b32 v9, v3": READ,
        f"{FLAT}; s_waitcnt vmcnt(0) lgkmcnt(0); v_mov_b32 v9, v3": "",
    })  # fmt: skip


def test_every_path_counts(bench):
    assert_rules(bench, "gfx942", {
        f"{LOAD1}; s_cbranch_scc1 1f; s_waitcnt vmcnt(0); 1: {USE1}": READ,
        f"{LOAD1}; s_cbranch_scc1 1f; {LOAD2}; 1: s_waitcnt vmcnt(1); {USE1}": READ,
        f"{LOAD1}; s_cbranch_scc1 1f; {LOAD2}; s_branch 2f; 1: {LOAD2}; 2: s_waitcnt vmcnt(1); {USE1}": "",
        f"1: {USE1}; {LOAD1}; s_cbranch_scc1 1b": READ,
        f"1: s_waitcnt vmcnt(0); {USE1}; {LOAD1}; s_cbranch_scc1 1b": "",
        f"{LOAD1}; {LOAD2}; 1: s_waitcnt vmcnt(1); {USE1}; {LOAD1}; s_cbranch_scc1 1b": READ,
        f"{LOAD1}; s_branch 1f; {USE1}; 1:": "",
    })  # fmt: skip


@pytest.mark.parametrize("target", ["gfx1100", "gfx1201"])
def test_gfx11_and_gfx12(bench, target):
    load1, load2 = "global_load_b32 v1, v0, s[0:1]", "global_load_b32 v2, v0, s[0:1]"
    low, high = "global_load_d16_b16 v1, v0, s[0:1]", "global_load_d16_hi_b16 v1, v0, s[0:1]"
    use = "v_mov_b32 v9, v1"
    is_gfx12 = target == "gfx1201"
    loads, lds = ("s_wait_loadcnt 1", "s_wait_dscnt 1")
    if not is_gfx12:
        loads, lds = ("s_waitcnt vmcnt(1)", "s_waitcnt lgkmcnt(1)")
    assert_rules(bench, target, {
        f"{load1}; {load2}; {loads}; {use}": "",
        f"{load1}; global_store_b32 v0, v0, s[0:1]; {loads}; {use}": READ,
        f"ds_load_b32 v1, v0; flat_load_b32 v3, v[4:5]; {lds}; {use}": "",
        f"{load1}; flat_load_b32 v3, v[4:5]; {loads}; {use}": "",
        f"{load1}; {load1}": WRITE if is_gfx12 else "",
        "ds_load_b32 v1, v0; ds_load_b32 v1, v0": "",
        f"{low}; .long 0x7F023880": WRITE,  # `v_mov_b16 v1.h, 0`
        f"{low}; {high}": "",
        f"{low}; ds_load_u16_d16_hi v1, v0": WRITE,
        f"{load1}; v_dual_mov_b32 v8, v4 :: v_dual_mov_b32 v9, v1": READ,
    })  # fmt: skip


def test_the_listed_addresses_of_an_image_are_read(bench):
    store = "image_store v[0:3], [v4,v9], s[0:7] dmask:0xf dim:SQ_RSRC_IMG_2D"
    loads = {f"global_load_b32 v{n}, v[2:3], off; {store}": READ * (n != 5) for n in (4, 5, 9)}
    assert_rules(bench, "gfx1100", loads)


def test_one_missing_wait_is_one_finding_and_its_repair_is_enough(bench):
    loads = f"{LOAD1}; {LOAD2}; ds_read_b32 v3, v0; global_load_dword v5, v0, s[0:1]"
    body = f"{loads}; {USE1}; {USE2}; v_mov_b32 v3, 0"
    fixed = repaired(bench, "gfx942", body)
    assert "s_waitcnt vmcnt(1) lgkmcnt(0)" in fixed
    twice = f"{LOAD1}; {USE1}; {LOAD2}; {USE2}"
    both_arms = f"{LOAD1}; s_cbranch_scc1 1f; {USE1}; s_endpgm; 1: {USE1}"
    (one,), none, two, (joined,) = lint_each(bench, "gfx942", [body, fixed, twice, both_arms])
    assert (one.cause.text, one.place.text) == (LOAD1, USE1.replace("u32", "u32_e32"))
    assert one.place.address - one.cause.address == 32
    assert (none, len(two), joined.repair.count("s_waitcnt")) == ([], 2, 2)
