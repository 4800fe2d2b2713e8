"""krepro deletes and overwrites only what it made and can make again."""

import shutil
import subprocess

import pytest

from krepro.errors import KreproError
from krepro.operations.regenerate.swap import exclusive
from krepro.operations.shards.layout import LOADER_ROOT
from support import SHARDS
from support.tiny import add_builder, add_native

OP = "rocke/k"
FOLDER = f"{OP}/gfx942"


def displaced(project):
    return project.tree("build/displaced")


@pytest.fixture
def vendor(tiny, tmp_path):
    (tmp_path / "vendor").mkdir()
    shutil.copy(tiny / FOLDER / "k1.hsaco", tmp_path / "vendor/a.co")
    (tmp_path / "vendor/LICENSE").write_text("Theirs.")
    return tmp_path / "vendor"


@pytest.mark.parametrize(
    "change",
    [
        f"sed -i s/gfx942/gfx950/ {OP}/op.yaml",
        f"mv {OP}/op.yaml {OP}/op.yaml.off",
        f"git rm -rq {OP}",
        f"sed -i '$d' {OP}/op.yaml",
    ],
)
def test_strays_and_a_patched_object_outlive_their_folder(tiny, change):
    mine = {
        "notes/today.txt": b"mine",
        "gfx942": b"named like a string of the manifest",
        "k5.hsaco": b"patched",
        "before.hsaco": (tiny / FOLDER / "k1.hsaco").read_bytes(),
    }
    for name, content in mine.items():
        tiny.write(f"{FOLDER}/{name}", content)
    tiny.sh(change)
    assert sorted(tiny.regenerate().displaced) == sorted(f"{FOLDER}/{name}" for name in mine)
    assert displaced(tiny) == {f"{FOLDER}/{name}": content for name, content in mine.items()}


def test_a_second_stray_of_one_name_does_not_replace_the_first(tiny):
    for name, content in (("x", "one"), ("x", "two"), ("x", "one"), ("x/y", "three")):
        tiny.write(f"{FOLDER}/{name}", content)
        tiny.regenerate()
    assert displaced(tiny) == {
        f"{FOLDER}/x": b"one",
        f"{FOLDER}/x.2": b"two",
        f"{FOLDER}/x.3/y": b"three",
    }


def test_an_uncommitted_import_outlives_a_branch_that_lacks_it(tiny, vendor):
    tiny.krepro("import", vendor, "--op", "v")
    tiny.sh("rm external/v/op.yaml && rm -r .dvc/cache")
    assert "moved external/v/gfx942/a.co to build/displaced/" in tiny.sh("snakemake regen").err
    assert displaced(tiny)["external/v/gfx942/a.co"] == (vendor / "a.co").read_bytes()
    assert "external/v/gfx942.lock.json" in displaced(tiny)


def test_an_import_keeps_strays_a_notice_and_comments(tiny, vendor):
    text = "# Ask before changing.\nproducer: prebuilt\ntargets:\n  - gfx950\n"
    text += "# why\norigin: old  # see mail\nlicense: MIT\n"
    tiny.write("external/v/op.yaml", text)
    tiny.write("external/v/NOTICE", "Ours, checked.")
    tiny.write("external/v/gfx942/a.co", "an older drop")
    tiny.write("external/v/gfx942.dvc", "someone's pointer")
    outcome = tiny.krepro("import", vendor, "--op", "v", "--origin", "1.10: #2")
    assert "NOTICE: is kept" in outcome.err and "moved external/v/gfx942/a.co" in outcome.err
    assert (tiny / "external/v/op.yaml").read_text() == (
        text.replace("\n  - gfx950", " [gfx942]").replace("old", '"1.10: #2"') + "notice: NOTICE\n"
    )
    tiny.write(
        "external/v/op.yaml",
        "{producer: prebuilt, targets: gfx942,  # one\n origin: x, license: MIT}",
    )
    assert tiny.krepro("import", vendor, "--op", "v", "--notice", vendor / "LICENSE").code == 0
    assert (tiny / "external/v/NOTICE").read_text() == "Theirs."
    kept = displaced(tiny)
    assert b"# one" in kept.pop("external/v/op.yaml") and kept == {
        "external/v/NOTICE": b"Ours, checked.",
        "external/v/gfx942.dvc": b"someone's pointer",
        "external/v/gfx942/a.co": b"an older drop",
    }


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
    assert displaced(tiny) == {path: path.encode() for path in paths}
    assert tiny.krepro("audit").code == 0


