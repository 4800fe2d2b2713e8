import json
import shutil

from support import SCALE, SHARDS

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
    assert [each["label"] for each in outcome.json["mismatches"]] == [f"{OP}/gfx942/extra", K1]
    assert tiny.krepro("rebuild", f"{OP}/gfx942", "--rev", "HEAD").code == 1
    shutil.rmtree(tiny / OP / "gfx942")
    assert "only its lock's digests were compared" in tiny.krepro("rebuild", f"{OP}/gfx942").err
