import pytest


def test_an_unknown_op_or_target_lists_the_known_ones(unbuilt):
    assert "Known: scale" in unbuilt.krepro("status", "--ops", "scael").err
    assert "Known: gfx12-generic, gfx942" in unbuilt.krepro("status", "--targets", "gfx1030").err


@pytest.mark.parametrize(
    ("flags", "targets"),
    [
        ("--targets gfx1200", ["gfx12-generic"]),
        ("--arch GFX1201", ["gfx12-generic"]),
        ("--arch gfx942:xnack-,gfx1030", ["gfx942"]),
        ("--producer flydsl --without flydsl/scale/gfx942/", ["gfx12-generic"]),
    ],
)
def test_the_filters_select_the_expected_targets(unbuilt, flags, targets):
    stale = unbuilt.krepro("status", *flags.split(), "--json").json["stale"]
    assert [folder["path"].rpartition("/")[2] for folder in stale] == targets


@pytest.mark.parametrize("flags", ["--producer rocke", "--without scale", "--arch gfx1030"])
def test_an_empty_selection_is_an_error(unbuilt, flags):
    outcome = unbuilt.krepro("status", *flags.split())
    assert outcome.code == 2 and "leaves no folder" in outcome.err
