from krepro.authoring.numerics import Case, Expect, Launch, Tensor


def cases(spec, arch):
    out = Tensor("out", [0] * 64, "i32")
    launches, expected = {
        "grid_dim": ([Launch((1, 3, 1), [out], host={"threads": 96})], 3096),
        "then_fails": ([Launch((1, 1, 1), [out])], 1),
        "two": ([Launch((1, 1, 1), [out], kernel=number) for number in range(3)], 3),
    }[spec.way]
    rest = 2 if spec.way == "two" else 0
    yield Case("once", launches, [Expect(out, [expected] + [rest] * 63)])
