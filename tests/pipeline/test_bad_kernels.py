import json

import pytest

from krepro.operations.regenerate.compile import Failure, Made
from support import SCALE, counts

OP = f"{SCALE}/op.yaml"
MISBEHAVING = """
import ctypes, sys

def factor(spec):
    if spec.n == 1:
        raise ValueError("no such tile")
    if spec.n == 2:
        ctypes.string_at(0)
    while spec.n == 3:
        pass
    if spec.n == 4:
        return len(bytearray(8 << 30))
    if spec.n == 5:
        sys.exit(0)
    return 3.0
"""

pytestmark = pytest.mark.usefixtures("toolchain")


def test_each_way_of_failing_ends_only_its_own_object(unbuilt):
    unbuilt.write(f"{SCALE}/factors.py", MISBEHAVING)
    unbuilt.edit(OP, "[f16, f32], n: 64", "f32, n: [1, 2, 3, 4, 5, 64]")
    unbuilt.append(OP, "limits: {seconds: 4}\n")
    results = unbuilt.compile(targets=["gfx942"])
    assert isinstance(results.pop("scale_f32_n64"), Made)
    causes = [
        f"ValueError: no such tile ({SCALE}/factors.py:6)",
        "crashed with SIGSEGV",
        "did not finish in 4 s",
        "ran out of memory",
        "SystemExit",
    ]
    for failure, cause in zip(results.values(), causes, strict=True):
        assert cause in failure.cause
        assert cause in (unbuilt / failure.log).read_text()


def test_a_failure_keeps_the_old_folder_and_the_others_work(built):
    before = built.tree(SCALE)
    built.append(OP, "  - {dtype: [f32, f64], n: 128, targets: gfx942}\n")
    outcome = built.sh("snakemake regen", check=False)
    assert outcome.code == 1
    assert "KeyError: 'f64'" in outcome.err and f"scale_f64_n128 ({OP}:8)" in outcome.err
    assert json.loads((built / "build/regen.json").read_text())["failed"] == 1
    assert built.tree(SCALE) | {"op.yaml": b""} == before | {"op.yaml": b""}

    built.edit(OP, "[f32, f64]", "f32")
    assert counts(built.regenerate()) == (0, 1, 4)


def test_an_error_line_fails_the_object_although_bytes_came_back(unbuilt):
    unbuilt.edit(f"{SCALE}/kernel.py", "value * value", "fx.math.tanh(value) * value")
    failure = unbuilt.compile(targets=["gfx942"])["scale_f32_n64"]
    assert isinstance(failure, Failure) and "error:" in failure.cause


def test_too_much_lds_fails_the_object(unbuilt):
    uses_lds = (
        "shared = fx.SharedAllocator().allocate(fx.Array[data.dtype, 20000, 16]).peek().ptr\n"
        "        shared[index * 300] = data[index]\n"
        "        fx.barrier()\n"
        "        value = shared[index]"
    )
    unbuilt.edit(f"{SCALE}/kernel.py", "value = data[index]", uses_lds)
    results = unbuilt.compile(targets=["gfx942"])
    assert isinstance(results["scale_f16_n64"], Made)
    assert "local memory" in results["scale_f32_n64"].cause


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ("kernels: [{symbol: other}]", "has no kernel other"),
        (
            "kernels: [{symbol: scale_*, arguments: {data: i64}}]",
            "argument data of scale_0 is global_buffer",
        ),
        ("kernels: [{symbol: scale_0, arguments: {data: ptr, n: i32}}]", "takes 1 arguments"),
    ],
)
def test_an_object_is_held_to_what_its_op_declares(built, declaration, cause):
    built.append(OP, declaration + "\n")
    assert built.krepro("status").code == 1
    assert cause in built.compile()["scale_f32_n64"].cause


def test_spills_are_held_to_the_declared_limit(unbuilt):
    hungry = (
        "held = [data[index + 64 * n] for n in range(300)]\n"
        "        fx.barrier()\n"
        "        for n in fx.range_constexpr(300):\n"
        "            data[index + 64 * n] = held[299 - n]\n"
        "        value = data[index]"
    )
    unbuilt.edit(f"{SCALE}/kernel.py", "value = data[index]", hungry)
    unbuilt.edit(OP, "[f16, f32]", "f32")
    unbuilt.append(OP, "spills: {vgpr: 0}\n")
    assert (
        "VGPRs; op.yaml allows 0"
        in unbuilt.compile(targets=["gfx12-generic"])["scale_f32_n64"].cause
    )


def test_a_misspelt_spec_field_is_refused_before_any_compile(unbuilt):
    unbuilt.append(OP, "  - {dtype: f32, n: 8, dtpye: f16}\n")
    (failure,) = unbuilt.vet(targets=["gfx942"])
    assert (failure.place, failure.cause) == (
        f"{OP}:8",
        "refused: Spec has no field 'dtpye'; did you mean 'dtype'?",
    )
