import json


def test_a_source_in_the_library_is_exported_for_upstream_to_compile(empty, checkout, toolchain):
    empty.write(
        "rocke/e/op.yaml",
        "producer: rocke\nsource: kernels/empty.py\nbuilder: build_empty\n"
        "targets: [gfx950, gfx12-generic]\nname: e\ninstances: [{size: 4}]\n",
    )
    empty.add_library("rocke", checkout)
    empty.regenerate()
    assert empty.krepro("descriptors").code == 0
    call = {"kind": "rocke", "source": "kernels/empty.py", "builder": "build_empty"}
    for target, keys in (("gfx950", {}), ("gfx12-generic", {"target": "generic"})):
        path = empty / f"build/descriptors/rocKE/e/{target}/rocke_e.kdp.json"
        (kernel,) = json.loads(path.read_text())["kernelDescriptors"]
        assert kernel["kernel_source"] == call | {"spec": {"size": 4}} | keys
