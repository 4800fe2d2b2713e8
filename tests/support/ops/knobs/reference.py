from krepro.authoring.numerics import Case, Expect, Launch, Tensor


def cases(spec, arch):
    for name in ("timed", "only checked"):
        out = Tensor.output("out", [spec.n], "i32")
        yield Case(
            name, [Launch(spec.grid, [out])], [Expect(out, range(spec.n))], timed=name == "timed"
        )
