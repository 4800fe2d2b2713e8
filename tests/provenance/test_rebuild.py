import json
import shutil

import pytest

from krepro.model.filters import EVERYTHING
from krepro.model.lock import Lock
from krepro.provenance.commit_choice import copy_best_commit
from krepro.provenance.revisions import History
from krepro.provenance.search import Search
from support import SCALE, SHARDS, Project
from support.tiny import add_native

OP = "rocke/k"
K1 = f"{OP}/gfx942/k1.hsaco"


def test_a_folder_is_rebuilt_from_its_commit_whatever_the_working_tree_holds(built, tmp_path):
    built.edit(f"{SCALE}/factors.py", "3.0", "4.0")
    assert built.krepro("rebuild", f"{SCALE}/gfx942", "--output", tmp_path / "folder").code == 0
    assert built.tree(tmp_path / "folder") == built.tree(f"{SCALE}/gfx942")


def test_a_shard_with_a_changed_descriptor_does_not_rebuild(built):
    path = next((built / SHARDS / "gfx942").rglob("*.udd.json"))
    path.write_text(json.dumps(json.loads(path.read_text())))
    (mismatch,) = built.krepro("rebuild", f"{SHARDS}/gfx942", "--json").json["mismatches"]
    assert mismatch["label"].endswith(".udd.json") and len(mismatch["kept"]) == 2


def test_rebuilding_a_folder_compares_its_files(tiny):
    tiny.flip(K1)
    tiny.write(f"{OP}/gfx942/extra", "")
    outcome = tiny.krepro("rebuild", f"{OP}/gfx942", "--json")
    assert outcome.code == 1
    assert [entry["label"] for entry in outcome.json["mismatches"]] == [f"{OP}/gfx942/extra", K1]
    assert tiny.krepro("rebuild", f"{OP}/gfx942", "--rev", "HEAD").code == 1
    shutil.rmtree(tiny / OP / "gfx942")
    assert "only its lock's digests were compared" in tiny.krepro("rebuild", f"{OP}/gfx942").err


def test_a_failed_compile_is_reported_as_unchecked_and_not_as_a_difference(tiny):
    tiny.append(f"{OP}/factor.py", f"assert len(__file__) == {len(str(tiny / OP / 'factor.py'))}\n")
    tiny.regenerate()
    tiny.commit()
    outcome = tiny.krepro("rebuild", "k1")
    assert outcome.code == 2 and "COULD NOT CHECK" in outcome.out and "DIFFERS" not in outcome.out
    audited = tiny.krepro("audit", "--rebuild", "1", "--json")
    assert (audited.code, audited.codes) == (1, {"rebuild-not-checked"})


def test_an_input_in_a_submodule_above_the_workspace_is_rebuilt_from_it(tmp_path, toolchain):
    project = Project.create(tmp_path / "repository/kernels")
    project.sh("mv .git .. && git init -q ../common && echo '.set VALUE, 1' > ../common/value.inc")
    project.sh("cd ../common && git add -A && git commit -qm one")
    project.sh("cd .. && git submodule add -q ./unused common")
    add_native(project, "external/k", "k.s", '.include "value.inc"', "options: [-I../common]")
    project.regenerate()
    project.commit()
    project.write("../common/value.inc", ".set VALUE, 2\n")
    outcome = project.krepro("rebuild", "k")
    assert (outcome.code, outcome.err) == (0, "")


def test_an_input_behind_a_link_out_of_the_repository_is_rebuilt_from_a_copy(tiny, tmp_path):
    tiny.sh("mkdir ../vendor && echo 'VALUE = 4' > ../vendor/gain.py && ln -s $PWD/../vendor third")
    tiny.sh("printf '#!/bin/sh\\nexit 3\\n' > third/tool && chmod +x third/tool")
    tiny.append(f"{OP}/op.yaml", "import_path: [../../third]\n")
    tiny.write(
        f"{OP}/factor.py", "import os\nfrom gain import VALUE\nVALUE += len(os.listdir('third'))\n"
    )
    tiny.append(
        f"{OP}/factor.py",
        "VALUE += os.system('third/tool') + os.path.islink('third')\n",
    )
    tiny.append(f"{OP}/factor.py", "VALUE += len(os.path.basename(os.readlink('third')))\n")
    tiny.regenerate()
    tiny.commit()
    before = tiny.tree("../vendor")
    outcome = tiny.krepro("rebuild", "k1")
    assert outcome.code == 0, outcome.text
    assert tiny.tree("../vendor") == before


def test_choosing_a_commit_does_not_copy_a_lock_for_each_of_its_objects(tiny, monkeypatch):
    history = History(tiny.workspace)
    hits = Search(history, None, EVERYTHING).present
    monkeypatch.setattr(Lock, "trusted", property(lambda _: pytest.fail("copies all objects")))
    with copy_best_commit(history, hits, whole_folders=True) as (_, choice):
        assert len(choice.hits) == 2
