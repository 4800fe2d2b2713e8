import pytest

from krepro.regen.compile import ReadyObject
from support import SCALE

OP = f"{SCALE}/op.yaml"


def test_too_much_lds_fails_the_object(unbuilt, toolchain):
    uses_lds = (
        "shared = fx.SharedAllocator().allocate(fx.Array[data.dtype, 20000, 16]).peek().ptr\n"
        "        shared[index * 300] = data[index]\n"
        "        fx.barrier()\n"
        "        value = shared[index]"
    )
    unbuilt.edit(f"{SCALE}/kernel.py", "value = data[index]", uses_lds)
    results = unbuilt.compile(targets=["gfx942"])
    assert isinstance(results["scale_f16_n64"], ReadyObject)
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
def test_an_object_that_differs_from_its_declaration_fails(built, declaration, cause):
    built.append(OP, declaration + "\n")
    assert built.krepro("status").code == 1
    assert cause in built.compile()["scale_f32_n64"].cause


def test_spills_above_the_declared_limit_fail_the_object(unbuilt, toolchain):
    uses_many_registers = (
        "held = [data[index + 64 * n] for n in range(300)]\n"
        "        fx.barrier()\n"
        "        for n in fx.range_constexpr(300):\n"
        "            data[index + 64 * n] = held[299 - n]\n"
        "        value = data[index]"
    )
    unbuilt.edit(f"{SCALE}/kernel.py", "value = data[index]", uses_many_registers)
    unbuilt.edit(OP, "[f16, f32]", "f32")
    unbuilt.append(OP, "spills: {vgpr: 0}\n")
    assert (
        "VGPRs; op.yaml allows 0"
        in unbuilt.compile(targets=["gfx12-generic"])["scale_f32_n64"].cause
    )
