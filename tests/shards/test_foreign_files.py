"""Test that a stage deletes and overwrites only the files that it is known to have written."""

import shutil
from unittest import mock

import pytest

from krepro.model.shard_layout import LOADER_ROOT
from support import SHARDS
from support.tiny import add_builder

SHARD = f"{SHARDS}/gfx942"


@pytest.mark.parametrize("stage", ["pack", "descriptors"])
def test_a_stage_refuses_a_folder_that_holds_foreign_files(built, stage):
    foreign = f"other/{SHARD.removeprefix('build/install/')}/precious"
    built.write(foreign, "keep")
    assert "did not write" in built.krepro(stage, "--out", "other").err
    assert (built / foreign).exists()


@pytest.mark.parametrize(
    ("stage", "inside"),
    [("descriptors", "."), ("pack", LOADER_ROOT), ("pack", f"{LOADER_ROOT}/gfx942")],
)
def test_a_second_run_into_a_users_folder_removes_only_its_own_files(tiny, stage, inside):
    add_builder(tiny, "rocke/gone")
    tiny.regenerate()
    tiny.krepro(stage, "--out", "out")
    mine = {
        ".git/HEAD": b"ref",
        "README": b"mine",
        "rocKE/k/NOTICE": b"mine too",
        "rocKE/mine/rocke_mine.kmd.json": b"{}",
    }
    for name, content in mine.items():
        tiny.write(f"out/{inside}/{name}", content)
    shutil.rmtree(tiny / "rocke/gone")
    assert tiny.krepro(stage, "--out", "out").code == tiny.krepro(stage, "--out", "new").code == 0
    prefix = "" if inside == "." else f"{inside}/"
    assert tiny.tree("out") == tiny.tree("new") | {
        prefix + name: text for name, text in mine.items()
    }

    check = ["descriptors", "--check"] if stage == "descriptors" else ["check-shards"]
    for finding in tiny.krepro(*check, "--out", "out", "--json").json["findings"]:
        tiny.sh(finding["repair"])
    assert tiny.krepro(*check, "--out", "out").code == 0


@pytest.mark.parametrize(
    ("stage", "link", "inside"),
    [("pack", "install", LOADER_ROOT), ("descriptors", "descriptors", ".")],
)
def test_a_stage_does_not_write_through_a_link_into_someone_elses_folder(tiny, stage, link, inside):
    tiny.write(f"../other/{inside}/gfx942/precious", "keep")
    (tiny / "build" / link).symlink_to(tiny / "../other")
    before = tiny.tree("../other")
    assert "did not write" in tiny.krepro(stage).err
    assert tiny.tree("../other") == before


def test_a_foreign_file_under_build_is_quarantined(tiny):
    paths = [
        "build/descriptors/mine",
        f"{SHARDS}/mine",
        f"{SHARDS}/gfx942/mine",
        f"{SHARDS}/gfx900/mine",
        f"{SHARDS}/gfx942.bak/rocKE/k/rocke_k.kmd.json",
    ]
    tiny.krepro("pack")
    for path in paths:
        tiny.write(path, path)
    said = tiny.krepro("descriptors").err + tiny.krepro("pack").err
    assert all(f"moved {path}" in said for path in paths)
    assert tiny.quarantined == {path: path.encode() for path in paths}
    assert tiny.krepro("audit").code == 0


@pytest.mark.parametrize(
    ("stage", "out", "inside"),
    [
        ("descriptors", "out", ""),
        ("descriptors", "build/descriptors", ""),
        ("pack", "out", f"{LOADER_ROOT}/gfx942/"),
        ("pack", "build/install", f"{LOADER_ROOT}/gfx942/"),
    ],
)
def test_an_edited_file_is_quarantined_before_it_is_written_again(tiny, stage, out, inside):
    path = f"{out}/{inside}rocKE/k/rocke_k.kmd.json"
    tiny.krepro(stage, "--out", out)
    before = tiny.tree(out)
    tiny.write(path, "tuned by hand")
    assert f"moved {path}" in tiny.krepro(stage, "--out", out).err
    assert (tiny.tree(out), tiny.quarantined) == (before, {path: b"tuned by hand"})


DEFAULT_OUTPUTS = [("descriptors", "build/descriptors"), ("pack", "build/install")]


@pytest.mark.parametrize(("stage", "out"), DEFAULT_OUTPUTS)
def test_with_no_ledger_every_file_that_goes_is_quarantined(frozen, stage, out):
    before = frozen.tree(out)
    assert frozen.krepro(stage, "--ops", "scale").code == 0
    gone = before.items() - frozen.tree(out).items()
    assert gone and frozen.quarantined == {f"{out}/{name}": content for name, content in gone}


@pytest.mark.parametrize(("stage", "out"), DEFAULT_OUTPUTS)
def test_files_with_the_right_bytes_enter_the_ledger_and_the_stamp_stays(frozen, stage, out):
    before = frozen.tree(out)
    assert not frozen.krepro(stage, "--json").json["written"] and frozen.tree(out) == before
    assert frozen.krepro(stage, "--ops", "scale", "--json").json["written"]
    assert frozen.quarantined == {}


@pytest.mark.parametrize(("stage", "default"), DEFAULT_OUTPUTS)
def test_in_a_users_folder_with_no_ledger_nothing_is_lost_and_the_repairs_work(
    frozen, stage, default
):
    shutil.copytree(frozen / default, frozen / "out")
    before = frozen.tree("out")
    shutil.rmtree(frozen / "rocke/add")
    assert frozen.krepro(stage, "--out", "out").code == 0
    kept = {*frozen.tree("out").values(), *frozen.quarantined.values()}
    assert all(content in kept for name, content in before.items() if "/." not in f"/{name}")

    check = ["descriptors", "--check"] if stage == "descriptors" else ["check-shards"]
    findings = frozen.krepro(*check, "--out", "out", "--json").json["findings"]
    repairs = {each["repair"] for each in findings if each["severity"] == "error"}
    frozen.sh(" && ".join(sorted(repairs)))
    assert frozen.krepro(*check, "--out", "out").code == 0


def test_the_stamp_of_another_packer_is_quarantined(frozen):
    stamp = f"{SHARDS}/.hkp-packed.stamp"
    frozen.write(stamp, "upstream's")
    assert frozen.krepro("pack", "--json").json["written"] == []
    assert frozen.quarantined == {stamp: b"upstream's"}


@pytest.mark.parametrize("out", ["out", "build/install"])
def test_the_files_of_an_interrupted_run_are_known_to_the_next(frozen, out):
    shutil.rmtree(frozen / "build")
    with mock.patch("krepro.stages.pack.finish_output", side_effect=KeyboardInterrupt):
        assert frozen.krepro("pack", "--out", out).code != 0
    assert "shard-missing" in frozen.krepro("check-shards", "--out", out, "--json").codes
    frozen.krepro("pack", "--ops", "scale", "--out", out)
    frozen.krepro("pack", "--ops", "scale", "--out", "new")
    assert (frozen.tree(out).keys(), frozen.quarantined) == (frozen.tree("new").keys(), {})
