"""Check each hazard at its limit: one wait state too few is a finding, and enough is none."""

from pathlib import Path

import pytest

from krepro.isa.hazards import hazard_rules
from support.linting import assert_rules, lint, lint_each, repaired

CMP, CMPX = "v_cmp_eq_u32 s[4:5], v0, v0", "v_cmpx_eq_u32 vcc, v0, v0"
WRITE = "v_mov_b32 v4, 0"
DPP = "v_mov_b32_dpp v9, v4 row_shr:1"
STORE = "buffer_store_dwordx4 v[4:7], v0, s[8:11], {} offen"
SETREG = "s_setreg_b32 hwreg(HW_REG_MODE, {}), s0"
GETREG = "s_getreg_b32 s1, hwreg(HW_REG_MODE)"
DOT = "v_dot4_i32_i8 v4, v0, v1, v4"
READ = "v_mov_b32 v9, v4"
F64 = "v_mfma_f64_16x16x4f64 v[4:11], v[0:1], v[2:3], v[4:11]"
SMALL_F64 = "v_mfma_f64_4x4x4f64 v[4:5], v[0:1], v[2:3], v[4:5]"


def mfma(d="v[4:7]", a="v[0:1]", c="v[4:7]"):
    return f"v_mfma_f32_16x16x16f16 {d}, {a}, v[2:3], {c}"


