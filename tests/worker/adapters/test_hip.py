import shutil

import pytest

from krepro.disassembly.listing import Listing
from krepro.isa.disassembler import Llvm
from krepro.toolchain import libraries
from krepro.toolchain.llvm_wheel import find_llvm
from krepro.worker.adapters import hip
from support import CHECKOUT, counts
from support.tiny import add_native

EXAMPLE = "external/gelu_norm"
TEMPLATES = """\
#define VALUE 1
#define KERNEL __attribute__((global)) void
namespace ops {
template <typename U, int L> static KERNEL fill(U *p) { *p = L * SCALE; }
template <typename U> KERNEL last(U *p, int) { *p = EXTRA; }
__attribute__((device)) void helper() {}
}
"""


def add_templates(project, path, kernel, more=""):
    keys = f"kernel: {kernel}\nname: k\ninstances: [{{T: float, N: 3, SCALE: 2}}]\n"
    add_native(project, path, "k.hip", TEMPLATES, f"{keys}{more}")


def test_only_the_named_kernels_are_built_and_they_keep_their_names(empty, toolchain):
    declared = "kernels: [{symbol: ops::fill}, {symbol: last, role: merge}]\n"
    options = "options: [-include, external/k/extra.h, -std=c++20]\n"
    add_templates(
        empty, "external/k", '["ops::fill<{T}, {N}>", "ops::last<int>"]', declared + options
    )
    used = "__attribute__((global, used)) void kept() {}"
    empty.write("external/k/extra.h", f"#define N(x) x\nconstexpr int EXTRA = 5;\n{used}\n")
    built = empty.compile()["k"].built
    assert [kernel.symbol for kernel in built.kernels] == [
        "_ZN3opsL4fillIfLi3EEEvPT_",
        "_ZN3ops4lastIiEEvPT_i",
        "_Z4keptv",
    ]
    assert "0x40c00000" in empty.krepro("compile", "k", "T=float", "N=3", "SCALE=2", "--isa").out


@pytest.mark.parametrize(
    ("kernel", "said"),
    [
        ("ops::helper", "ops::helper, which is not a __global__ function"),
        ('"fill<{T}, {N}>"', "<kernel in op.yaml>:1"),
        ('"ops::fill<{T}, {M}>"', "needs a value for 'M'"),
    ],
)
def test_a_wrong_kernel_is_named(empty, toolchain, kernel, said):
    add_templates(empty, "external/k", kernel, "options: [-DEXTRA=5]\n")
    assert said in empty.compile()["k"].cause


ORDINARY = """\
#define VALUE 1
#define IS(a, b) ((a) == (b))
[[maybe_unused]] constexpr int STEPS = 1;
#define STEPS 4
extern "C" __attribute__((global)) void loop(float *__restrict x, const float *__restrict y, int n) {
  if (IS(n, 3)) x[0] = y[1] / y[2];
#pragma clang loop unroll_count(STEPS)
  for (int i = 0; i < n; i++) x[2 * i] += y[i] * y[n], x[2 * i + 1] -= y[i + 1] * y[n + 1];
}
"""


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("gfx942", "-ffast-math -Xarch_device -fno-slp-vectorize"),
        ("gfx1100", "-mwavefrontsize64 -Wall -Werror"),
    ],
)
def test_a_kernel_has_the_instructions_of_one_clang_command(empty, toolchain, target, options):
    for op, more in (("whole", ""), ("named", "kernel: loop\n")):
        keys = f"name: {op}\noptions: {options.split()}\n{more}"
        add_native(empty, f"external/{op}", "k.hip", ORDINARY, keys)
        empty.edit(f"external/{op}/op.yaml", "gfx942", target)
    empty.regenerate()
    (zig,) = toolchain.folder.glob("lib/*/site-packages/ziglang/zig")
    flags = (
        f"-x hip --offload-arch={target} --offload-device-only -nogpuinc -nogpulib -O3 {options}"
    )
    empty.sh(f"{zig} clang {flags} -S external/whole/k.hip -o one.s")
    wave = "-mwavefrontsize64" * ("size64" in options)
    empty.sh(f"{zig} clang -target amdgcn-amd-amdhsa -mcpu={target} {wave} -c one.s -o one.o")
    empty.sh(f"{zig} ld.lld -shared one.o -o one.co")

    def instructions(path):
        return Listing(Llvm(find_llvm()), (empty / path).read_bytes()).function("loop").texts

    for op in ("whole", "named"):
        assert instructions(f"external/{op}/{target}/{op}.hsaco") == instructions("one.co")


