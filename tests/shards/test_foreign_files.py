"""krepro deletes and overwrites only what it made and can make again."""

import shutil

import pytest

from krepro.model.shard_layout import LOADER_ROOT
from support import SHARDS
from support.tiny import add_builder

SHARD = f"{SHARDS}/gfx942"


@pytest.mark.parametrize("stage", ["pack", "descriptors"])
def test_a_stage_refuses_a_folder_of_someone_elses(built, stage):
    theirs = f"theirs/{SHARD.removeprefix('build/install/')}/precious"
    built.write(theirs, "keep")
    assert "did not write" in built.krepro(stage, "--out", "theirs").err
    assert (built / theirs).exists()


@pytest.mark.parametrize(
    ("stage", "inside"),
    [("descriptors", "."), ("pack", LOADER_ROOT), ("pack", f"{LOADER_ROOT}/gfx942")],
)
def test_a_second_run_into_a_users_folder_takes_only_its_own_files(tiny, stage, inside):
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
    tiny.write(f"../theirs/{inside}/gfx942/precious", "keep")
    (tiny / "build" / link).symlink_to(tiny / "../theirs")
    before = tiny.tree("../theirs")
    assert "did not write" in tiny.krepro(stage).err
    assert tiny.tree("../theirs") == before


def test_a_stray_under_build_is_displaced(tiny):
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
    ("stage", "inside"), [("descriptors", ""), ("pack", f"{LOADER_ROOT}/gfx942/")]
)
def test_an_edited_file_in_a_users_folder_is_displaced_before_it_is_written_again(
    tiny, stage, inside
):
    path = f"out/{inside}rocKE/k/rocke_k.kmd.json"
    tiny.krepro(stage, "--out", "out")
    before = tiny.tree("out")
    tiny.write(path, "tuned by hand")
    assert f"moved {path}" in tiny.krepro(stage, "--out", "out").err
    assert (tiny.tree("out"), tiny.quarantined) == (before, {path: b"tuned by hand"})
