import shutil


def test_headers_need_no_data_and_replace_only_their_own(frozen):
    expected = frozen.tree("build/descriptors/include")
    shutil.rmtree(frozen / "rocke/add/gfx942")
    assert frozen.krepro("headers").code == 0
    assert frozen.tree("build/include") == expected != {}

    frozen.write("build/include/mine.h", "// mine")
    shutil.rmtree(frozen / "rocke/add")
    frozen.krepro("headers")
    assert frozen.tree("build/include").keys() == expected.keys() - {"rocke_add.h"} | {"mine.h"}

    frozen.write("build/include/rocke_store.h", "// mine")
    assert "is not krepro's" in frozen.krepro("headers").err
