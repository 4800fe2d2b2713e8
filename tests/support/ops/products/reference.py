import numpy as np

from krepro.authoring.numerics import Case, Expect, Launch, Tensor

TYPES = {
    "fp32": "f32", "fp8e4b8": "fp8_fnuz", "fp8e5b16": "bf8_fnuz", "fp8e4nv": "fp8", "fp8e5": "bf8",
    "e4m3": "fp8", "e2m1": "fp4",
}  # fmt: skip


def cases(spec, arch):
    random = np.random.default_rng(0)
    is_scaled = spec.FORMAT != "plain"
    name = spec.FORMAT if is_scaled else spec.kind
    dtype = TYPES.get(name, name)
    a, by_column = (Tensor(each, 3 * random.normal(size=(64, 128)), dtype) for each in "ab")
    b = Tensor("b", by_column[...].T, dtype)
    if dtype == "fp4":  # its pairs lie along the depth
        b = Tensor("b", by_column[...].reshape(64, 64, 2).transpose(1, 0, 2), dtype)
    scales = [Tensor(each, random.integers(124, 130, (64, 4)), "u8") for each in "st"]
    left, right = (
        values[...] * 2.0 ** (is_scaled * (scale[...].repeat(32, axis=1) - 127))
        for values, scale in zip((a, by_column), scales, strict=True)
    )
    c = Tensor.output("c", (64, 64), "f32")
    expect = Expect(c, left @ right.T, atol=1e-6 * abs(left) @ abs(right).T)
    yield Case("one tile", [Launch((1, 1, 1), [a, b, *scales, c, None, None])], [expect])
