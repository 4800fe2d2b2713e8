import shutil


def test_headers_need_no_data_and_replace_only_their_own(frozen):
    expected = frozen.tree("build/descriptors/include")
    shutil.rmtree(frozen / "rocke/add/gfx942")
    assert frozen.krepro("headers").code == 0
    assert frozen.tree("build/include").items() > expected.items() and expected

    frozen.write("build/include/copy.h", expected["rocke_add.h"])
    shutil.rmtree(frozen / "rocke/add")
    frozen.krepro("headers")
    names = {path.name for path in (frozen / "build/include").glob("*.h")}
    assert names == expected.keys() - {"rocke_add.h"} | {"copy.h"}

    frozen.write("build/include/rocke_store.h", "// mine")
    assert "is not krepro's" in frozen.krepro("headers").err


def test_an_edited_header_is_not_overwritten(frozen):
    frozen.krepro("headers")
    frozen.append("build/include/rocke_add.h", "// mine\n")
    refused = frozen.krepro("headers")
    assert refused.code == 2 and "rocke_add.h: is not krepro's, or has been edited" in refused.err
    assert (frozen / "build/include/rocke_add.h").read_text().endswith("// mine\n")
