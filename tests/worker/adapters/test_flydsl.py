"""What other people's FlyDSL kernels need of a producer."""

from krepro.common.inputs import files_of
from krepro.operations.regenerate.compile import Made
from support import SCALE

KERNEL, OP = f"{SCALE}/kernel.py", f"{SCALE}/op.yaml"


def one(project):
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
    first = one(unbuilt)
    assert "vendor/theirs/f.txt" in files_of(first.built.inputs)
    unbuilt.edit(OP, "TUNE: 1", "TUNE: 2")
    assert one(unbuilt).code != first.code


def test_compile_hints_apply_and_a_launcher_may_start_several_kernels(unbuilt, toolchain):
    plain = one(unbuilt)
    unbuilt.edit(
        KERNEL, "    launch(pointer", "    flyc.compile[{'waves_per_eu': (1, 1)}](launch, pointer"
    )
    assert one(unbuilt).code != plain.code
    second = "        scale(data).launch(grid=(1, 1, 1), block=(128, 1, 1))\n\n    flyc.compile"
    unbuilt.edit(KERNEL, "\n    flyc.compile", second)
    assert [kernel.block[0] for kernel in one(unbuilt).built.kernels] == [64, 128]


def test_device_libraries_come_from_a_named_folder(unbuilt, optional_part, toolchain):
    unbuilt.edit(KERNEL, "value * value", "fx.math.erf(value) * value")
    unbuilt.edit(OP, "[f16, f32]", "f32")
    assert "toolchain.device_libs" in one(unbuilt).cause
    folder = optional_part("lib/amdgcn/bitcode", "rocm-device-libs")
    digest = unbuilt.krepro("toolchain", "digest", folder).out.strip()
    unbuilt.append(OP, f"toolchain: {{device_libs: {{path: '{folder}', sha256: '{digest}'}}}}\n")
    assert unbuilt.vet() == [] and isinstance(one(unbuilt), Made)
