"""An edited lock is detected, and a lock of a newer version is refused."""

import json
from dataclasses import replace

import pytest

from krepro.common.digests import sha256
from krepro.common.inputs import Input, Kind
from krepro.errors import FormatError
from krepro.model import launch_json, lock_file, manifest
from krepro.model.workspace import Workspace
from support import CHECKOUT, SCALE
from support.counting import count_calls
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


def lock_of_copies(count):
    """Return the text of a lock with copies of one real entry, half of which have one more input."""
    path = "flydsl/rmsnorm/gfx942.lock.json"
    lock = lock_file.read((CHECKOUT / path).read_bytes(), path)
    built = next(iter(lock.objects.values()))
    inputs = [built.inputs, built.inputs | {Input("absent.py", Kind.ABSENT)}]
    objects = {
        f"k{n}": replace(built, name=f"k{n}", file=f"k{n}.hsaco", inputs=inputs[n % 2])
        for n in range(count)
    }
    return lock_file.write(replace(lock, objects=objects))


def test_what_entries_have_in_common_is_parsed_held_and_written_once(monkeypatch):
    text = lock_of_copies(50)
    parsed = count_calls(monkeypatch, lock_file, "_read_kernel")
    lock = lock_file.read(text, "lock")
    assert len(parsed) == 1 and not lock.is_altered
    assert len({id(built.inputs) for built in lock.objects.values()}) == 2
    assert lock_file.write(lock) == text

    written = count_calls(monkeypatch, launch_json, "write")
    op = Workspace(CHECKOUT).ops[lock.op_path]
    document = json.loads(manifest.write(op, lock.target, lock.recipe, lock.objects))
    assert len(written) == 2 and all(entry["launches"] for entry in document["instances"])


@pytest.mark.parametrize(
    ("good", "bad"), [('"layout": 0', '"layout": false'), ('"launches": [0]', '"launches": [0.0]')]
)
def test_an_entry_is_not_taken_for_an_earlier_one_that_only_compares_equal(good, bad):
    before, _, after = lock_of_copies(3).decode().rpartition(good)
    with pytest.raises(FormatError):
        lock_file.read((before + bad + after).encode(), "lock")
