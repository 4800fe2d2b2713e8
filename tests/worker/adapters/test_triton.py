import shutil

import pytest

from krepro.formats import code_object
from krepro.regen.compile import ReadyObject
from krepro.toolchain.setup import toolchains_of
from support import CHECKOUT
from support.linting import addresses_of

OP = "external/softmax"
GLUON = """
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def copy(x, y, WIDTH: gl.constexpr, offset=0):
    at = gl.arange(0, WIDTH, layout=gl.BlockedLayout([1], [64], [4], [0]))
    gl.store(y + at, gl.load(x + at + offset))

@triton.autotune([triton.Config({"WIDTH": 1})], key=[])
@triton.jit
def tuned(x, y, WIDTH: tl.constexpr):
    tl.store(y + tl.arange(0, WIDTH), tl.load(x))
"""


@pytest.fixture
def softmax(empty, toolchain):
    """A project with the example softmax op, whose Triton toolchain is installed.

    The first use downloads Triton into the usual folder of toolchains, and later runs reuse it.
    """
    empty.add_op(OP, CHECKOUT / "examples" / OP)
    _, triton = toolchains_of(empty.workspace)
    triton.install()
    return empty


@pytest.mark.long
def test_a_small_kernel_compiles_with_its_launch_and_computes_the_right_numbers(softmax):
    name = "softmax_fp16_w1024"
    assert softmax.regenerate(targets=["gfx942"], names=[name]).compiled == 1
    (launch,) = softmax.krepro("trace", name, "--json").only_object["launches"]
    assert (launch["symbol"], launch["block"]) == ("softmax", [256, 1, 1])  # 4 warps of 64 threads
    assert launch["arguments"][:3] == [["x", "ptr"], ["y", "ptr"], ["columns", "i32"]]
    checked = softmax.krepro("numerics", "--targets", "gfx942", "--names", name, "--json").json
    assert (checked["passed"], checked["findings"]) == (1, [])


@pytest.mark.long
def test_an_object_is_built_packed_traced_and_rebuilt_elsewhere(softmax, tmp_path):
    assert softmax.regenerate().warnings == []
    assert (softmax.krepro("pack").code, softmax.krepro("check-shards").code) == (0, 0)
    softmax.commit()
    given = shutil.copy(softmax / OP / "gfx950/softmax_bf16_w8192.hsaco", tmp_path / "given")
    assert b"kernel.py" not in given.read_bytes()
    store = addresses_of(given.read_bytes(), "(global|buffer)_store")[0]
    reduction = addresses_of(given.read_bytes(), "v_max")[0]
    stored, reduced = softmax.krepro(
        "trace", given, "--pc", hex(store), hex(reduction), "--json"
    ).json["addresses"]
    assert (
        stored["lines"][0]["file"] == f"{OP}/kernel.py" and "tl.store" in stored["lines"][0]["text"]
    )
    assert (
        reduced["lines"][0]["file"].startswith("triton/")
        and "tl.max" in reduced["lines"][-1]["text"]
    )

    clone = softmax.clone(tmp_path / "another folder")
    (launch,) = clone.krepro("trace", given, "--json").only_object["launches"]
    assert (launch["grid"], launch["block"]) == (["rows", 1, 1], [512, 1, 1])
    assert launch["dynamic_lds"]
    assert launch["arguments"][2:5] == [
        ["columns", "i32"],
        ["row_stride", "i64"],
        ["global_scratch", "ptr"],
    ]
    assert "identical" in clone.krepro("rebuild", given).out


