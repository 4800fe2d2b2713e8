"""Check what counts as a change of instructions, and what does not."""

import re

import pytest

from krepro.disassembly.compare import compare
from krepro.isa.disassembler import Llvm
from krepro.reports.code_changes import as_json, as_lines
from krepro.toolchain.llvm_wheel import find_llvm
from support.linting import assembly, lint

LOOP = "s_mov_b32 s4, 0; 1: v_add_u32 v1, v0, v0; {} 2: s_add_u32 s4, s4, 1; s_cbranch_scc0 {}"
SUM = "v_mov_b32 {0}, 1; v_mov_b32 {1}, 2; v_sub_u32 {2}, {3}, {4}; global_store_dword v0, {2}, s[0:1]"
CARRIED = "v_mov_b32 {0}, 0; 1: v_add_u32 {1}, 1, {0}; s_cbranch_scc0 1b; ds_write_b32 v0, {1}"


@pytest.fixture(scope="module")
def changes(bench):
    llvm = Llvm(find_llvm())

    def between(old, new, most_lines=None, **directives):
        if isinstance(old, str):
            old = bench.assemble(assembly([old], "gfx942"), "gfx942")
            new = bench.assemble(assembly([new], "gfx942", **directives), "gfx942")
        return compare(llvm, old, new, most_lines)

    return between


def edits(change):
    """Return the lines that start with a sign, without their addresses."""
    lines = [line for function in change.functions for line in function.lines]
    return [line[0] + line.split("  ", 1)[1] for line in lines if line[0] in "-+"]


def test_a_moved_branch_is_no_change_but_a_redirected_one_is(changes):
    longer = changes(LOOP.format("", "1b"), LOOP.format("ds_read_b32 v2, v0;", "1b"))
    assert edits(longer) == ["+ds_read_b32 v2, v0"]
    head, *_ = as_lines("k", longer)
    assert head == "k, k0: 5 -> 6 instructions (VALU 1, SALU 2, LDS 0 -> 1, branch 2)"
    old, new = edits(changes(LOOP.format("", "1b"), LOOP.format("", "2b")))
    assert int(new.split()[-1], 16) - int(old.split()[-1], 16) == 4 and "s_cbranch_scc0" in old


def test_registers_count_as_renamed_only_if_every_value_is_the_same(changes):
    def verdict(template, old, new):
        return as_json(changes(template.format(*old.split()), template.format(*new.split())))[
            "verdict"
        ]

    assert verdict(SUM, "v1 v2 v3 v1 v2", "v2 v1 v1 v2 v1") == "registers"
    assert verdict(SUM, "v1 v2 v3 v1 v2", "v1 v2 v3 v2 v1") == "instructions"
    assert verdict(SUM, "v1 v2 v3 v1 v2", "v0 v2 v3 v0 v2") == "instructions"
    assert verdict(CARRIED, "v1 v1", "v5 v5") == "registers"
    assert verdict(CARRIED, "v1 v1", "v1 v5") == "instructions"
    renamed = changes(CARRIED.format("v1", "v1"), CARRIED.format("v5", "v5"))
    assert list(as_lines("k", renamed)) == ["k: only registers were renamed"]


NARROW = "v_cmp_gt_u32 vcc, {}, v0; s_and_saveexec_b64 s[{}], vcc"
IF, END = NARROW.format(32, "6:7"), "s_or_b64 exec, exec, s[6:7]"
ELSE = "s_xor_b64 s[6:7], exec, s[6:7]; {}; s_andn2_saveexec_b64 s[6:7], s[6:7]"
INNER_IF, INNER_END = NARROW.format(8, "8:9"), "s_or_b64 exec, exec, s[8:9]"
# Each of these is the text of a kernel, in which `A`, `B` and `C` stand for registers. With all three
# v4 in one version, the other version is a renaming for the first registers, and not for the second.
RENAMINGS = {
    "write_under_a_guard": (f"SET A; {IF}; SET B; {END}; USE C", "v1 v1 v1", "v5 v4 v4"),
    "skipped_guard": (
        f"SET A; {IF}; s_cbranch_execz 1f; SET B; USE B; 1: {END}; USE C",
        "v1 v1 v1",
        "v5 v6 v6",
    ),
    "temporaries_in_a_guard": (f"{IF}; SET A; USE B; SET C; USE C; {END}", "v1 v1 v2", "v1 v2 v2"),
    "both_sides": (
        f"{IF}; {ELSE.format('SET A')}; SET B; {END}; USE C",
        "v1 v1 v1",
        "v1 v2 v2",
    ),
    "nested_guards": (
        f"{IF}; SET A; {INNER_IF}; SET B; {INNER_END}; USE C; {END}",
        "v1 v1 v1",
        "v2 v1 v1",
    ),
    "lanes_leave_a_loop": (
        "s_mov_b64 s[6:7], 0; SET A; 1: USE B; SET B; v_cmp_gt_u32 vcc, 9, B; "
        "s_or_b64 s[6:7], vcc, s[6:7]; s_andn2_b64 exec, exec, s[6:7]; s_cbranch_execnz 1b; "
        f"{END}; USE C",
        "v1 v1 v1",
        "v1 v1 v2",
    ),
    "unknown_mask": (
        "SET A; s_mov_b32 exec_lo, 5; SET B; s_mov_b64 exec, -1; USE C",
        "v5 v5 v5",
        "v5 v4 v4",
    ),
    "read_of_an_inactive_lane": (
        f"SET A; {IF}; SET B; s_nop 4; v_readlane_b32 s9, C, 40; {END}",
        "v5 v5 v5",
        "v5 v4 v4",
    ),
    "unreachable": ("SET A; USE B; s_endpgm; USE C", "v5 v5 v4", "v5 v5 v5"),
}


