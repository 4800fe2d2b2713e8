import os
import subprocess

import pytest

from support import SCALE, counts


@pytest.mark.long
def test_checkouts_share_a_cache_and_rebuild_a_bad_entry(pristine, tmp_path):
    one, two, three = (pristine.clone(tmp_path / name) for name in ("one", "two", "three"))
    three.cache = one.cache
    running = [
        subprocess.Popen(["snakemake", "regen"], cwd=checkout.root, env=os.environ | one.env)
        for checkout in (one, two)
    ]
    assert [process.wait(200) for process in running] == [0, 0]
    one.flip(next(one.cache.glob("v2/objects/*/*")))
    assert counts(three.regenerate()) == (1, 3, 0)
    assert one.dirty() == two.dirty() == three.dirty() == ""


@pytest.mark.long
def test_a_cache_that_cannot_be_written_fails_no_build(built):
    built.env["KREPRO_CACHE_DIR"] = str(
        built / "params.yaml/cache"
    )  # Not even root can write here.
    built.edit(f"{SCALE}/op.yaml", "n: 64", "n: [64, 128]")
    built.sh("snakemake regen")
    assert counts(built.last_regeneration) == (4, 0, 4)
