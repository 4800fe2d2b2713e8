"""Show each erratum on its processors, and on no other."""

from support.linting import assert_rules, lint, lint_each


def test_each_erratum_is_found_only_on_its_processors(bench):
    crossed = "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1] op_sel:[0,1,0]"
    assert_rules(bench, "gfx950", {
        crossed: "packed-f32-crossed-halves",
        "v_pk_mul_f32 v[0:1], v[2:3], v[4:5] op_sel:[0,1]": "packed-f32-crossed-halves",
        "v_pk_mul_f32 v[0:1], v[4:5], v[2:3] op_sel:[1,0]": "",
    })  # fmt: skip
    (violation,), *_ = lint_each(bench, "gfx9-4-generic", [crossed])
    assert violation.kind == "lint-erratum" and "rocMLIR pull 2459" in violation.message

    shift, sizes = "v_lshlrev_b64 v[0:1], v7, v[0:1]", {"next_free_vgpr": 8, "accum_offset": 8}
    assert_rules(
        bench, "gfx90a", {shift: "shift-by-last-vgpr", shift.replace("v7", "v6"): ""}, **sizes
    )
    assert_rules(bench, "gfx942", {shift: "", crossed: ""}, **sizes)

    overlapping = "v_mad_u64_u32 v[0:1], null, v1, v2, 0"
    expected = {overlapping: "mad64-overlap", overlapping.replace(" v1,", " v3,"): ""}
    assert_rules(bench, "gfx1100", expected)
    assert_rules(bench, "gfx1151", {overlapping: ""})


def test_the_first_vector_access_of_gfx1250_is_in_no_clause(bench):
    clause = "s_clause 1; global_load_b32 v1, v0, s[0:1]; global_load_b32 v2, v0, s[0:1]"
    expected = {
        clause: "first-access-in-clause",
        f"s_cbranch_scc1 1f; global_wb; 1: {clause}": "first-access-in-clause",
        f"v_nop; global_wb; {clause}": "",
        "s_clause 1; s_load_b32 s4, s[0:1], 0; s_load_b32 s5, s[0:1], 4; global_wb": "",
    }
    assert_rules(bench, "gfx1250", expected)
    assert_rules(bench, "gfx1201", {clause: ""})


def test_clang_has_that_erratum_until_the_repair_is_pasted(bench):
    source = "KERNEL k(GLOBAL int *p) { %s p[THREAD] *= p[THREAD + 999]; }"
    (violation,) = lint(bench.compile(source % "", "gfx1250"))
    assert violation.rule == "first-access-in-clause"
    repair = violation.repair.split("`")[-2]
    assert lint(bench.compile(source % repair, "gfx1250")) == []


def test_gfx1250_has_few_tensor_copies_outstanding(bench):
    copy = "tensor_load_to_lds s[0:3], s[4:11]; "
    assert_rules(bench, "gfx1250", {
        copy * 11: "",
        copy * 12: "tensor-queue",
        f"1: s_wait_tensorcnt 10; {copy} s_cbranch_scc1 1b": "",
        f"1: s_wait_tensorcnt 11; {copy} s_cbranch_scc1 1b": "tensor-queue",
    })  # fmt: skip