# Each row has a rule, two instructions, and the wait states between them on gfx90a, gfx942 and gfx950,
# as AMD's manuals or the rule's other source give them. None means that the target lacks an instruction.
PAIRS = [
    ("setreg", SETREG.format("0, 4"), GETREG, (2, 2, 2)),
    ("setreg", SETREG.format("0, 4"), "s_getreg_b32 s1, hwreg(HW_REG_STATUS)", (0, 0, 0)),
    ("setvskip", "s_setvskip s0, 0", GETREG, (2, 2, 2)),
    ("vskip-mode", SETREG.format("28, 1"), WRITE, (2, 2, 2)),
    ("vskip-mode", SETREG.format("0, 4"), WRITE, (0, 0, 0)),
    ("zero-flag", "v_cmp_eq_u32 vcc, v0, v0", "v_mov_b32 v9, src_vccz", (5, 5, 5)),
    ("lane-select", CMP, "v_readlane_b32 s6, v1, s4", (4, 4, 4)),
    ("div-fmas", "v_div_scale_f32 v5, vcc, v1, v1, v2", "v_div_fmas_f32 v9, v1, v2, v3", (4, 4, 4)),
    ("sgpr-to-memory", "v_readfirstlane_b32 s4, v0", "global_load_dword v1, v0, s[4:5]", (5, 5, 5)),
    ("m0", "s_mov_b32 m0, 0", "s_movrels_b32 s1, s2", (1, 1, 1)),
    ("m0", "s_mov_b32 m0, 0", "global_load_lds_dword v1, s[0:1]", (None, 1, 1)),
    ("m0", "s_mov_b32 m0, 0", "buffer_load_dword v1, s[0:3], 0 offen lds", (0, 0, 0)),
    ("vgpr-to-dpp", WRITE, DPP, (2, 2, 2)),
    ("exec-to-dpp", CMPX, DPP, (5, 5, 5)),
    ("store-data", STORE.format(0), WRITE, (1, 2, 2)),
    ("store-data", "global_store_dwordx3 v0, v[4:6], s[0:1]", WRITE, (1, 2, 2)),
    ("store-data", "global_store_dwordx2 v0, v[4:5], s[0:1]", WRITE, (0, 0, 0)),
    ("store-data-scalar-offset", STORE.format("s4"), WRITE, (0, 1, 1)),
    ("sgpr-to-valu", CMP, "v_mov_b32 v9, s4", (0, 2, 2)),
    ("sgpr-to-valu", CMP, "v_cndmask_b32 v9, v1, v2, s[4:5]", (0, 0, 0)),
    ("exec-to-lane", CMPX, "v_readfirstlane_b32 s6, v1", (0, 4, 4)),
    ("vgpr-to-readlane", WRITE, "v_readlane_b32 s6, v4, 0", (0, 1, 1)),
    ("shifted-result", "v_mov_b32_sdwa v4, v0 dst_sel:WORD_1", READ, (0, 1, 1)),
    ("shifted-result", "v_mad_u16 v4, v0, v0, v0 op_sel:[0,0,0,1]", READ, (0, 1, 1)),
    ("shifted-result", "v_mad_u16 v4, v0, v0, v0 op_sel:[0,0,1,0]", READ, (0, 0, 0)),
    ("shifted-result", "v_cvt_sr_fp8_f32 v4, v0, v1 op_sel:[0,0,1,0]", READ, (None, 1, 1)),
    ("shifted-result", "v_pk_add_f16 v4, v0, v0 op_sel:[1,1]", READ, (0, 0, 0)),
    ("transcendental-result", "v_exp_f32 v4, v0", READ, (0, 1, 1)),
    ("transcendental-result", "v_exp_f32 v4, v0", "v_rcp_f32 v9, v4", (0, 0, 0)),
    ("vgpr-to-permlane", WRITE, "v_permlane32_swap_b32 v4, v5", (None, None, 2)),
    ("exec-to-permlane", CMPX, "v_permlane32_swap_b32 v4, v5", (None, None, 4)),
    ("dot-result", DOT, READ, (3, 3, 3)),
    ("dot-result", DOT, DOT, (0, 0, 0)),
    ("dot-result", DOT, "v_dot4_i32_i8 v9, v4, v1, v9", (3, 3, 3)),
    ("valu-to-mfma", "v_mov_b32 v0, 0", mfma(), (2, 2, 2)),
    ("exec-to-mfma", CMPX, mfma(), (4, 4, 4)),
    ("mfma-to-valu", mfma(), READ, (11, 7, 8)),
    ("mfma-to-valu", mfma(c="0"), WRITE, (11, 7, 8)),
    ("mfma-to-valu", "v_mfma_f32_32x32x8f16 v[4:19], v[0:1], v[2:3], 0", READ, (19, 11, 12)),
    ("mfma-to-valu", "v_mfma_f32_32x32x4f16 v[4:35], v[0:1], v[2:3], 0", READ, (19, 19, 20)),
    ("mfma-to-valu", "v_mfma_f32_4x4x4f16 v[4:7], v[0:1], v[2:3], 0", READ, (5, 5, 5)),
    ("mfma-to-valu", "v_mfma_f32_16x16x4f32 v[4:7], v0, v2, 0", READ, (11, 10, 10)),
    ("mfma-to-valu", "v_smfmac_f32_16x16x32_f16 v[4:7], v[0:1], v[20:23], v2", READ, (None, 7, 8)),
    ("mfma-to-valu", "v_mfma_f32_16x16x128_f8f6f4 v[4:7], v[20:27], v[20:27], 0", READ, (None, None, 12)),
    ("mfma-to-valu", "v_mfma_f32_16x16x128_f8f6f4 v[4:7], v[20:23], v[20:23], 0 cbsz:4 blgp:4", READ,
     (None, None, 8)),
    ("mfma-to-valu", F64, READ, (11, 11, 19)),
    ("mfma-to-memory", mfma(), "ds_write_b32 v0, v4", (11, 7, 8)),
    ("mfma-to-memory", F64, "global_store_dword v0, v4, s[0:1]", (18, 18, 18)),
    ("mfma-to-factor", mfma(), mfma("v[20:23]", "v[4:5]", "0"), (11, 7, 8)),
    ("mfma-to-accumulator", mfma(), mfma(), (0, 0, 0)),
    ("mfma-to-accumulator", mfma(), mfma("v[20:23]", c="v[6:9]"), (8, 5, 6)),
    ("mfma-to-accumulator", SMALL_F64, SMALL_F64, (4, 4, 4)),
    ("mfma-changed-opcode", mfma(), "v_mfma_f32_16x16x16bf16_1k v[4:7], v[0:1], v[2:3], v[4:7]", (0, 0, 6)),
    ("mfma-accumulator-overwritten", mfma("v[20:23]"), WRITE, (7, 3, 3)),
    ("dgemm-to-fma", F64, "v_fma_f64 v[20:21], v[0:1], v[0:1], v[0:1]", (2, 2, 2)),
]  # fmt: skip


