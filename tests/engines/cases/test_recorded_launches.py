import pytest

from krepro.authoring.numerics import Launch
from krepro.engines.cases.recorded_launches import complete_from_record
from krepro.model.folder import Folder
from support import CHECKOUT, SCALE

TWICE = "external/twice"


@pytest.mark.long
def test_a_reference_that_contradicts_the_recorded_launch_fails(empty, toolchain):
    empty.add_op(SCALE, CHECKOUT / "examples" / SCALE)
    empty.edit(f"{SCALE}/op.yaml", ", gfx11-generic", "")
    changed_launch = """
    change = {
        ("f16", 1024): {"grid": (5, 1, 1)},
        ("f16", 2048): {"block": (128, 1, 1)},
        ("f32", 1024): {"dynamic_lds": 64},
    }.get((spec.dtype, spec.n), {})
    launch = Launch(**vars(launch) | change)
    yield"""
    empty.edit(f"{SCALE}/reference.py", "\n    yield", changed_launch)
    empty.regenerate()
    checked = empty.krepro("numerics", "--json").json
    (finding,) = checked["findings"]
    assert "grid 5, 1, 1, but its recorded launch gives 4, 1, 1" in finding["message"]
    assert "fails for 2 more" in finding["message"]
    for name, message in (
        ("f16_n2048", "block 128, 1, 1, but"),
        ("f32_n1024", "dynamic_lds 64, but"),
    ):
        assert message in empty.krepro("numerics", "--names", f"scale_{name}").out
    assert checked["passed"] == 1


def test_a_reference_with_another_order_or_without_a_host_value_fails(launchers):
    launchers.edit("flydsl/launchers/reference.py", "range(3)", "(1, 0, 2)")
    launchers.edit("flydsl/launchers/reference.py", ', host={"threads": 96}', "")
    assert "in another order" in launchers.krepro("numerics", "--names", "two").out
    assert "without threads" in launchers.krepro("numerics", "--names", "grid_dim").out


def test_a_case_with_no_known_block_is_a_fault_of_the_reference(twice):
    twice.edit(f"{TWICE}/op.yaml", "[gfx942]", "[gfx942, gfx950]")
    twice.edit(f"{TWICE}/reference.py", ", block=(64, 1, 1)", "")
    twice.edit(f"{TWICE}/twice.hip", "size(64, 64)", "size(1, 128)")
    twice.regenerate()
    outcome = twice.krepro("numerics", "--ops", "twice", "--json")
    assert (outcome.code, outcome.codes) == (1, {"numerics-failed"})
    (finding,) = outcome.json["findings"]
    repair = "give `Launch(block=...)`, or declare `block` under `kernels` in op.yaml"
    assert f"{repair}. The reference fails for 1 more" in finding["message"]

    twice.append(f"{TWICE}/op.yaml", "kernels: [{symbol: twice, block: 64}]\n")
    twice.regenerate()
    assert twice.krepro("numerics", "--ops", "twice", "--json").json["passed"] == 2


@pytest.mark.long
def test_a_gfx1250_op_is_checked_packed_and_published_but_cannot_run_in_clusters(twice):
    twice.edit(f"{TWICE}/op.yaml", "[gfx942]", "[gfx1250]")
    twice.regenerate()
    assert twice.krepro("lint", "--ops", "twice", "--json").json["clean"] == 1
    assert twice.krepro("numerics", "--ops", "twice", "--json").json["passed"] == 1
    assert (twice.krepro("pack").code, twice.krepro("check-shards").code) == (0, 0)
    twice.commit()
    assert twice.krepro("publish", "--ops", "twice", "--json").json["passed_lint"] == 1

    twice.append(f"{TWICE}/op.yaml", "kernels: [{symbol: twice, cluster: 2}]\n")
    twice.regenerate()
    outcome = twice.krepro("numerics", "--ops", "twice", "--json")
    assert (outcome.code, outcome.codes) == (1, {"numerics-cannot-run"})
    assert "in clusters of 2, 1, 1 workgroups" in outcome.json["findings"][0]["message"]


def test_a_version_1_lock_gives_the_block_although_it_has_no_launches(frozen):
    lock = frozen.workspace.lock(Folder(SCALE, "gfx942"))
    assert lock.version == 1 and lock.objects
    for built in lock.objects.values():
        assert not built.launches
        launch = Launch(grid=(1, 1, 1), arguments=[])
        (completed,) = complete_from_record([launch], built.kernels, built.launches)
        assert completed.block == built.kernels[0].block == (256, 1, 1)
