"""A launch that op.yaml declares is checked against the traced launch and against the kernel."""

from dataclasses import replace

import pytest

from krepro.common.expression import read
from krepro.common.kernel import Argument, Kernel
from krepro.common.launch import Launch, Parameter
from krepro.errors import FormatError
from krepro.formats import yaml_text
from krepro.model import contract, launch_json
from support import SCALE

ARGUMENTS = (
    Argument("global_buffer", 8, 0),
    Argument("global_buffer", 8, 8),
    Argument("by_value", 4, 16),
)
KERNEL = Kernel("k", ARGUMENTS, None, 256, 20, 1024, 0, 8, 0, 8, 0, 0, 64)
PARAMETERS = tuple(
    Parameter(name, (("", kind),)) for name, kind in (("x", "ptr"), ("y", "ptr"), ("n", "i32"))
)
TRACED = Launch("k", PARAMETERS, (read("(n + 63) // 64"), 1, 1), (64, 1, 1), 0)


def launch_with(keys, traced=(TRACED,), kernel=KERNEL):
    declared = contract.read(
        yaml_text.read(f"kernels: [{{symbol: k, {keys}}}]".encode(), "op.yaml")
    )
    launches = declared.launches([kernel], traced, {"tile": 64, "mode": "fast"}, "gfx942")
    assert [launch_json.read(launch_json.write(launch)) for launch in launches] == list(launches)
    return launches[0] if launches else None


def test_a_declaration_may_use_equivalent_expressions_and_rename_arguments():
    keys = "arguments: {a: ptr, b: ptr, count: u32}, grid: 'cdiv(count, tile)', block: [tile, 1]"
    launch = launch_with(keys)
    assert (launch.grid[0], launch.source_names) == (read("(count + 63) // 64"), ("x", "y", "n"))


def test_a_declaration_fills_what_could_not_be_traced():
    traced = replace(TRACED, grid=None, gap="the launcher uses a loop")
    launch = launch_with("host: {rows: i64, unused: i32}, grid: [n, rows]", [traced])
    assert (launch.grid, launch.gap, [value.name for value in launch.host]) == (
        ("n", "rows", 1),
        None,
        ["rows"],
    )


def test_the_block_defaults_to_a_required_size_but_not_to_a_maximum():
    assert launch_with("", traced=()) is None
    assert launch_with("grid: 1", traced=()).block is None
    assert launch_with("grid: 1", (), replace(KERNEL, block=(8, 8, 1))).block == (8, 8, 1)


@pytest.mark.parametrize(
    ("keys", "is_traced", "message"),
    [
        ("grid: n // 64", True, r"its grid is .*, but op.yaml declares \(n // 64"),
        ("grid: n // 64 + 1", True, "its grid is"),
        ("grid: 'min(cdiv(n, 64), 100000)'", True, "its grid is"),
        ("when: n > 0", True, "its when is"),
        ("grid: 1 << 32", False, "beyond 32 bits"),
        ("dynamic_lds: 0 if n else 65536, host: {n: i32}", False, "65536 of them dynamic"),
        ("block: 128", True, "its block is"),
        ("dynamic_lds: 4", True, "its dynamic_lds is 0"),
        ("cluster: 2", True, "its cluster is"),
        ("order: 2", True, "it is launch 1"),
        ("arguments: {y: ptr, x: ptr, n: i32}", True, "takes x where op.yaml declares y"),
        ("arguments: {x: ptr, y: ptr, n: f32}", True, "n is i32, but op.yaml declares f32"),
        ("grid: tiel", False, "did you mean 'tile'"),
        ("grid: mode", False, "no whole number"),
        ("grid: [n / 2]", False, "is not supported"),
        ("grid: [1, 1, 1, 1]", False, "more than 3"),
        ("grid: tile // 128", False, "empty grid"),
        ("block: 512", False, "at most 256 threads"),
        ("dynamic_lds: 64 * 1024", False, "66560 bytes of LDS, 65536 of them dynamic"),
    ],
)
def test_a_false_declaration_is_refused(keys, is_traced, message):
    with pytest.raises(FormatError, match=message):
        launch_with(keys, [TRACED] if is_traced else [])


def test_too_much_dynamic_lds_fails_a_real_launcher(unbuilt, toolchain):
    unbuilt.edit(
        f"{SCALE}/kernel.py", "1, 1))\n", "1, 1), smem=200 * 1024 * (spec.dtype == 'f32'))\n"
    )
    results = unbuilt.compile(targets=["gfx942"])
    assert (
        "204800 of them dynamic" in results["scale_f32_n64"].cause and results["scale_f16_n64"].code
    )
