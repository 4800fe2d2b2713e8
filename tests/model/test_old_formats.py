"""Locks of earlier versions are read into the same records as today's locks."""

import copy
import json

import pytest

from krepro.common.digests import sha256
from krepro.common.inputs import Gap, files_of
from krepro.common.quirks import NO_QUIRKS, Quirk
from krepro.errors import FormatError
from krepro.model import lock_file, seals
from krepro.model.lock import VERSION, recorded_settings
from krepro.model.measures import measure_object
from krepro.model.old_formats import lock_version, needs_upgrade, upgrade_lock

SOURCE = {"rocke/k/kernel.py": sha256(b"source")}
ALL_INPUTS = SOURCE | {"rocke/k/bias.bin": sha256(b"bias")}
SETTINGS = {"source": "kernel.py", "builder": "build", "environment": {"TOKEN": "secret"}}


def make_entry(n, **kernel_keys):
    return {
        "sha256": sha256(bytes([n])),
        "bytes": 4096,
        "priority": 0,
        "spec": {"n": n},
        "knobs": {"n": n},
        "ir_sha256": None,
        "kernels": [{"symbol": "k", "layout": 0, "vgprs": 2, "wave_size": 64, **kernel_keys}],
    }


def make_version_1(**keys):
    return {
        "lock_version": 1,
        "op": "k",
        "target": "gfx942",
        "producer": "rocke",
        "recipe_version": 1,
        "toolchain": {"lock": "toolchain.lock", "sha256": sha256(b"pip"), "packages": {}},
        "settings": SETTINGS,
        "declarations_sha256": sha256(b"declarations"),
        "inputs": ALL_INPUTS,
        "manifest_sha256": sha256(b"manifest"),
        "pointer": {"md5": "0" * 32 + ".dir", "size": 9000, "nfiles": 3},
        "layouts": [[{"kind": "global_buffer", "size": 8, "offset": 0}]],
        "objects": {f"k{n}": make_entry(n, block=[1024, 1, 1]) for n in (1, 2)},
    } | keys


def make_sealed(version, **keys):
    objects = {f"k{n}": make_entry(n, most_threads=1024) for n in (1, 2)}
    document = make_version_1(lock_version=version, op_path="rocke/k", objects=objects, **keys)
    for name, seal in seals.compute_object_seals(document).items():
        objects[name]["seal"] = seal
    return document | {"seal": seals.compute_lock_seal(document)}


def read(document):
    return lock_file.read(json.dumps(document).encode(), "gfx942.lock.json")


def test_a_version_1_entry_gets_the_inputs_that_it_names_or_else_all():
    stored = make_version_1()
    stored["objects"]["k1"]["inputs"] = list(SOURCE)
    upgraded = upgrade_lock(stored)
    assert upgraded["inputs"] == {}
    assert upgraded["objects"]["k1"]["inputs"] == SOURCE
    assert upgraded["objects"]["k2"]["inputs"] == ALL_INPUTS
    objects = read(stored).objects
    assert files_of(objects["k1"].inputs) == SOURCE
    assert files_of(objects["k2"].inputs) == ALL_INPUTS


def test_version_1_inputs_stay_shared_if_no_entry_names_any():
    assert upgrade_lock(make_version_1())["inputs"] == ALL_INPUTS
    assert files_of(read(make_version_1()).objects["k1"].inputs) == ALL_INPUTS


@pytest.mark.parametrize("inputs", [["rocke/k/other.py"], [7], [[]], SOURCE])
def test_a_version_1_entry_with_invalid_inputs_is_refused(inputs):
    stored = make_version_1()
    stored["objects"]["k1"]["inputs"] = inputs
    with pytest.raises(FormatError, match="input"):
        upgrade_lock(stored)


def test_version_1_objects_are_unobserved_and_have_every_quirk():
    lock = read(make_version_1())
    assert needs_upgrade(lock) and not lock.is_altered
    for built in lock.objects.values():
        assert (built.gap, built.quirks) == (Gap.UNOBSERVED, frozenset(Quirk))


def test_what_version_1_does_not_record_is_unknown():
    old = read(make_version_1(op_path="added/by/hand"))
    assert old.op_path is None
    assert measure_object(old.objects["k1"], "gfx942").agprs is None
    newer = read(make_sealed(2))
    assert newer.op_path == "rocke/k"
    assert measure_object(newer.objects["k1"], "gfx942").agprs == 0


def test_a_version_2_environment_becomes_digests_and_the_seals_still_match():
    stored = make_sealed(2)
    upgraded = upgrade_lock(stored)
    assert upgraded["settings"]["environment"] == {"TOKEN": f"sha256:{sha256(b'secret')}"}
    lock = read(stored)
    assert needs_upgrade(lock) and not lock.is_altered
    assert lock.recipe.settings == recorded_settings(SETTINGS)
    for built in lock.objects.values():
        assert (built.gap, built.quirks) == (None, frozenset(Quirk) - {Quirk.FIRST_LAUNCHER_ONLY})


def test_a_rewritten_old_lock_keeps_its_objects_and_loses_its_secrets():
    old = read(make_sealed(2))
    content = lock_file.write(old)
    assert b"secret" not in content
    new = lock_file.read(content, "gfx942.lock.json")
    assert not needs_upgrade(new) and not new.is_altered
    assert (new.recipe, new.objects) == (old.recipe, old.objects)


@pytest.mark.parametrize("stored", [make_version_1(), make_sealed(2)], ids=["1", "2"])
def test_imported_objects_get_no_quirks_and_no_gap(stored):
    built = read(stored | {"producer": "prebuilt"}).objects["k1"]
    assert (built.gap, built.quirks) == (None, NO_QUIRKS)


@pytest.mark.parametrize("stored", [make_version_1(), make_sealed(2)], ids=["1", "2"])
def test_an_upgrade_does_not_modify_the_stored_document(stored):
    original = copy.deepcopy(stored)
    assert upgrade_lock(stored) != original
    assert stored == original


def test_a_current_lock_is_not_upgraded():
    stored = make_sealed(VERSION, settings=recorded_settings(SETTINGS))
    assert upgrade_lock(stored) == stored
    assert not needs_upgrade(read(stored))


@pytest.mark.parametrize(("written", "edited"), [(2, 0), (2, 1), (2, 3), (3, 1), (3, 2)])
def test_editing_the_version_of_a_sealed_lock_alters_every_object(written, edited):
    stored = make_sealed(written) | {"lock_version": edited}
    assert lock_version(stored) >= 2
    assert upgrade_lock(stored)["op_path"] == "rocke/k"
    lock = read(stored)
    assert lock.is_altered and lock.trusted == {}