def nops(count):
    return "s_nop 0; " * count


@pytest.mark.parametrize(("column", "target"), list(enumerate(["gfx90a", "gfx942", "gfx950"])))
def test_each_pair_needs_exactly_its_wait_states(bench, column, target):
    expected = {}
    for rule, first, second, counts in PAIRS:
        if (count := counts[column]) is not None:
            expected[f"{first}; {nops(count)}{second}"] = ""
            if count:
                expected[f"{first}; {nops(count - 1)}{second}"] = rule
    assert_rules(bench, target, expected)


def test_a_generic_target_has_the_hazards_of_all_its_members(bench):
    expected = {f"{mfma()}; s_nop 6; {READ}": "mfma-to-valu", f"{mfma()}; s_nop 7; {READ}": ""}
    assert_rules(bench, "gfx9-4-generic", expected)


def test_hazards_cross_branches_and_loops(bench):
    store = STORE.format(0)
    assert_rules(bench, "gfx942", {
        f"{store}; s_cbranch_scc1 1f; s_nop 7; 1: {WRITE}": "store-data",
        f"s_cbranch_execz 1f; {store}; 1: s_or_b64 exec, exec, s[0:1]; {WRITE}": "store-data",
        f"{store}; s_cbranch_scc1 1f; s_nop 7; 1: s_nop 0; {WRITE}": "",
        f"1: {READ}; s_nop 7; {mfma()}; s_nop 4; s_cbranch_scc1 1b": "mfma-to-valu",
        f"1: {READ}; s_nop 7; {mfma()}; s_nop 5; s_cbranch_scc1 1b": "",
        # A scalar write in between is what the reader depends on.
        f"{CMP}; s_mov_b64 s[4:5], 0; global_load_dword v1, v0, s[4:5]": "",
    })  # fmt: skip


def test_only_an_f64_mfma_makes_gfx90a_lose_track_of_a_valu_result(bench):
    store = "global_store_dword v0, v20, s[0:1]"
    assert_rules(bench, "gfx90a", {
        f"v_mov_b32 v20, 0; {F64}; {store}": "valu-across-dgemm",
        f"v_mov_b32 v20, 0; {mfma()}; {store}": "",
    })  # fmt: skip


def test_one_missing_nop_is_one_finding_and_its_repair_is_enough(bench):
    long_mfma = "v_mfma_f32_32x32x4f16 v[20:51], v[0:1], v[2:3], 0"
    body = f"{mfma()}; {long_mfma}; {READ}; v_mov_b32 v9, v5; v_mov_b32 v9, v20"
    fixed = repaired(bench, "gfx942", body)
    assert "s_nop 15; s_nop 0" in fixed
    assert [len(found) for found in lint_each(bench, "gfx942", [body, fixed])] == [1, 0]


def test_a_clause_keeps_its_sources_unless_xnack_is_off(bench):
    first, second = "s_load_dword s4, s[0:1], 0", "s_load_dword s0, s[0:1], 4"
    vector = "global_load_dword v1, v0, s[0:1]; global_load_dword v0, v2, s[0:1]"
    expected = {
        f"{first}; {second}": "clause-replay",
        f"{first}; s_nop 0; {second}": "",
        vector: "clause-replay",
    }
    assert_rules(bench, "gfx942", expected)
    assert_rules(bench, "gfx942:xnack-", dict.fromkeys(expected, ""))


FREE = "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
PERMUTE = "v_cmpx_eq_u32 v0, v0; {} v_permlanex16_b32 v1, v2, s0, s1"