def with_registers(template, registers):
    text = re.sub(r"SET (\w)", r"v_add_u32 \1, 7, v0", template).replace("USE", "ds_write_b32 v0,")
    names = dict(zip("ABC", registers.split(), strict=True))
    return re.sub(r"\b[ABC]\b", lambda match: names[match[0]], text)


@pytest.mark.parametrize("name", RENAMINGS)
def test_a_renaming_must_hold_in_every_lane(changes, name):
    template, right, wrong = RENAMINGS[name]
    old = with_registers(template, "v4 v4 v4")
    assert changes(old, with_registers(template, right)).verdict == "registers"
    assert changes(old, with_registers(template, wrong)).verdict == "instructions"


def renamed_bodies(bench, changes, target, templates, **directives):
    """Return the templates that count as a renaming if `D` is v4 in one version and v5 in the other."""
    store = "ds_write_b32 v0, D" if target.startswith("gfx9") else "ds_store_b32 v0, D"
    bodies = [
        f"v_mov_b32 v4, -1; v_mov_b32 v5, 0; s_nop 7; {one}; s_nop 7; {store}" for one in templates
    ]
    old, new = (
        bench.assemble(
            assembly([re.sub(r"\bD\b", name, one) for one in bodies], target, **directives), target
        )
        for name in ("v4", "v5")
    )
    assert lint(old) == lint(new) == []  # A fault would rule out a renaming by itself.
    functions = changes(old, new).functions
    return [templates[int(one.name[1:])] for one in functions if one.change == "registers renamed"]


@pytest.mark.parametrize(
    ("target", "whole", "partial"),
    [
        (
            "gfx950",
            ["v_fma_f32 D, v1, v2, v3", "v_pk_add_f16 D, v1, v2", "v_cvt_f32_f16 D, v1"],
            [
                *(f"v_{name} D, v1, v2, v3" for name in ("fma_f16", "mad_u16", "max3_f16")),
                "v_bitop3_b16 D, v1, v2, v3 bitop3:5",
                "v_ashr_pk_i8_i32 D, v1, v2, v3",
                "v_cvt_scalef32_f16_fp8 D, v1, v2",
                "v_cvt_sr_bf16_f32 D, v1, v2",
                "v_cvt_pkaccum_u8_f32 D, v1, v2",
                "v_cvt_pk_fp8_f32 D, v1, v2",
                "v_fmac_f32 D, v1, v2",
                "v_mov_b32_dpp D, v1 row_shr:1",
                "v_add_u32_sdwa D, v1, v2 dst_sel:WORD_0 dst_unused:UNUSED_PRESERVE",
                "ds_read_u16_d16 D, v0; s_waitcnt lgkmcnt(0)",
            ],
        ),
        (
            "gfx1100",
            ["v_add_nc_u32 D, v1, v2"],
            ["v_permlane16_b32 D, v1, s0, s1", "v_dot2_f16_f16 D, v1, v2, v3"],
        ),
    ],
)
def test_only_a_whole_write_frees_a_register(bench, changes, target, whole, partial):
    assert renamed_bodies(bench, changes, target, whole + partial) == whole


@pytest.mark.parametrize(
    ("target", "harmless", "redirecting"),
    [
        ("gfx1250", "hwreg(HW_REG_WAVE_MODE, 25, 1), 1", "hwreg(HW_REG_WAVE_MODE, 0, 2), 0x1000"),
        ("gfx942", "hwreg(HW_REG_MODE, 0, 2), 1", "hwreg(HW_REG_MODE, 27, 1), 1"),
    ],
)
def test_a_mode_that_redirects_registers_rules_out_a_renaming(
    bench, changes, target, harmless, redirecting
):
    template = "s_setreg_imm32_b32 {}; s_nop 7; v_mov_b32 D, 3; s_setreg_imm32_b32 {}, 0"
    bodies = [template.format(one, one.rpartition(",")[0]) for one in (harmless, redirecting)]
    assert renamed_bodies(bench, changes, target, bodies, next_free_vgpr=512) == bodies[:1]


