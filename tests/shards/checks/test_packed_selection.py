import pytest

from support import SHARDS

FILTERS = [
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
def fully_packed(frozen):
    """A workspace in which every op has been described and packed."""
    frozen.krepro("descriptors")
    frozen.krepro("pack")
    frozen.sh("rm -rf build/attestations")
    return frozen


@pytest.mark.parametrize("command", ["audit", "check-shards"])
@pytest.mark.parametrize("flags", FILTERS)
def test_what_is_not_selected_is_not_a_fault_and_no_repair_removes_it(fully_packed, command, flags):
    before = fully_packed.tree("build/install")
    outcome = fully_packed.krepro(command, *flags.split(), "--json")
    assert errors(outcome) == [] and outcome.json["left_out"]

    fully_packed.flip(ARCHIVE, 200)
    fully_packed.write(f"{SHARDS}/gfx942/foreign", "")
    found = errors(fully_packed.krepro(command, *flags.split(), "--json"))
    assert {"entry-damaged", "shard-extra"} <= {each["code"] for each in found}
    assert {each["repair"] for each in found} == {"krepro pack"}
    fully_packed.krepro("pack")
    assert fully_packed.tree("build/install") == before


def test_a_repair_keeps_a_partial_tree_as_it_is(fully_packed):
    fully_packed.krepro("pack", "--arch", "gfx942,gfx950", "--without", "store")
    before = fully_packed.tree(SHARDS)
    fully_packed.flip(ARCHIVE, 200)
    (repair,) = {
        each["repair"]
        for each in errors(
            fully_packed.krepro("check-shards", "--arch", "gfx942", "--ops", "add", "--json")
        )
    }
    fully_packed.sh(repair)
    assert fully_packed.tree(SHARDS) == before


def test_an_unselected_op_may_be_stale_but_its_files_need_a_valid_lock(fully_packed):
    fully_packed.append("rocke/add/kernel.py", "# edited\n")
    assert fully_packed.krepro("audit", "--producer", "flydsl").code == 0
    fully_packed.write("rocke/add/gfx942.lock.json", "{")
    outcome = fully_packed.krepro("audit", "--producer", "flydsl")
    assert outcome.code == 1 and "it may belong to rocke/add/gfx942" in outcome.out
    assert "krepro pack" not in outcome.out
    assert fully_packed.krepro("attest", "--producer", "flydsl").code == 1


@pytest.mark.parametrize("foreign", ["gfx942/FlyDSL/scale/foreign.txt", "gfx950/x.kdp.json"])
def test_an_op_that_was_never_packed_excuses_no_foreign_file(fully_packed, foreign):
    flags = ("--ops", "scale")
    fully_packed.krepro("pack", *flags)
    (fully_packed / "rocke/add/gfx942.lock.json").unlink()
    assert fully_packed.krepro("check-shards", *flags).code == 0
    fully_packed.write(f"{SHARDS}/{foreign}", "x")
    assert "shard-extra" in fully_packed.krepro("check-shards", *flags, "--json").codes
    assert (
        fully_packed.krepro("audit", *flags).code == fully_packed.krepro("attest", *flags).code == 1
    )


@pytest.mark.parametrize("lost", ["gfx942/rocKE", "gfx942"])
def test_a_repair_brings_back_an_unselected_op_that_was_lost(fully_packed, lost):
    fully_packed.sh(f"rm -r {SHARDS}/{lost}")
    found = errors(fully_packed.krepro("check-shards", "--producer", "flydsl", "--json"))
    assert {each["repair"] for each in found} == {"krepro pack"}


@pytest.mark.parametrize("flags", FILTERS)
def test_a_part_can_be_attested_and_its_descriptors_checked(fully_packed, flags):
    assert fully_packed.krepro("attest", *flags.split()).code == 0
    assert fully_packed.krepro("descriptors", "--check", *flags.split()).code == 0
    fully_packed.write("build/descriptors/FlyDSL/scale/foreign.kmd.json", "{}")
    for command in (["descriptors", "--check"], ["audit"]):
        (finding,) = errors(fully_packed.krepro(*command, *flags.split(), "--json"))
        assert (finding["code"], finding["repair"]) == ("descriptor-extra", "krepro descriptors")


def test_descriptors_for_an_architecture_that_no_longer_ships_are_out_of_date(fully_packed):
    fully_packed.edit("params.yaml", "architectures: []", "architectures: [gfx942]")
    for command in ("descriptors --check", "audit", "audit --producer rocke"):
        assert "descriptor-extra" in fully_packed.krepro(*command.split(), "--json").codes


def test_the_descriptors_of_an_unselected_op_are_read_and_need_a_valid_lock(fully_packed):
    check = ("descriptors", "--check", "--producer", "flydsl", "--json")
    unselected = min((fully_packed / "build/descriptors/rocKE/add").rglob("*.hsaco"))
    unselected.write_bytes(b"junk")
    (finding,) = errors(fully_packed.krepro(*check))
    assert (finding["code"], finding["repair"]) == ("descriptor-changed", "krepro descriptors")
    for lock in fully_packed.root.glob("rocke/*/*.lock.json"):
        lock.write_text("{")
    found = errors(fully_packed.krepro(*check))
    assert found and all(each["repair"].startswith("snakemake regen") for each in found)


def test_a_shard_that_is_only_out_of_date_is_distinguished_from_a_damaged_shard(fully_packed):
    fully_packed.krepro("pack", "--ops", "scale")
    assert "only out of date" in fully_packed.krepro("check-shards", "--arch", "gfx942").out
    fully_packed.flip(ARCHIVE, 200)
    assert "only out of date" not in fully_packed.krepro("check-shards", "--arch", "gfx942").out


def test_an_install_still_refuses_what_was_not_selected(fully_packed, tmp_path):
    outcome = fully_packed.krepro(
        "install-shards", tmp_path / "plugins", "--producer", "flydsl", "--json"
    )
    assert "shard-extra" in outcome.codes and not (tmp_path / "plugins").exists()


@pytest.mark.parametrize("flags", FILTERS)
def test_with_no_ledger_unselected_ops_are_recognised_by_their_bytes(frozen, flags):
    for command in (["check-shards"], ["descriptors", "--check"]):
        assert errors(frozen.krepro(*command, *flags.split(), "--json")) == []


@pytest.mark.parametrize(
    ("stage", "check", "folder", "code"),
    [
        ("pack", ["check-shards"], f"{SHARDS}/gfx942", "loader-drops-file"),
        ("descriptors", ["descriptors", "--check"], "build/descriptors", "descriptor-extra"),
    ],
)
def test_a_file_name_alone_does_not_make_an_op_count_as_written(frozen, stage, check, folder, code):
    frozen.krepro(stage, "--ops", "scale")
    frozen.write(f"{folder}/rocKE/add/rocke_add.kmd.json", "{}")
    outcome = frozen.krepro(*check, "--ops", "scale", "--json")
    assert {each["repair"] for each in errors(outcome)} == {f"krepro {stage} --ops scale"}
    assert {each["code"] for each in errors(outcome)} == {code}
