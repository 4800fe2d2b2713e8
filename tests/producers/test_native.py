import pytest

from krepro.operations.regenerate.compile import Made
from support import CHECKOUT, counts

HIP, ASSEMBLY = "external/saxpy", "external/fill"


@pytest.fixture
def examples(empty, toolchain):
    for op in (HIP, ASSEMBLY):
        empty.add_op(op, CHECKOUT / "examples" / op)
    return empty


def test_included_files_are_inputs_and_so_are_files_that_would_shadow_them(examples):
    assert counts(examples.regenerate()) == (6, 0, 0)
    examples.krepro("pack")
    assert examples.krepro("audit", "--rebuild", "all").code == 0
    examples.append(f"{HIP}/include/device.h", "// a remark\n")
    examples.edit(f"{ASSEMBLY}/arguments.inc", "BETA, 16", "BETA, 20")
    assert counts(examples.regenerate()) == (2, 4, 0)
    examples.write(f"{HIP}/device.h", "")
    assert examples.krepro("status", "--json").findings == {("stale-source", f"{HIP}/device.h")}


def test_a_host_header_is_never_found(examples, monkeypatch):
    monkeypatch.setenv("CPATH", "/usr/include")
    examples.edit(f"{HIP}/saxpy.hip", "<device.h>", "<device.h>\n#include <stdio.h>")
    assert "'stdio.h' file not found" in examples.compile(ops=["saxpy"])["saxpy_t64"].cause


def test_capital_s_is_preprocessed_with_the_rows_fields(examples):
    (examples / ASSEMBLY / "fill.s").rename(examples / ASSEMBLY / "fill.S")
    examples.edit(f"{ASSEMBLY}/fill.S", "s2, 6,", "s2, SHIFT,")
    examples.edit(
        f"{ASSEMBLY}/op.yaml", "fill.s", "fill.S\nname: fill{SHIFT}\ninstances: [{SHIFT: [6, 7]}]"
    )
    results = examples.compile(ops=["fill"], targets=["gfx942"])
    assert results["fill6"].code != results["fill7"].code


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "  InternalSupportParams: {KernArgsVersion: 0}\n",
            "",
            "lacks InternalSupportParams.KernArgsVersion",
        ),
        ("  Version: 1.0.0\n", "", "lacks Version"),
        ("{SupportsGSU: false}", "[SupportsGSU]", "Features that are no mapping"),
        (", padding: 8", "", "puts Beta (float32) at offset 8, but the object has no argument"),
        ("type: float32", "type: float64", "but the object has by_value of 4 bytes"),
        ("type: address", "type: uint64", "but the object has global_buffer"),
        (
            "      - {type: float32, semantic: Beta}\n      - {type: uint32, semantic: Padding}\n",
            "",
            "does not declare",
        ),
        ("semantic: Padding", "semantic: Padding, padding: 64", "declares 88 bytes"),
        ("TilesX, One, One", "TilesX, Tiles, One", "needs a grid of three"),
        ("GlobalSplitU: 1", "GlobalSplitU: 4", "no split term"),
        ("GlobalSplitU: 1", "GlobalSplitU: -1", "no split term"),
    ],
)
def test_a_wrong_custom_config_is_refused(examples, old, new, cause):
    examples.edit(f"{ASSEMBLY}/fill.s", old, new)
    assert cause in examples.compile(ops=["fill"], targets=["gfx942"])["fill"].cause


def test_split_k_with_a_split_term_passes(examples):
    examples.edit(f"{ASSEMBLY}/fill.s", "GlobalSplitU: 1", "GlobalSplitU: 4")
    examples.edit(f"{ASSEMBLY}/fill.s", "TilesX, One", "TilesX, TilesYGSU")
    assert isinstance(examples.compile(ops=["fill"], targets=["gfx942"])["fill"], Made)


@pytest.mark.parametrize("value", ["1.5", "fast"])
def test_a_value_that_cannot_be_an_assembler_symbol_is_refused(examples, value):
    examples.append(f"{ASSEMBLY}/op.yaml", f"instances: [{{MODE: {value}}}]\n")
    (failure,) = examples.vet(ops=["fill"], targets=["gfx942"])
    assert "an assembler symbol is an integer" in failure.cause


def test_lds_is_taken_from_the_kernel_descriptor_which_the_gpu_obeys(examples):
    ask = ".amdhsa_group_segment_fixed_size 163840\n.end_amdhsa_kernel"
    examples.edit(f"{ASSEMBLY}/fill.s", ".end_amdhsa_kernel", ask)
    assert "163840 bytes of LDS" in examples.compile(ops=["fill"], targets=["gfx942"])["fill"].cause
    made = examples.compile(ops=["fill"], targets=["gfx950"])["fill"]
    assert made.built.kernels[0].lds_bytes == 163840
