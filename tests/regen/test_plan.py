import os
import shutil

import pytest

from krepro.errors import KreproError
from support import SCALE, counts
from support.tiny import objects

OP = f"{SCALE}/op.yaml"


def test_nothing_is_stale_after_a_touch_or_new_line_endings(built):
    built.edit(f"{SCALE}/kernel.py", "\n", "\r\n")
    os.utime(built / SCALE / "factors.py")
    outcome = built.sh("snakemake regen")
    assert outcome.err.splitlines()[-1].startswith("regen: 0 compiled, 0 cached, 4 unchanged")


def test_a_new_row_compiles_one_object_even_with_no_cache(built):
    shutil.rmtree(built.cache)
    built.append(OP, "  - {dtype: f32, n: 128, targets: gfx942}\n")
    assert ("stale-row", f"{OP}:8") in built.krepro("status", "--json").findings
    assert counts(built.regenerate()) == (1, 0, 4)


@pytest.mark.long
def test_names_build_only_those_objects_and_the_rest_stays_stale(tiny):
    before = objects(tiny)
    tiny.write("rocke/k/factor.py", "VALUE = 2\n")
    tiny.append("rocke/k/op.yaml", "  - {n: 9}\n")
    assert "is still stale" in tiny.sh("snakemake regen --config names=k1").err
    after = objects(tiny)
    assert [after[name] == before[name] for name in sorted(after)] == [False, True]
    assert tiny.krepro("status", "--json").json["stale"][0]["objects"] == ["k5", "k9"]
    assert tiny.krepro("gate").code == 1

    again = tiny.regenerate(names=["k1"])
    assert (again.recorded, again.left_stale) == ([], ["rocke/k/gfx942"])
    with pytest.raises(KreproError, match="no object is called 'k2'"):
        tiny.regenerate(names=["k2"])
    tiny.append("rocke/k/op.yaml", "environment: {A: 1}\n")
    with pytest.raises(KreproError, match="its other objects cannot stay"):
        tiny.regenerate(names=["k5"])
    assert counts(tiny.regenerate(names=["k*"]))[2] == 0 and tiny.krepro("status").code == 0