def test_a_source_in_a_targets_folder_is_refused_and_stays(tiny):
    tiny.write(f"{FOLDER}/tuned.txt", "2")
    tiny.write(f"{OP}/factor.py", f"VALUE = int(open('{FOLDER}/tuned.txt').read())\n")
    assert "a target's folder holds only what krepro writes" in tiny.compile()["k1"].cause
    tiny.sh(f"mv {OP}/kernel.py {FOLDER}/")
    tiny.edit(f"{OP}/op.yaml", "kernel.py", "gfx942/kernel.py")
    with pytest.raises(KreproError, match="lies in a target's folder"):
        tiny.regenerate()
    assert displaced(tiny) == {}


def test_after_dvcignore_is_mended_the_advised_regeneration_fills_dvcs_cache(tiny):
    tiny.append(".dvcignore", "*.hsaco\n")
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    with pytest.raises(KreproError, match="dvcignore"):
        tiny.regenerate()
    assert "interrupted" in tiny.krepro("status", "--json").codes
    tiny.edit(".dvcignore", "*.hsaco\n", "")
    tiny.regenerate()
    tiny.sh(f"rm -r {FOLDER} && dvc checkout {FOLDER}.dvc")
    assert tiny.krepro("status").code == 0


@pytest.mark.parametrize("mount", ["bindfs . $PWD && cd $PWD", "mount -t tmpfs tmpfs build"])
def test_a_network_like_or_second_file_system_works(tiny, mount, program):
    """Like NFS, bindfs keeps a deleted file under another name while it is open."""
    program("bindfs")
    if subprocess.run("unshare --mount true && test -e /dev/fuse", shell=True).returncode:
        pytest.skip("needs the right to mount, and FUSE")
    tiny.write(f"{OP}/factor.py", "import os\nVALUE = len(os.listdir('rocke/k'))\n")
    tiny.write(f"{FOLDER}/mine", "keep")
    work = f"snakemake && krepro audit && cat build/displaced/{FOLDER}/mine && ls build/runs"
    unmount = (
        "code=$?; here=$PWD; cd /; umount --lazy $here; exit $code" if "bindfs" in mount else ""
    )
    outcome = tiny.sh(f"unshare --mount sh -c '{mount} && {work}; {unmount}'")
    assert outcome.out.endswith("keepsweep.lock\n")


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
    assert (tiny.tree("out"), displaced(tiny)) == (before, {path: b"tuned by hand"})


def test_an_origin_that_someone_wrote_is_kept_when_an_import_finds_another(tiny, vendor):
    tiny.krepro("import", vendor, "--op", "v", "--origin", "drop 7")
    tiny.sh(f"cd {vendor} && git init -q && git add -A && git commit -qm drop")
    tiny.krepro("import", vendor, "--op", "v")
    assert b"drop 7" in displaced(tiny)["external/v/op.yaml"]


def test_a_swap_that_was_cut_short_advises_only_its_completion_and_yields_to_a_checkout(tiny):
    tiny.append(".dvcignore", "*.hsaco\n")
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    with pytest.raises(KreproError, match="dvcignore"):
        tiny.regenerate()
    tiny.sh("git checkout -q .")
    findings = tiny.krepro("status", "--json").json["findings"]
    assert len(findings) > 1 and {each["repair"] for each in findings} == {"snakemake regen"}
    with exclusive(tiny.root):
        assert tiny.dirty() == ""


def test_a_header_in_a_targets_folder_is_explained(empty, toolchain):
    add_native(empty, "external/k", "k.hip", '#include "gfx942/t.h"')
    empty.write("external/k/gfx942/t.h", "#define VALUE 1")
    assert "does not see into a target's folder" in empty.compile()["k"].cause
