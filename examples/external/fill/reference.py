"""What the kernel should give, for `krepro numerics`."""

from collections.abc import Iterator

from krepro.authoring.numerics import Case, Expect, Launch, Tensor


def cases(spec: object, arch: str) -> Iterator[Case]:
    d = Tensor.output("D", [192], "f32")
    launch = Launch(grid=(3, 1, 1), arguments=[d, 2.5], host={"elements": 192})
    yield Case("three workgroups", [launch], [Expect(d, 2.5)])
