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


def test_an_unselected_op_may_be_stale_but_its_files_need_a_sound_lock(whole):
    whole.append("rocke/add/kernel.py", "# edited\n")
    assert whole.krepro("audit", "--producer", "flydsl").code == 0
    whole.write("rocke/add/gfx942.lock.json", "{")
    outcome = whole.krepro("audit", "--producer", "flydsl")
    assert outcome.code == 1 and "it may be of rocke/add/gfx942" in outcome.out
    assert "krepro pack" not in outcome.out
    assert whole.krepro("attest", "--producer", "flydsl").code == 1


@pytest.mark.parametrize("stray", ["gfx942/FlyDSL/scale/stray.txt", "gfx950/x.kdp.json"])
def test_an_op_that_was_never_packed_excuses_no_stray(whole, stray):
    flags = ("--ops", "scale")
    whole.krepro("pack", *flags)
    (whole / "rocke/add/gfx942.lock.json").unlink()
    assert whole.krepro("check-shards", *flags).code == 0
    whole.write(f"{SHARDS}/{stray}", "x")
    assert "shard-extra" in whole.krepro("check-shards", *flags, "--json").codes
    assert whole.krepro("audit", *flags).code == whole.krepro("attest", *flags).code == 1


@pytest.mark.parametrize("lost", ["gfx942/rocKE", "gfx942"])
def test_a_repair_brings_back_an_unselected_op_that_was_lost(whole, lost):
    whole.sh(f"rm -r {SHARDS}/{lost}")
    found = errors(whole.krepro("check-shards", "--producer", "flydsl", "--json"))
    assert {each["repair"] for each in found} == {"krepro pack"}


@pytest.mark.parametrize("flags", NARROWINGS)
def test_a_part_can_be_attested_and_its_descriptors_checked(whole, flags):
    assert whole.krepro("attest", *flags.split()).code == 0
    assert whole.krepro("descriptors", "--check", *flags.split()).code == 0
    whole.write("build/descriptors/FlyDSL/scale/stray.kmd.json", "{}")
    for command in (["descriptors", "--check"], ["audit"]):
        (finding,) = errors(whole.krepro(*command, *flags.split(), "--json"))
        assert (finding["code"], finding["repair"]) == ("descriptor-extra", "krepro descriptors")


def test_descriptors_for_an_architecture_that_no_longer_ships_are_out_of_date(whole):
    whole.edit("params.yaml", "architectures: []", "architectures: [gfx942]")
    for command in ("descriptors --check", "audit", "audit --producer rocke"):
        assert "descriptor-extra" in whole.krepro(*command.split(), "--json").codes


def test_the_descriptors_of_an_unselected_op_are_read_and_need_a_sound_lock(whole):
    check = ("descriptors", "--check", "--producer", "flydsl", "--json")
    theirs = min((whole / "build/descriptors/rocKE/add").rglob("*.hsaco"))
    theirs.write_bytes(b"junk")
    (finding,) = errors(whole.krepro(*check))
    assert (finding["code"], finding["repair"]) == ("descriptor-changed", "krepro descriptors")
    for lock in whole.root.glob("rocke/*/*.lock.json"):
        lock.write_text("{")
    found = errors(whole.krepro(*check))
    assert found and all(each["repair"].startswith("snakemake regen") for each in found)


def test_a_shard_that_is_only_out_of_date_is_told_from_a_damaged_one(whole):
    whole.krepro("pack", "--ops", "scale")
    assert "only out of date" in whole.krepro("check-shards", "--arch", "gfx942").out
    whole.flip(ARCHIVE, 200)
    assert "only out of date" not in whole.krepro("check-shards", "--arch", "gfx942").out


def test_an_install_still_refuses_what_was_not_selected(whole, tmp_path):
    outcome = whole.krepro("install-shards", tmp_path / "plugins", "--producer", "flydsl", "--json")
    assert "shard-extra" in outcome.codes and not (tmp_path / "plugins").exists()
