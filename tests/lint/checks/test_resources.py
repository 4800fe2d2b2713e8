"""Check lint's findings about registers and launches."""

from krepro.formats import loading
from support.linting import assembly, assert_rules, lint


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


def test_gfx1250s_registers_lds_and_clusters(bench):
    expected = {
        "s_set_vgpr_msb 0x40; v_mov_b32 v47, 0": "",
        "s_set_vgpr_msb 0x40; v_mov_b32 v48, 0": "register-count",
    }
    assert_rules(bench, "gfx1250", expected, next_free_vgpr=304, threads=384)
    assert_rules(bench, "gfx1250", {"s_nop 0": "workgroup-size"}, next_free_vgpr=304, threads=416)
    assert_rules(bench, "gfx1250", {"s_nop 0": ""}, group_segment_fixed_size=320 << 10)
    assert_rules(bench, "gfx1250", {"s_nop 0": "lds-size"}, group_segment_fixed_size=321 << 10)

    def rules(cluster):
        source = assembly(["s_nop 0"], "gfx1250").replace("{.", f"{{.cluster_dims: {cluster}, .")
        return [violation.rule for violation in lint(bench.assemble(source, "gfx1250"))]

    assert (rules([4, 4, 1]), rules([4, 4, 2])) == ([], ["cluster-size"])


def test_a_descriptor_for_waves_of_64_is_not_checked_on_gfx1250(bench):
    code = bytearray(bench.assemble(assembly(["s_nop 0"], "gfx1250"), "gfx1250"))
    (image,) = loading.images(bytes(code))
    code[image.entries[0].descriptor + 57] &= ~4
    assert [violation.rule for violation in lint(bytes(code))] == ["wave-size"]
