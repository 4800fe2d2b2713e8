from krepro.regen.compile import Failure, ReadyObject
from support import SCALE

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


def test_each_way_of_failing_ends_only_its_own_object(unbuilt, toolchain):
    unbuilt.write(f"{SCALE}/factors.py", MISBEHAVING)
    unbuilt.edit(OP, "[f16, f32], n: 64", "f32, n: [1, 2, 3, 4, 5, 64]")
    unbuilt.append(OP, "limits: {seconds: 4}\n")
    results = unbuilt.compile(targets=["gfx942"])
    assert isinstance(results.pop("scale_f32_n64"), ReadyObject)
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


def test_an_error_line_fails_the_object_even_if_the_compiler_returns_bytes(unbuilt, toolchain):
    unbuilt.edit(f"{SCALE}/kernel.py", "value * value", "fx.math.tanh(value) * value")
    failure = unbuilt.compile(targets=["gfx942"])["scale_f32_n64"]
    assert isinstance(failure, Failure) and "error:" in failure.cause
