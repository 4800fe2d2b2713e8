import itertools
import re
import subprocess

import pytest

from krepro.formats import code_object
from krepro.formats.amdgpu import TARGETS
from krepro.formats.occupancy import occupancy

KERNEL = """
@lds{n} = internal addrspace(3) global [{lds} x i8] poison
define amdgpu_kernel void @k{n}(i32 %at) "amdgpu-flat-work-group-size"="{threads},{threads}" {{
  call void asm sideeffect "", "~{{v{vgprs}}},~{{s{sgprs}}}"()
  %place = getelementptr i8, ptr addrspace(3) @lds{n}, i32 %at
  store volatile i8 1, ptr addrspace(3) %place
  ret void
}}"""


@pytest.mark.parametrize(
    "target", ["gfx908", "gfx90a", "gfx950", "gfx1030", "gfx1100", "gfx1150", "gfx1201"]
)
def test_occupancy_agrees_with_llvm(toolchain, tmp_path, target):
    (zig,) = toolchain.folder.glob("lib/*/site-packages/ziglang/zig")
    shapes = list(itertools.product((64, 256), (7, 97, 200), (9, 95), (4, 9216, 40960)))
    names = ("threads", "vgprs", "sgprs", "lds")
    kernels = (
        KERNEL.format(n=n, **dict(zip(names, shape, strict=True))) for n, shape in enumerate(shapes)
    )
    (tmp_path / "k.ll").write_text("".join(kernels))
    clang = f"{zig} clang -w -target amdgcn-amd-amdhsa -mcpu={target} -nogpulib"
    build = f"{clang} -O1 -S k.ll && {clang} -c k.s && {zig} ld.lld -shared k.o -o k.co"
    subprocess.run(build, shell=True, cwd=tmp_path, check=True)
    expected = list(map(int, re.findall(r"; Occupancy: (\d+)", (tmp_path / "k.s").read_text())))
    code = code_object.read((tmp_path / "k.co").read_bytes())
    computed = [
        occupancy(kernel, TARGETS[target], kernel.most_threads, 0) for kernel in code.kernels
    ]
    assert computed == expected and len(set(computed)) > 3
