"""What the kernel should give, for `krepro numerics`."""

from collections.abc import Iterator

from kernel import Spec

from krepro.authoring.numerics import Case, Expect, Launch, Tensor

N = 300


def cases(spec: Spec, arch: str) -> Iterator[Case]:
    a, b = Tensor("a", range(N), "f32"), Tensor("b", [0.5] * N, "f32")
    total = Tensor.output("total", [N], "f32")
    launch = Launch((-(-N // spec.threads), 1, 1), [a, b, total, N])
    yield Case("a ragged length", [launch], [Expect(total, a[...] + b[...])])
