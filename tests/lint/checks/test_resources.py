"""Check lint's findings about registers, launches and errata."""

from krepro.formats import loading
from support.linting import assembly, assert_rules, lint, lint_each


def test_registers_past_the_descriptors_count(bench):
    sizes = {"next_free_vgpr": 24, "accum_offset": 16, "next_free_sgpr": 8}
    assert_rules(bench, "gfx942", {
        "v_mov_b32 v15, s7; v_accvgpr_write_b32 a7, 0; s_mov_b64 vcc, 0": "",
        "v_mov_b32 v16, 0; v_mov_b32 v17, 0": "register-count",
        "ds_read_b128 v[14:17], v0": "register-count",
        "v_accvgpr_write_b32 a8, 0": "register-count",
        "s_mov_b32 s16, 0": "register-count",
    }, **sizes)  # fmt: skip
    expected = {"v_mov_b32 v7, s100": "", "v_mov_b32 v8, 0": "register-count"}
    assert_rules(bench, "gfx1100", expected, next_free_vgpr=8)


def test_a_workgroup_must_fit_for_its_registers(bench):
    def rules(target, vgprs, threads, launched=None, **directives):
        source = assembly(["s_nop 0"], target, threads=threads, next_free_vgpr=vgprs, **directives)
        return [violation.rule for violation in lint(bench.assemble(source, target), launched)]

    assert rules("gfx942", 128, 1024) == rules("gfx942", 200, 512) == []
    assert rules("gfx942", 136, 1024) == rules("gfx942", 64, 2048) == ["workgroup-size"]
    assert rules("gfx942", 136, 1024, launched={"k0": 256}) == []
    assert rules("gfx1100", 192, 1024) == []
    assert rules("gfx11-generic", 192, 1024) == ["workgroup-size"]
    assert rules("gfx1100", 192, 1024, workgroup_processor_mode=0) == ["workgroup-size"]


def test_lds_must_fit_the_target(bench):
    assert_rules(bench, "gfx942", {"s_nop 0": "lds-size"}, group_segment_fixed_size=65540)
    assert_rules(bench, "gfx950", {"s_nop 0": ""}, group_segment_fixed_size=65540)


def test_no_vgpr_is_used_after_the_message_that_frees_them(bench):
    free = "s_nop 0; s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
    assert_rules(bench, "gfx1100", {
        f"{free}; s_cbranch_scc1 1f; s_endpgm; 1: v_mov_b32 v1, 0; v_mov_b32 v2, 0": "freed-vgprs",
        f"v_mov_b32 v1, 0; {free}; s_mov_b32 s1, 0": "",
    })  # fmt: skip


def test_a_descriptor_that_leads_out_of_the_code(bench):
    code = bench.assemble(assembly(["s_nop 0"], "gfx942"), "gfx942")
    (image,) = loading.images(code)
    at = image.entries[0].descriptor + 16
    (violation,) = lint(code[:at] + bytes(8) + code[at + 8 :])
    assert (violation.kind, violation.rule) == ("lint-resources", "branch-target")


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
