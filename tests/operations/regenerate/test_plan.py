import os
import shutil

from support import SCALE, counts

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
