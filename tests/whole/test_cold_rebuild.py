import json

import pytest

from support import SHARDS, counts


@pytest.mark.long
def test_a_cold_rebuild_in_a_hostile_place_leaves_git_clean(pristine, tmp_path):
    clone = pristine.clone(tmp_path / "a path with spaces", "-c core.autocrlf=true")
    misleading = {"ARCH": "gfx1030", "FLYDSL_GPU_ARCH": "gfx908", "ROCM_PATH": "/nowhere"}
    clone.sh(
        "snakemake --cores 1", FLYDSL_DEBUG_ENABLE_DEBUG_INFO="1", TZ="Asia/Tokyo", **misleading
    )
    assert counts(json.loads((clone / "build/regen.json").read_text())) == (4, 0, 0)
    assert clone.dirty() == ""
    assert clone.tree(SHARDS) == pristine.tree(SHARDS)
