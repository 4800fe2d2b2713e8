import pytest

from support import CHECKOUT, SCALE


@pytest.mark.long
def test_a_reference_that_launches_otherwise_fails(empty, toolchain):
    empty.add_op(SCALE, CHECKOUT / "examples" / SCALE)
    empty.edit(f"{SCALE}/op.yaml", ", gfx11-generic", "")
    ways = """
    change = {
        ("f16", 1024): {"grid": (5, 1, 1)},
        ("f16", 2048): {"block": (128, 1, 1)},
        ("f32", 1024): {"dynamic_lds": 64},
    }.get((spec.dtype, spec.n), {})
    launch = Launch(**vars(launch) | change)
    yield"""
    empty.edit(f"{SCALE}/reference.py", "\n    yield", ways)
    empty.regenerate()
    checked = empty.krepro("numerics", "--json").json
    (finding,) = checked["findings"]
    assert "grid 5, 1, 1, but its recorded launch gives 4, 1, 1" in finding["message"]
    assert "fails for 2 more" in finding["message"]
    for name, words in (
        ("f16_n2048", "block 128, 1, 1, but"),
        ("f32_n1024", "dynamic_lds 64, but"),
    ):
        assert words in empty.krepro("numerics", "--names", f"scale_{name}").out
    assert checked["passed"] == 1


def test_so_does_one_in_another_order_or_without_a_host_value(launchers):
    launchers.edit("flydsl/launchers/reference.py", "range(3)", "(1, 0, 2)")
    launchers.edit("flydsl/launchers/reference.py", ', host={"threads": 96}', "")
    said = "".join(
        launchers.krepro("numerics", "--names", each).out for each in ("two", "grid_dim")
    )
    assert "in another order" in said and "without threads" in said
