"""Test that what release e3b011f stored still opens and rebuilds, and that its commands still work.

`freeze.sh` made the archive. It is one file, since ROCm's fetcher follows every `.dvc` file.
"""

import json
import re
import shutil

import pytest

from krepro.common.digests import sha256
from support import SHARDS, counts
from support.answers import lost
from support.tiny import objects


def replace_dvc_yaml(project, command):
    """Run a command that this release's dvc.yaml makes fail, and then the repair that it prints."""
    refused = project.sh(command, check=False)
    assert refused.code != 0 and "dvc.yaml: names build/index.json" in refused.text
    project.sh(re.search(r"`(cp .*?)`", refused.text)[1])


def test_commands_give_the_exit_codes_and_json_of_the_release(frozen, toolchain):
    answers = [json.loads(path.read_text()) for path in (frozen / "../answers").iterdir()]
    assert len(answers) == 12
    for old in answers:
        new = frozen.krepro(*old["command"].split(), "--json")
        assert (new.code, [*lost(old["json"], new.json)]) == (old["code"], []), old["command"]
    assert frozen.dirty() == ""


@pytest.mark.long
def test_a_consumer_pulls_and_packs_the_same_shards(frozen, tmp_path):
    clone = frozen.clone(tmp_path / "consumer")
    clone.env["KREPRO_TOOLCHAIN_DIR"] = str(tmp_path / "none")
    assert clone.krepro("audit", "--no-data").code == 0
    shutil.copytree(frozen / ".dvc-remote", clone / ".dvc-remote")
    clone.sh("dvc pull")
    replace_dvc_yaml(clone, "dvc repro")
    clone.sh("dvc repro")
    assert clone.tree(SHARDS) == frozen.tree(SHARDS)
    assert clone.dirty() == " M dvc.lock\n M dvc.yaml\n"


def test_the_shards_of_both_commits_rebuild(frozen, toolchain):
    first = frozen.sh("git rev-parse HEAD~1").out.strip()
    old = frozen.krepro("rebuild", "../shipped/gfx942", "--json").json
    assert (old["ok"], old["commit"], old["objects"]) == (True, first, 9)
    new = frozen.krepro("rebuild", f"{SHARDS}/gfx942", "--json").json
    assert (new["ok"], new["objects"], new["without_source"]) == (True, 11, 1)


@pytest.mark.long
def test_a_regeneration_upgrades_the_locks_and_changes_nothing_that_ships(frozen, toolchain):
    before, shards = objects(frozen), frozen.tree(SHARDS)
    replace_dvc_yaml(frozen, "snakemake")
    frozen.sh("snakemake")
    assert (objects(frozen), frozen.tree(SHARDS)) == (before, shards)
    # The headers gain the arguments' names, and no ledger lists the old headers.
    assert all(path.startswith("build/descriptors/include/") for path in frozen.quarantined)
    versions = {
        json.loads(path.read_text())["lock_version"] for path in frozen.root.glob("*/*/*.lock.json")
    }
    assert versions == {3}
    assert "union" in frozen.sh("git check-attr merge external/vendor/gfx942.sha256").out
    outcome = frozen.krepro("audit", "--key", "../key.pub", "--rebuild", "all", "--json")
    assert (outcome.code, outcome.codes) == (0, {"not-reproducible", "no-source"})


def test_with_no_compilers_a_regeneration_leaves_old_objects_as_they_are(
    frozen, tmp_path, monkeypatch
):
    monkeypatch.setenv("KREPRO_TOOLCHAIN_DIR", str(tmp_path / "none"))
    assert counts(frozen.regenerate()) == (0, 0, 21)


def test_a_copied_or_edited_version_1_lock_is_detected(frozen):
    source, lock = "rocke/store/kernel.py", "rocke/store/gfx942.lock.json"
    frozen.sh("cp -r rocke/store rocke/twin")
    assert frozen.krepro("status", "--ops", "twin", "--json").json["unchanged"] == 0
    old = sha256((frozen / source).read_bytes())
    frozen.edit(source, "1 + spec", "2 + spec")
    frozen.edit(lock, old, sha256((frozen / source).read_bytes()))
    assert ("record-altered", lock) in frozen.krepro("audit", "--no-data", "--json").findings
