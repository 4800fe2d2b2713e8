"""Check what counts as a change of instructions, and what does not."""

import pytest

from krepro.disassembly.compare import compare
from krepro.isa.disassembler import Llvm
from krepro.reports.code_changes import as_json, as_lines
from krepro.toolchain.llvm_wheel import find_llvm
from support.linting import assembly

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


def test_metadata_is_told_from_a_mode_of_the_kernel(changes):
    (line,) = as_lines("k", changes("s_nop 1", "s_nop 1", threads=128, next_free_vgpr=256))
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
    assert (function.name, moved.data) == ("helper", [])
    assert edits(moved).count("+s_sleep 1") + function.omitted_lines >= 100 > len(function.lines)
    constants = changes(build(), build(last=5))
    assert (constants.functions, constants.data) == ([], ["the data in .rodata changed"])
