from support import REQUIREMENTS, counts
from support.tiny import cold_objects, objects

OP = "rocke/k"


def test_changed_requirements_are_named(built):
    built.append(REQUIREMENTS, "# moved\n")
    assert built.krepro("status", "--json").findings == {("stale-pin", REQUIREMENTS)}


def test_a_copied_op_ships_its_own_kernel(tiny, tmp_path):
    tiny.sh(f"cp -r {OP} rocke/shift")
    tiny.write("rocke/shift/factor.py", "VALUE = 2\n")
    assert tiny.krepro("status", "--ops", "shift", "--json").json["unchanged"] == 0
    assert counts(tiny.regenerate()) == (2, 0, 2)
    assert objects(tiny) == cold_objects(tiny, tmp_path / "cold")
