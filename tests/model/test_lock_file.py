"""An edited lock is detected, and a lock of a newer version is refused."""

import json

import pytest

from krepro.common.digests import sha256
from support import SCALE
from support.tiny import cold_objects, objects

OP = "rocke/k"
LOCK, K1 = f"{OP}/gfx942.lock.json", f"{OP}/gfx942/k1.hsaco"


@pytest.mark.long
def test_a_newer_lock_is_refused_and_left_alone(built):
    built.edit(f"{SCALE}/gfx942.lock.json", '"lock_version": 3', '"lock_version": 4')
    outcome = built.sh("snakemake regen", check=False)
    assert outcome.code == 2 and "upgrade krepro" in outcome.err
    assert '"lock_version": 4' in (built / SCALE / "gfx942.lock.json").read_text()


def test_a_digest_that_is_edited_in_the_lock_makes_nothing_current(tiny, tmp_path):
    old = sha256((tiny / OP / "factor.py").read_bytes())
    tiny.write(f"{OP}/factor.py", "VALUE = 2\n")
    tiny.edit(LOCK, old, sha256(b"VALUE = 2\n"))
    assert tiny.krepro("audit", "--no-data", "--json").findings == {("record-altered", LOCK)}
    traced = tiny.krepro("trace", K1, "--json").json["objects"][0]
    assert traced["sources"][f"{OP}/factor.py"] == old
    tiny.regenerate()
    assert objects(tiny) == cold_objects(tiny, tmp_path / "cold")


def test_a_lock_that_loses_an_entry_or_its_version_is_altered(tiny):
    original = json.loads((tiny / LOCK).read_text())
    fewer = original | {"objects": {"k1": original["objects"]["k1"]}}
    older = original | {"lock_version": 1}
    for document in (fewer, older):
        tiny.write(LOCK, json.dumps(document))
        assert "record-altered" in tiny.krepro("audit", "--no-data", "--json").codes
    tiny.write(LOCK, json.dumps(original, indent=8, sort_keys=True))
    assert tiny.krepro("status").code == 0
