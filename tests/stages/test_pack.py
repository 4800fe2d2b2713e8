import shutil

from support import SCALE


def test_one_architecture_needs_only_its_own_data(built):
    shutil.rmtree(built / SCALE / "gfx942")
    assert built.krepro("pack").code == 1
    flags = ("--arch", "GFX1201:xnack-", "--out", "build/one", "--json")
    assert built.krepro("pack", *flags).json["written"] == ["gfx1201"]
    assert built.krepro("check-shards", *flags).json["entries"] == 2
    assert built.dirty() == ""
