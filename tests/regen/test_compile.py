import shutil

import pytest

from krepro.errors import KreproError
from krepro.regen import compile as compile_step
from support import SCALE, counts
from support.counting import count_calls
from support.tiny import add_native, objects

OP = "rocke/k"
FOLDER = f"{OP}/gfx942"


def test_a_misspelt_spec_field_is_refused_before_any_compile(unbuilt, toolchain):
    unbuilt.append(f"{SCALE}/op.yaml", "  - {dtype: f32, n: 8, dtpye: f16}\n")
    (failure,) = unbuilt.validate(targets=["gfx942"])
    assert (failure.place, failure.cause) == (
        f"{SCALE}/op.yaml:8",
        "refused: Spec has no field 'dtpye'; did you mean 'dtype'?",
    )


def test_a_comment_compiles_again_and_changes_no_object(built):
    before = objects(built)
    shutil.rmtree(built.cache)
    built.edit(f"{SCALE}/kernel.py", "from dataclasses", "# a remark\n\nfrom dataclasses")
    assert counts(built.regenerate()) == (4, 0, 0)
    assert objects(built) == before


def test_a_source_in_a_targets_folder_is_refused_and_stays(tiny):
    tiny.write(f"{FOLDER}/tuned.txt", "2")
    tiny.write(f"{OP}/factor.py", f"VALUE = int(open('{FOLDER}/tuned.txt').read())\n")
    assert "a target's folder holds only what krepro writes" in tiny.compile()["k1"].cause
    tiny.sh(f"mv {OP}/kernel.py {FOLDER}/")
    tiny.edit(f"{OP}/op.yaml", "kernel.py", "gfx942/kernel.py")
    with pytest.raises(KreproError, match="lies in a target's folder"):
        tiny.regenerate()
    assert tiny.quarantined == {}


def test_a_header_in_a_targets_folder_is_explained(empty, toolchain):
    add_native(empty, "external/k", "k.hip", '#include "gfx942/t.h"')
    empty.write("external/k/gfx942/t.h", "#define VALUE 1")
    assert "does not see into a target's folder" in empty.compile()["k"].cause


def test_a_failure_does_not_list_its_folder(tiny, monkeypatch):
    listings = count_calls(monkeypatch, compile_step, "list_files")
    tiny.write(f"{OP}/factor.py", "VALUE = None\n")
    assert all("TypeError" in failure.cause for failure in tiny.compile().values())
    assert not listings