@pytest.mark.parametrize(
    "directives", [{"accum_offset": 40}, {"next_free_vgpr": 64}, {"next_free_sgpr": 8}]
)
def test_too_few_registers_are_neither_metadata_nor_a_renaming(changes, directives):
    body = "s_mov_b32 s40, 1; v_mov_b32 {0}, s40; v_accvgpr_write_b32 a0, 2; ds_write_b32 v0, {0}"
    assert changes(body.format("v40"), body.format("v40"), **directives).verdict == "data"
    assert changes(body.format("v40"), body.format("v41"), **directives).verdict == "instructions"
    assert changes(body.format("v40"), body.format("v41"), accum_offset=44).verdict == "registers"


def test_a_register_that_a_load_is_still_filling_is_not_free(changes):
    template = "global_load_dword A, v0, s[4:5]; {} SET B; s_waitcnt vmcnt(0); USE C"
    for wait, verdict in (("", "instructions"), ("s_waitcnt vmcnt(0);", "registers")):
        old, new = (with_registers(template.format(wait), one) for one in ("v2 v1 v1", "v1 v1 v1"))
        assert changes(old, new).verdict == verdict


def test_a_renaming_hides_no_other_metadata(changes):
    old, new = CARRIED.format("v1", "v1"), CARRIED.format("v5", "v5")
    (line,) = as_lines("k", changes(old, new, threads=128))
    assert "only" not in line and "renamed" in line and "max_flat_workgroup_size: 64 -> 128" in line


@pytest.mark.parametrize(
    ("directive", "said"),
    [
        ("group_segment_fixed_size", "the LDS size"),
        ("private_segment_fixed_size", "the scratch size"),
        ("enable_private_segment", "enables scratch"),
        ("uses_dynamic_stack", "a dynamic stack"),
    ],
)
def test_the_memory_of_a_kernel_descriptor_is_no_mere_metadata(changes, directive, said):
    change = changes("s_nop 1", "s_nop 1", **{directive: 1})
    assert change.verdict == "data" and said in change.data[0]


@pytest.mark.parametrize(
    ("template", "said"),
    [
        (".data; lo: .long 1; hi: .long 2; .quad {}, {}", "the pointers in .data changed"),
        (".bss; lo = 4; hi = 8; .zero {}", "the size of .bss changed from 4 to 8"),
        (".data; {}: .long 1; {}: .long 2; .type lo,@object; .type hi,@object", "moved"),
    ],
)
def test_data_is_more_than_its_bytes(bench, changes, template, said):
    def build(*names):
        data = template.format(*names).replace(";", "\n")
        return bench.assemble(f"{assembly(['s_nop 1'], 'gfx942')}{data}\n", "gfx942")

    (difference,) = changes(build("lo", "hi"), build("hi", "lo")).data
    assert said in difference


def test_metadata_is_told_from_a_mode_of_the_kernel(changes):
    (line,) = as_lines("k", changes("s_nop 1", "s_nop 1", threads=128))
    assert "only metadata differs" in line and "max_flat_workgroup_size: 64 -> 128" in line
    (line,) = as_lines("k", changes("s_nop 1", "s_nop 1", float_round_mode_32=3))
    assert "rsrc1 in the kernel descriptor of k0" in line and "metadata" not in line


@pytest.mark.parametrize("target", ["gfx942", "gfx1201"])
def test_addresses_of_data_and_functions_may_move_but_data_may_not_change(bench, changes, target):
    def build(head="", last=4):
        source = f"""
        __attribute__((noinline)) static i32 helper(i32 x) {{ {head} return x * x; }}
        static const i32 table[] = {{1, 2, 3, {last}}};
        KERNEL k(GLOBAL i32 *out) {{ *out = helper(table[THREAD]); }}"""
        return bench.compile(source, target)

    moved = changes(build(), build('__asm__ volatile(".rept 100\\ns_sleep 1\\n.endr");'), 10)
    (function,) = moved.functions
    # The compiler assumes that a function with inline assembly needs a stack.
    assert function.name == "helper" and all("kernel descriptor" in line for line in moved.data)
    assert edits(moved).count("+s_sleep 1") + function.omitted_lines >= 100 > len(function.lines)
    constants = changes(build(), build(last=5))
    assert (constants.functions, constants.data) == ([], ["the data in .rodata changed"])
