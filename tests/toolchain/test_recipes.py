import shutil

import pytest

from support import CHECKOUT

OP = "rocke/k"
K1 = f"{OP}/gfx942/k1.hsaco"


@pytest.mark.long
def test_history_is_rebuilt_by_its_own_recipe_after_the_recipe_version_is_increased(tiny, tmp_path):
    shutil.copytree(CHECKOUT / "workflow", tiny / "../later/workflow")
    package = "../later/workflow/krepro"
    tiny.edit(f"{package}/producers/rocke.py", "    keys=", "    recipe_version=2,\n    keys=")
    adapter = f"{package}/worker/adapters/rocke.py"
    tiny.edit(adapter, "    def prepare", "    recipe_versions = (1, 2)\n\n    def prepare")
    tiny.edit(
        adapter,
        "_shared_options(kernels)\n",
        '_shared_options(kernels) + ["-O0"] * (self.recipe_version > 1)\n',
    )
    tiny.env["PYTHONPATH"] = str(tmp_path / "later/workflow")
    old = shutil.copy(tiny / K1, tmp_path / "old.hsaco")
    assert "the recipe went from rocke 1 to rocke 2" in tiny.sh("snakemake regen").err
    tiny.commit()
    assert (tiny / K1).read_bytes() != old.read_bytes()
    for path in (old, K1):
        assert "identical" in tiny.sh(f"krepro rebuild {path}").out
    assert "upgrade krepro" in tiny.krepro("rebuild", K1).err
