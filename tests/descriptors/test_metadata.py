import json


def test_fields_keep_the_specs_order_except_that_flydsls_dtype_comes_first(unbuilt, toolchain):
    unbuilt.edit(
        "flydsl/scale/kernel.py",
        "    dtype: str\n    n: int\n",
        "    n: int\n    dtype: str\n    a: int = 0\n",
    )
    unbuilt.regenerate(targets=["gfx942"])
    unbuilt.krepro("descriptors", "--arch", "gfx942")
    schema = json.loads(
        (unbuilt / "build/descriptors/FlyDSL/scale/flydsl_scale.kmd.json").read_text()
    )
    assert [field["name"] for field in schema["fields"]] == ["dtype", "n", "a"]
