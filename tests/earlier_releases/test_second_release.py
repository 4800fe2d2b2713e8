"""Test the workspace of release 936f22a. `freeze.sh` says which of that release's faults it holds."""

import json
from dataclasses import replace

import pytest

from krepro.model.folder import Folder
from krepro.regen import pins
from support import SHARDS, counts
from support.answers import lost
from support.tiny import objects


def test_commands_give_the_exit_codes_and_json_of_the_release(second_release, toolchain):
    answers = [json.loads(path.read_text()) for path in (second_release / "../answers").iterdir()]
    assert len(answers) == 12
    for old in answers:
        new = second_release.krepro(*old["command"].split(), "--json")
        losses = [
            each for each in lost(old["json"], new.json) if "settings.environment" not in str(each)
        ]
        assert (new.code, losses) == (old["code"], []), old["command"]
    assert second_release.dirty() == ""


def test_objects_with_dropped_settings_and_ignored_errors_rebuild_as_they_were(
    second_release, toolchain
):
    first = second_release.sh("git rev-parse HEAD~1").out.strip()
    rebuilt = second_release.krepro("rebuild", "../shipped/gfx942", "--json").json
    assert (rebuilt["ok"], rebuilt.get("commit")) == (True, first), rebuilt


def test_an_object_from_a_poisoned_cache_is_compiled_once_more(second_release, toolchain):
    project = second_release
    project.sh("git checkout -q wrong && dvc checkout -q")
    status = project.krepro("status", "--ops", "add", "--json")
    assert status.code == 0 and "old-compile" in status.codes
    wrong = objects(project)["rocke/add/gfx942/add_t64"]
    project.regenerate(ops=["add"])
    assert objects(project)["rocke/add/gfx942/add_t64"] != wrong
    assert "old-compile" not in project.krepro("status", "--ops", "add", "--json").codes
    assert counts(project.regenerate(ops=["add"]))[:2] == (0, 0)


@pytest.mark.long
def test_it_rebuilds_with_triton_and_upgrades_with_no_object_changed(second_release, toolchain):
    project = second_release
    assert project.krepro("toolchain", "install").code == 0
    assert project.krepro("rebuild", "../shipped/gfx950").code == 0
    before, shards = objects(project), project.tree(SHARDS)
    project.sh("snakemake")
    assert (objects(project), project.tree(SHARDS)) == (before, shards)
    assert "plain-vanilla" not in (project / "rocke/store/gfx942.lock.json").read_text()
    audited = project.krepro("audit", "--key", "../key.pub", "--rebuild", "all", "--json")
    assert (audited.code, audited.codes) == (0, {"not-reproducible", "no-source"})


def test_a_pin_outlasts_the_new_rule_for_a_librarys_digest(second_release, toolchain):
    project, op = second_release, "external/gain"
    project.sh(f"git checkout -q HEAD~1 {op} && dvc pull -q {op}/gfx942.dvc")
    (built,) = project.workspace.lock(Folder(op, "gfx942")).objects.values()
    digest = project.krepro("toolchain", "digest", "third_party/include").out.strip()
    project.write(
        f"{op}/op.yaml",
        "producer: hip\nsource: gain.hip\ntargets: [gfx942]\n"
        f"toolchain: {{hip_headers: {{path: third_party/include, sha256: '{digest}'}}}}\n"
        f"pinned: [{{name: gain, target: gfx942, sha256: '{built.sha256}', reason: it alternates}}]\n",
    )
    work = project.prepare(ops=["gain"])
    (task,) = work.plan.tasks
    other = replace(project.compile(ops=["gain"])["gain"].built, ir_sha256="another")
    workspace = work.workspace
    assert pins.pin_still_holds(workspace, workspace.ops[op], task.folder, task.setup.recipe, other)