@pytest.mark.long
def test_the_row_chooses_the_kernel_and_a_typo_is_refused(softmax):
    softmax.append(f"{OP}/kernel.py", GLUON)
    softmax.write(
        f"{OP}/op.yaml",
        f"""
producer: triton
source: kernel.py
kernel: "{{which}}"
toolchain: {{lock: {OP}/triton.lock}}
targets: [gfx942]
signature: {{x: "*fp32"}}
defaults: {{y: "*fp32", WIDTH: 256}}
instances:
  - {{name: "{{which}}", which: [copy, tuned, softmax, absent]}}
  - {{name: typo, which: copy, num_warp: 2}}
""",
    )
    results = softmax.compile()
    assert isinstance(results["copy"], ReadyObject) and isinstance(results["tuned"], ReadyObject)
    assert results["copy"].built.launches[0].unknown_parts == ["grid"]
    assert "columns needs a type" in results["softmax"].cause
    assert "has no kernel 'absent'" in results["absent"].cause
    assert "did you mean 'num_warps'" in results["typo"].cause


@pytest.mark.long
def test_the_machine_engine_agrees_with_triton_on_every_kind_of_matrix_instruction(softmax, bench):
    """Use Triton as the reference for the matrix instructions and transposing reads of gfx950 and gfx1250.

    AMD's matrix instruction calculator, which the other tests use, knows neither.
    """
    softmax.add_op("external/products")
    compiled = softmax.regenerate().compiled
    checked = softmax.krepro("numerics", "--json").json
    assert (checked["findings"], checked["engines"]) == ([], {"machine": compiled})
    # Triton is also the one pinned compiler that uses expert scheduling.
    assert softmax.krepro("lint", "--ops", "products", "--targets", "gfx1250").code == 0
    used = set()
    for path in (softmax / "external/products").glob("gfx950/*.hsaco"):
        code = code_object.unwrap(path.read_bytes()).named_sections()[".text"]
        used.update(text.split()[0] for _, text in bench.engine.listing(code, "gfx950", 64))
    assert used >= {
        "ds_read_b64_tr_b16",
        "ds_read_b64_tr_b8",
        "v_mfma_i32_16x16x64_i8",
        "v_mfma_scale_f32_16x16x128_f8f6f4",
        "v_mfma_scale_f32_32x32x64_f8f6f4",
    }


@pytest.mark.long
def test_a_field_that_is_a_parameter_and_an_option_is_both(softmax):
    softmax.append(
        f"{OP}/kernel.py",
        "@triton.jit\ndef fill(y, num_warps: tl.constexpr):\n"
        "    tl.store(y + tl.arange(0, 64 * num_warps), 1.0)\n",
    )
    softmax.write(
        f"{OP}/op.yaml",
        f"producer: triton\nsource: kernel.py\nkernel: fill\ntoolchain: {{lock: {OP}/triton.lock}}\n"
        "targets: [gfx942]\nname: fill\nsignature: {y: '*fp32'}\ninstances: [{num_warps: 8}]\n",
    )
    assert softmax.compile()["fill"].built.kernels[0].most_threads == 512


ASKS_THE_DRIVER = """
import triton
import triton.language as tl
import vendor

ARCH = tl.constexpr(triton.runtime.driver.active.get_current_target().arch)

@triton.jit
def asks(y):
    tl.static_assert(ARCH == "gfx942" and tl.target_info.is_hip_cdna3())
    tl.store(y, 1.0)

@triton.jit
def probes(y):
    tl.store(y, 2.0 if hasattr(vendor, "IS_FAST") else 1.0)
"""


@pytest.mark.long
def test_a_kernel_of_a_package_needs_only_op_yaml_and_learns_the_target(softmax):
    softmax.write("third_party/vendor/__init__.py", "import torch\nIS_FAST = True\n")
    softmax.write("third_party/vendor/kernels.py", ASKS_THE_DRIVER)
    softmax.write(
        f"{OP}/op.yaml",
        "producer: triton\nsource: vendor/kernels.py\nimport_path: [../../third_party]\n"
        f"skip_init: [vendor]\nkernel: '{{which}}'\ntoolchain: {{lock: {OP}/triton.lock}}\n"
        "targets: [gfx942]\nname: '{which}'\nsignature: {y: '*fp32'}\n"
        "instances: [{which: [asks, probes]}]\n",
    )
    results = softmax.compile()
    assert isinstance(results["asks"], ReadyObject), results["asks"]
    assert "needs vendor.IS_FAST" in results["probes"].cause
