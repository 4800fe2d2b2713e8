"""Check the features that FlyDSL kernels from other projects need."""

import json

import pytest

from krepro.common.inputs import files_of
from krepro.formats import code_object
from krepro.regen.compile import ReadyObject
from support import CHECKOUT, REQUIREMENTS, SCALE

KERNEL, OP = f"{SCALE}/kernel.py", f"{SCALE}/op.yaml"


def compile_one(project):
    """Compile the scale op for gfx942, and return the result for one of its objects."""
    return project.compile(targets=["gfx942"])["scale_f32_n64"]


def test_a_package_its_data_and_declared_variables_reach_the_compile(
    unbuilt, monkeypatch, toolchain
):
    monkeypatch.setenv("UNDECLARED", "1")
    unbuilt.write("vendor/theirs/f.txt", "3")
    unbuilt.write(
        "vendor/theirs/__init__.py",
        "import os, pathlib\n"
        "try:\n    import torch\nexcept ImportError:\n    torch = None\n"
        "assert torch is None and 'UNDECLARED' not in os.environ\n"
        "FACTOR = int(pathlib.Path(__file__).with_name('f.txt').read_text()) * int(os.environ['TUNE'])\n",
    )
    unbuilt.edit(f"{SCALE}/factors.py", "3.0", "__import__('theirs').FACTOR")
    unbuilt.append(OP, "import_path: [../../vendor]\nenvironment: {TUNE: 1}\n")
    first = compile_one(unbuilt)
    assert "vendor/theirs/f.txt" in files_of(first.built.inputs)
    unbuilt.edit(OP, "TUNE: 1", "TUNE: 2")
    assert compile_one(unbuilt).code != first.code


def test_compile_hints_apply_and_a_launcher_may_start_several_kernels(unbuilt, toolchain):
    plain = compile_one(unbuilt)
    unbuilt.edit(
        KERNEL, "    launch(pointer", "    flyc.compile[{'waves_per_eu': (1, 1)}](launch, pointer"
    )
    assert compile_one(unbuilt).code != plain.code
    second = "        scale(data).launch(grid=(1, 1, 1), block=(128, 1, 1))\n\n    flyc.compile"
    unbuilt.edit(KERNEL, "\n    flyc.compile", second)
    assert [kernel.block[0] for kernel in compile_one(unbuilt).built.kernels] == [64, 128]


def test_device_libraries_come_from_a_named_folder(unbuilt, optional_part, toolchain):
    unbuilt.edit(KERNEL, "value * value", "fx.math.erf(value) * value")
    unbuilt.edit(OP, "[f16, f32]", "f32")
    assert "calls __ocml_erf_f32 of ROCm's device libraries" in compile_one(unbuilt).cause
    folder = optional_part("lib/amdgcn/bitcode", "rocm-device-libs")
    digest = unbuilt.krepro("toolchain", "digest", folder).out.strip()
    unbuilt.append(OP, f"toolchain: {{device_libs: {{path: '{folder}', sha256: '{digest}'}}}}\n")
    assert unbuilt.validate() == [] and isinstance(compile_one(unbuilt), ReadyObject)


def test_a_linkers_text_goes_into_the_comment_and_nowhere_else(built):
    text = 'Linker: "Theirs" 1.0 \\ é'
    before = code_object.unwrap((built / SCALE / "gfx12-generic/scale_f32_n64.hsaco").read_bytes())
    built.append(OP, f"toolchain: {{linker_comment: '{text}'}}\n")
    built.regenerate(targets=["gfx12-generic"])
    after = code_object.unwrap((built / SCALE / "gfx12-generic/scale_f32_n64.hsaco").read_bytes())
    sections = after.named_sections()
    assert sections[".comment"] == text.encode() + b"\0"
    assert list(sections).index(".comment") + 1 == list(sections).index(".symtab")
    assert (sections[".text"], after.header.flags) == (
        before.named_sections()[".text"],
        before.header.flags,
    )
    manifest = json.loads((built / SCALE / "gfx12-generic/manifest.json").read_text())
    assert manifest["toolchain"].keys() >= {"linker_comment", "ziglang_version"}


@pytest.mark.long
@pytest.mark.parametrize("release", ["0.3.1", "0.3.4", "0.4.2"])
def test_each_release_builds_reads_launches_and_passes_numerics(empty, release, toolchain):
    empty.write(REQUIREMENTS.replace(".lock", ".in"), f"flydsl=={release}\nnumpy\nziglang\n")
    assert empty.krepro("toolchain", "lock").code == 0
    assert empty.krepro("toolchain", "install").code == 0
    empty.add_op(SCALE, CHECKOUT / "examples" / SCALE)
    empty.add_op("flydsl/launchers")
    empty.regenerate()
    checked = empty.krepro("numerics", "--names", "scale_*,two,grid_dim", "--json").json
    assert checked["passed"] == 10
    traced = empty.krepro("trace", "gfx942/two", "--json").only_object
    assert traced["toolchain"]["packages"]["flydsl"] == release
    symbols = [launch["symbol"] for launch in traced["launches"]]
    assert symbols == ["fill_0", "fill_0_1", "add_one_0"]

    hinted = "    flyc.compile[{'waves_per_eu': 3}](launch, pointer"
    empty.edit(KERNEL, "    launch(pointer", hinted)
    listing = empty.krepro("compile", "gfx942/scale_f32_n1024", "--ir").out
    assert '"amdgpu-waves-per-eu"="3' in listing


def test_llvm_options_around_a_launcher_give_the_same_object_as_a_hint(unbuilt, toolchain):
    options = "{'amdgpu-waitcnt-forcezero': True}"
    plain, source = compile_one(unbuilt), (unbuilt / KERNEL).read_text()
    unbuilt.edit(
        KERNEL,
        "    launch(pointer",
        f"    flyc.compile[{{'llvm_options': {options}}}](launch, pointer",
    )
    hinted = compile_one(unbuilt)
    around = f"    with llvm_options({options}):\n        launch(pointer"
    unbuilt.write(KERNEL, source.replace("    launch(pointer", around))
    unbuilt.append(KERNEL, "from flydsl.compiler.llvm_options import llvm_options\n")
    assert compile_one(unbuilt).code == hinted.code != plain.code
