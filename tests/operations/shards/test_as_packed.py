import pytest

from support import SHARDS

NARROWINGS = [
    "--producer flydsl",
    "--producer rocke",
    "--ops store",
    "--without rocke/add/gfx942",
    "--targets gfx942",
]
ARCHIVE = f"{SHARDS}/gfx942/kpack/hip_kernel_provider_gfx942.kpack"


def errors(outcome):
    return [each for each in outcome.json["findings"] if each["severity"] == "error"]


@pytest.fixture
def whole(frozen):
    frozen.krepro("descriptors")
    frozen.krepro("pack")
    frozen.sh("rm -rf build/attestations")
    return frozen


@pytest.mark.parametrize("command", ["audit", "check-shards"])
@pytest.mark.parametrize("flags", NARROWINGS)
def test_what_is_not_selected_is_no_fault_and_no_repair_removes_it(whole, command, flags):
    before = whole.tree("build/install")
    outcome = whole.krepro(command, *flags.split(), "--json")
    assert errors(outcome) == [] and outcome.json["left_out"]

    whole.flip(ARCHIVE, 200)
    whole.write(f"{SHARDS}/gfx942/stray", "")
    found = errors(whole.krepro(command, *flags.split(), "--json"))
    assert {"entry-damaged", "shard-extra"} <= {each["code"] for each in found}
    assert {each["repair"] for each in found} == {"krepro pack"}
    whole.krepro("pack")
    assert whole.tree("build/install") == before


def test_a_repair_keeps_a_partial_tree_as_it_is(whole):
    whole.krepro("pack", "--arch", "gfx942,gfx950", "--without", "store")
    before = whole.tree(SHARDS)
    whole.flip(ARCHIVE, 200)
    (repair,) = {
        each["repair"]
        for each in errors(
            whole.krepro("check-shards", "--arch", "gfx942", "--ops", "add", "--json")
        )
    }
    whole.sh(repair)
    assert whole.tree(SHARDS) == before


def test_an_unselected_op_that_is_stale_or_has_a_broken_lock_hides_no_damage(whole):
    whole.append("rocke/add/kernel.py", "# edited\n")
    assert whole.krepro("audit", "--producer", "flydsl").code == 0
    whole.write("rocke/add/gfx942.lock.json", "{")
    outcome = whole.krepro("audit", "--producer", "flydsl")
    assert outcome.code == 0 and "it may be of rocke/add/gfx942" in outcome.out
    assert whole.krepro("attest", "--producer", "flydsl").code == 1
    whole.flip(ARCHIVE, 200)
    assert whole.krepro("audit", "--producer", "flydsl").code == 1


def test_an_install_still_refuses_what_was_not_selected(whole, tmp_path):
    outcome = whole.krepro("install-shards", tmp_path / "plugins", "--producer", "flydsl", "--json")
    assert "shard-extra" in outcome.codes and not (tmp_path / "plugins").exists()
