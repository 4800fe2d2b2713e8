"""Real kernels of the catalog, each with one fault planted."""

import pytest

RMSNORM, CONV = "flydsl/rmsnorm", "rocke/conv_fwd"
RMSNORM_ROW = "[{dtype: bf16, N: null, scale_f32: 0, store_rstd: 0}]"
CONV_ROW = (
    "[{N: 1, Hi: 9, Wi: 7, C: 6, K: 35, Y: 3, X: 2, sH: 2, pH: 1, dW: 2, dtype: fp16, tile_k: 64}]"
)

pytestmark = pytest.mark.usefixtures("toolchain")


def test_a_pass_is_cached_until_the_reference_changes(empty):
    empty.add_catalog_op(RMSNORM, "gfx11-generic", RMSNORM_ROW)
    assert (
        "numerics: 1 object passed 7 cases (0 from the cache" in empty.sh("snakemake numerics").out
    )
    assert empty.krepro("numerics", "--json").json["cached"] == 1
    empty.edit(f"{RMSNORM}/reference.py", "+ epsilon)", "+ 2 * epsilon)")
    assert empty.krepro("numerics", "--json").codes == {"numerics-failed"}


def test_other_tilings_and_the_default_epilogue_pass_and_sampling_is_said(empty):
    variants = "tile_k: 64, tile_m: 128, tile_n: 128, name: wide, K: 3000, Hi: 99}"
    rows = [
        CONV_ROW[1:-1].replace("}", ", epilogue: default}"),
        "{N: 2, Wi: 9, C: 8, Y: 1, X: 1, " + variants,
    ]
    empty.add_catalog_op(CONV, "gfx950", f"[{', '.join(rows)}]")
    empty.regenerate()
    outcome = empty.krepro("numerics", "--json")
    assert (outcome.json["passed"], outcome.json["sampled"]) == (2, [f"{CONV}/gfx950/wide"])
    assert "workgroups sampled" in outcome.err


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (f"{RMSNORM}/kernel.py", "mean + self.epsilon", "mean + 1e-6", "values are wrong"),
        ("flydsl/blocks/reduce.py", "        fx.barrier()\n", "", "is nan"),
        (
            f"{RMSNORM}/kernel.py",
            "(y, self.index, self.width)",
            "(y, self.index + 1, self.width)",
            "past the end of y",
        ),
        (f"{RMSNORM}/kernel.py", "if self.spec.store_rstd:", "if True:", "to gamma, an input"),
        (
            f"{CONV}/kernel.py",
            "ACCUMULATOR, weights, patch,",
            "ACCUMULATOR, patch, weights,",
            "values are wrong",
        ),
    ],
    ids=[
        "wrong epsilon",
        "missing barrier",
        "write past the end",
        "inv_rms in inference",
        "transposed fragment",
    ],
)
def test_a_planted_fault_is_found(empty, file, old, new, expected):
    if file.startswith(CONV):
        empty.add_catalog_op(CONV, "gfx950", CONV_ROW)
    else:
        empty.add_catalog_op(RMSNORM, "gfx942", RMSNORM_ROW)
    empty.edit(file, old, new)
    empty.regenerate()
    outcome = empty.krepro("numerics")
    assert outcome.code == 1 and expected in outcome.out


def test_an_op_with_no_reference_is_no_pass(built):
    assert built.krepro("numerics", "--json").codes == {"no-reference", "nothing-to-check"}
