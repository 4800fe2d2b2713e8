import os

from support import SCALE, counts
from support.tiny import objects


def test_a_module_two_imports_away_rebuilds_its_users_alone(built):
    before, helper = objects(built), built / SCALE / "half_factor.py"
    stat = helper.stat()
    helper.write_text("VALUE = 7.0\n")
    os.utime(helper, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert f"{SCALE}/half_factor.py: changed" in built.sh("snakemake -n").err
    assert counts(built.regenerate()) == (2, 0, 2)
    assert {name for name, content in objects(built).items() if content != before[name]} == {
        f"{SCALE}/gfx942/scale_f16_n64",
        f"{SCALE}/gfx12-generic/scale_f16_n64",
    }
    helper.write_text("VALUE = 5.0\n")
    assert counts(built.regenerate()) == (0, 2, 2)
    assert built.dirty() == ""