def test_a_slot_takes_a_boolean_and_an_overload_but_hides_no_macro(empty, toolchain):
    head = f"{TEMPLATES}template <auto C> KERNEL f(int *) {{}}\ntemplate <auto C> KERNEL f(char *) {{}}"
    keys = 'kernel: "static_cast<void (*)(int *)>(f<{B}>)"\noptions: [-DSCALE=1, -DEXTRA=1]\n'
    add_native(empty, "external/k", "k.hip", head, f"{keys}name: k\ninstances: [{{B: true}}]\n")
    assert empty.compile()["k"].built.kernels[0].symbol.startswith("_Z1fITnDaLb1EEvPi")
    empty.append("external/k/k.hip", "#ifndef B\n#define B false\n#endif\n")
    assert "write B without braces" in empty.compile()["k"].cause


@pytest.mark.parametrize(
    "words",
    [
        "-include h.h",
        "--include=h.h",
        "-Xclang -include -Xclang h.h",
        "-Xarch_gfx942 -Wp,-include,h.h",
        "-Xclang=-include -Xclang=h.h",
        "-Xpreprocessor -include -Xpreprocessor h.h",
    ],
)
def test_each_way_of_including_a_file_is_recognised(words):
    others = ["--include-directory", "a", "-Xclang", "-fno-builtin"]
    assert hip._without_includes([*others, *words.split(), "-O2"]) == [*others, "-O2"]


def test_a_template_alone_asks_for_the_key_kernel(empty, toolchain):
    add_native(empty, "external/k", "k.hip", "")
    empty.write("external/k/k.hip", "template <typename T> __attribute__((global)) void k(T *) {}")
    assert "`kernel: " in empty.compile()["k"].cause


def test_the_hosts_headers_are_not_found_and_the_error_names_the_sdk(empty, toolchain):
    add_native(empty, "external/k", "k.hip", "#include <stdint.h>")
    assert "run `krepro toolchain lock --hip`" in empty.compile()["k"].cause


@pytest.mark.long
def test_the_example_has_the_same_bytes_in_two_places_and_the_right_numbers(
    empty, toolchain, tmp_path
):
    empty.add_op(EXAMPLE, CHECKOUT / "examples" / EXAMPLE)
    locked = empty.krepro("toolchain", "lock", "--hip")
    if "to the URL of a Debian mirror" in locked.err:
        pytest.skip("needs apt's Debian mirror, or KREPRO_DEBIAN_MIRROR")
    assert counts(empty.regenerate()) == (4, 0, 0)
    assert empty.krepro("numerics").code == empty.krepro("lint").code == 0

    other = empty.sources_at(tmp_path / "another/place")
    sdk = libraries.locate(empty.root, empty.workspace.params.toolchain.libraries["hip_sdk"])
    shutil.copytree(sdk, tmp_path / "sdk")
    other.edit("params.yaml", "packages: workflow/envs/hip-packages.lock", "path: ../../sdk")
    assert counts(other.regenerate()) == (4, 0, 0)
    assert other.tree(EXAMPLE) == empty.tree(EXAMPLE)

    other.edit(f"{EXAMPLE}/gelu_norm.hip", "  __syncthreads();\n", "")
    other.edit(f"{EXAMPLE}/op.yaml", "gfx942, gfx12-generic", "gfx942")
    other.edit(f"{EXAMPLE}/op.yaml", "  - {dtype: bf16", "# - {dtype: bf16")
    other.regenerate()
    assert "numerics-failed" in other.krepro("numerics", "--json").codes