def test_gfx11(bench):
    wmma = "v_wmma_f32_16x16x16_f16 v[0:7], v[8:15], v[8:15], v[0:7]"
    chained = "v_wmma_f32_16x16x16_f16 v[16:23], v[0:7], v[8:15], v[16:23]"
    exp, other = "v_exp_f32 v4, v0;", "v_mov_b32 v8, 0; "
    expected = {
        f"{wmma}; s_nop 7; {chained}": "wmma-to-factor",
        f"{wmma}; v_nop; {chained}": "",
        f"{wmma}; {wmma}": "",
        PERMUTE.format("v_nop;"): "cmpx-to-permlane",
        PERMUTE.format(other): "",
        FREE: "",
        f"{WRITE}; {FREE}": "nop-before-dealloc",
        f"{WRITE}; s_nop 0; {FREE}": "",
        f"{exp} {other * 5} {READ}": "transcendental-use",
        f"{exp} v_exp_f32 v8, v0; {other * 4} {READ}": "transcendental-use",
        f"{exp} {other * 6} {READ}": "",
        f"s_call_b64 s[4:5], 1f; {READ}; s_endpgm; 1: {exp} s_setpc_b64 s[4:5]": "",
        f"{exp} v_exp_f32 v8, v0; v_exp_f32 v7, v0; {READ}": "",
        f"{exp} s_waitcnt_depctr 0xfff; {READ}": "",
    }
    assert_rules(bench, "gfx11-generic", expected)
    assert_rules(bench, "gfx1151", {f"{exp} {READ}": ""})


def test_gfx12(bench):
    tracked = "v_mov_b32 v0, s5"
    early = f"{tracked}; s_mov_b32 s4, 1; s_mov_b32 s6, s4"
    compared = f"{tracked}; v_cmp_eq_u32 s4, v0, v0; v_mov_b32 v1, s4"
    assert_rules(bench, "gfx1201", {
        early: "sgpr-forwarding",
        repaired(bench, "gfx1201", early): "",
        compared: "sgpr-forwarding",
        repaired(bench, "gfx1201", compared): "",
        f"{tracked}; s_mov_b32 s4, 1; s_wait_alu 0xf1ff; s_mov_b32 s6, s4": "sgpr-forwarding",
        "s_mov_b32 s4, 1; s_mov_b32 s6, s4": "",
        f"1: s_mov_b32 s4, 1; {tracked.replace('s5', 's4')}; s_cbranch_scc1 1b": "sgpr-forwarding",
        "s_setprio 1; s_getreg_b32 s1, hwreg(HW_REG_STATE_PRIV)": "wave-state",
        PERMUTE.format(""): "cmpx-to-permlane",
    })  # fmt: skip


def test_a_label_ends_no_clause_and_a_lone_scale_is_no_mfma(bench):
    assert_rules(bench, "gfx950", {
        "s_cbranch_scc0 1f; s_load_dword s4, s[0:1], 0; 1: s_load_dword s0, s[2:3], 0": "clause-replay",
        "v_mfma_ld_scale_b32 v0, v1; s_nop 0": "unsupported-instruction",
    })  # fmt: skip


def test_the_compiler_misses_mfmas_of_different_passes_on_one_accumulator(bench):
    source = """KERNEL k(GLOBAL VECTOR(f16, 4) *x, GLOBAL VECTOR(f32, 4) *y) {
      auto sum = __builtin_amdgcn_mfma_f32_16x16x16f16(x[THREAD], x[THREAD], y[THREAD], 0, 0, 0);
      y[THREAD] = __builtin_amdgcn_mfma_f32_4x4x4f16(x[THREAD], x[THREAD], sum, 0, 0, 0);
    }"""
    assert [one.rule for one in lint(bench.compile(source, "gfx942"))] == ["mfma-to-accumulator"]


def test_every_rule_has_a_test_here():
    text = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    rules = hazard_rules(("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1200", "gfx1250"))
    assert [rule.name for rule in rules if f'"{rule.name}"' not in text] == []
