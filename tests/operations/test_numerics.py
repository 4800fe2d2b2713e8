from support import CONV, CONV_ROW, RMSNORM, RMSNORM_ROW


def test_a_pass_is_cached_until_the_reference_changes(empty, toolchain):
    empty.add_catalog_op(RMSNORM, "gfx11-generic", RMSNORM_ROW)
    assert (
        "numerics: 1 object passed 7 cases (0 from the cache" in empty.sh("snakemake numerics").out
    )
    assert empty.krepro("numerics", "--json").json["cached"] == 1
    empty.edit(f"{RMSNORM}/reference.py", "+ epsilon)", "+ 2 * epsilon)")
    assert empty.krepro("numerics", "--json").codes == {"numerics-failed"}


def test_other_tilings_and_the_default_epilogue_pass_and_sampling_is_said(empty, toolchain):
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


def test_an_op_with_no_reference_is_no_pass(built):
    assert built.krepro("numerics", "--json").codes == {"no-reference", "nothing-to-check"}
