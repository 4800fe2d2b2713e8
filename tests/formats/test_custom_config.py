import pytest

from krepro.regen.compile import ReadyObject
from support import ASSEMBLY


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "  InternalSupportParams: {KernArgsVersion: 0}\n",
            "",
            "lacks InternalSupportParams.KernArgsVersion",
        ),
        ("  Version: 1.0.0\n", "", "lacks Version"),
        ("{SupportsGSU: false}", "[SupportsGSU]", "needs a mapping as Features"),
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
    assert isinstance(examples.compile(ops=["fill"], targets=["gfx942"])["fill"], ReadyObject)
