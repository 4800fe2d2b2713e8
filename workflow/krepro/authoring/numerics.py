"""The classes with which an op's reference describes what its kernels must compute.

A reference is the Python file that `reference` names in op.yaml. It defines `cases(spec, arch)`,
which yields one `Case` or more:

    def cases(spec, arch):
        x = Tensor("x", np.random.default_rng(0).normal(size=spec.n), spec.dtype)
        y = Tensor.output("y", [spec.n], spec.dtype)
        launch = Launch(grid=(spec.n // 256, 1, 1), arguments=[x, y, 3.0])
        yield Case("normal values", [launch], [Expect(y, 3 * x[...], rtol=ROUNDING[spec.dtype])])

`krepro numerics` and `krepro tune` call that function once for each object. `arch` is the object's
target, such as `gfx942` or `gfx11-generic`. `spec` is the spec that the op's builder gets. If the op
has no builder, `spec` is a dict of the row's fields, which can also be read as attributes, and for
a prebuilt object it has `file` too. For an object that it cannot check, it raises `NotCovered`.
"""

import math
import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from krepro.authoring.number_types import POISON as POISON
from krepro.authoring.number_types import TYPES
from krepro.authoring.number_types import Array as Array

Triple = tuple[int, int, int]
"""Sizes or coordinates along x, y and z."""

ROUNDING = {
    "bf16": 2.0**-8,
    "f16": 2.0**-11,
    "fp16": 2.0**-11,
    "f32": 2.0**-24,
    "f64": 2.0**-53,
    "fp8": 2.0**-4,
    "fp8_fnuz": 2.0**-4,
    "bf8": 2.0**-3,
    "bf8_fnuz": 2.0**-3,
    "fp4": 2.0**-2,
}
"""The largest relative error of rounding once to each type, as a basis for `Expect.rtol`."""

HAZARDS = ("race", "global-race", "unwaited-lds", "stray-read")
"""The faults that `Case.allow` can permit.

The machine engine otherwise fails a kernel for each of them, even if the results are right.

- `unwaited-lds`: a wave reaches a barrier without having waited for its LDS accesses.
- `race`: any other race in LDS, except a race with a load from memory directly into LDS.
- `global-race`: a race in global memory, between waves or between workgroups.
- `stray-read`: an out-of-bounds read of a buffer or of LDS. If it is allowed, it reads garbage.
"""


def decode(stored: Array, dtype: str) -> Array:
    """Return the float64 values of an array in the stored form of a type, as in `Tensor.stored`."""
    return TYPES[dtype].decode(stored)


def fp8_of(arch: str) -> str:
    """Return the name of the fp8 type that a target's instructions use.

    That is `fp8_fnuz` on gfx942, and `fp8` on the other targets.
    """
    return "fp8_fnuz" if arch.startswith("gfx94") else "fp8"


class Tensor:
    """A contiguous, row-major buffer in device memory, with the values that it starts with.

    A tensor is read-only, and a write to it fails the case, unless the case has an `Expect` for it
    or lists it under `scratch`. Every run of a case starts from the tensor's initial values, and
    never changes this object.

    Args:
        name: What messages call the tensor.
        values: The initial values, which also give the shape. They are rounded to `dtype`.
        dtype: The element type, which is a key of `number_types.TYPES`, such as `bf16`. Values of
            fewer than 8 bits are packed, with the first value in the lowest bits.

    Attributes:
        name: What messages call the tensor.
        dtype: The name of the element type.
        stored: The initial values in their stored form, one array element for each value. For a
            type that NumPy lacks, the elements are bit patterns.

    Raises:
        ValueError: `dtype` is unknown.
    """

    def __init__(self, name: str, values: Array, dtype: str) -> None:
        if dtype not in TYPES:
            raise ValueError(
                f"{name} has the unknown type {dtype!r}; use one of {', '.join(TYPES)}"
            )
        self.name = name
        self.dtype = dtype
        self.stored: Array = TYPES[dtype].encode(values)
        self._blank: Array = None

    @classmethod
    def output(cls, name: str, shape: Sequence[int], dtype: str) -> "Tensor":
        """Return an uninitialised tensor for a kernel to write its results to.

        The first run finds NaN in it, or all bits set if the type has no NaN, so an element that
        the kernel skips is noticed. Later runs find other garbage. If the kernel accumulates into
        its output, create the tensor with initial values instead.

        Args:
            name: What messages call the tensor.
            shape: The extent of each dimension.
            dtype: The name of the element type.
        """
        tensor = cls(name, [0], dtype)
        tensor.stored = tensor._blank = np.broadcast_to(TYPES[dtype].poison()[0], shape)
        return tensor

    @classmethod
    def repeating(cls, name: str, pattern: Array, shape: Sequence[int], dtype: str) -> "Tensor":
        """Return a tensor that is filled by repeating a pattern, as a quick way to a large input.

        Args:
            name: What messages call the tensor.
            pattern: The values to repeat, in row-major order. Choose a prime number of them, so
                that the pattern does not line up with rows or tiles and hide a wrong index.
            shape: The extent of each dimension.
            dtype: The name of the element type.
        """
        tensor = cls(name, pattern, dtype)
        tensor.stored = np.resize(tensor.stored, shape)
        return tensor

    def __getitem__(self, index: Any) -> Array:
        """Return the initial values at a NumPy index, as float64. `x[...]` gives all of them.

        These are the values after rounding, as the kernel sees them, so compute the expected
        results from these.
        """
        return decode(self.stored[index], self.dtype)

    @property
    def is_blank(self) -> bool:
        """Whether the tensor is an uninitialised output, on whose contents no result may depend."""
        return self.stored is self._blank

    @property
    def nbytes(self) -> int:
        """The size of the tensor in device memory, in bytes."""
        return math.ceil(int(self.stored.size) * TYPES[self.dtype].bits / 8)

    @property
    def strides(self) -> tuple[int, ...]:
        """The stride of each dimension, in elements."""
        shape = self.stored.shape
        return tuple(int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))

    def with_layout(self) -> tuple["Tensor", bytes]:
        """Return the two kernel arguments that FlyDSL passes for a tensor with run-time extents.

        The first is the tensor itself. The second is its layout: every extent as an i32, and then
        every stride but the last as an i64. Unpack both into a launch, as in
        `arguments=[*x.with_layout(), 3.0]`.
        """
        shape = self.stored.shape
        return self, struct.pack(f"<{len(shape)}i{len(shape) - 1}q", *shape, *self.strides[:-1])


@dataclass(frozen=True)
class Launch:
    """One launch of a kernel.

    If the object's lock records a launch of the kernel, the grid, the block and the dynamic LDS
    must agree with that record.

    Attributes:
        grid: The number of workgroups along x, y and z.
        arguments: The kernel's arguments in order, without the hidden ones. A `Tensor` is passed
            as its address, and None as a null pointer. An int or a float is packed to the size that
            the object gives the argument, so write `3.0` and not `3` for a floating-point argument.
            Bytes, such as a packed struct, are passed as they are.
        kernel: The index of the kernel to launch, among the object's kernels as its lock lists them.
            The kernels that op.yaml declares come first, in the order of their declaration.
        workgroups: A sample of the grid, as the (x, y, z) of each workgroup to run, for a problem
            that is too large to run in full on the CPU. Limit `Expect.where` to what the sample
            writes. By default, and always on a GPU, every workgroup runs.
        block: The number of threads along x, y and z. The default is the block of the recorded
            launch, or else the only block that the kernel accepts, or one wave if it accepts no
            more. Otherwise, the case fails.
        dynamic_lds: The bytes of dynamic LDS for each workgroup. The default is the amount of the
            recorded launch, or else 0.
        host: The recorded launch's `host` values, by name. These are the values that its grid,
            block or dynamic LDS depend on, but that are not arguments of the kernel.
    """

    grid: Triple
    arguments: Sequence[Tensor | int | float | bytes | None]
    kernel: int = 0
    workgroups: Sequence[Triple] | None = None
    block: Triple | None = None
    dynamic_lds: int | None = None
    host: Mapping[str, int] | None = None


@dataclass(frozen=True)
class Expect:
    """The values that a tensor must hold after a case's launches.

    Each element of `tensor[where]` must be within `atol + rtol * abs(values)` of its expected
    value. Elements that no `Expect` of the case selects must be left unchanged.

    Attributes:
        tensor: The tensor to check. Kernels may write to it.
        values: The expected values, which are broadcast to the shape of `tensor[where]`. An
            infinity must be matched exactly, and a NaN is never matched.
        rtol: The relative tolerance, usually a small multiple of `ROUNDING[tensor.dtype]`.
        atol: The absolute tolerance: one number, or an array with a tolerance for each element.
        where: A NumPy index that selects the elements to check. The default is all of them.
    """

    tensor: Tensor
    values: Array
    rtol: float = 0.0
    atol: Array = 0.0
    where: Any = ...


@dataclass(frozen=True)
class Case:
    """A test of an object: launches that run one after another, and the results that they must give.

    Each case runs at least twice, with other garbage in its uninitialised outputs. On the CPU, the
    second run also has the workgroups and waves in reverse order.

    Attributes:
        name: What messages call the case.
        launches: The launches, which must be in the order of the object's recorded launches. A case
            may leave kernels out, but the cases together must launch every declared or recorded
            kernel.
        expect: The expected results. At least one must be for a tensor that a launch is given.
        scratch: Tensors that the kernels may write to, and whose contents are not checked.
        bitwise: Whether the two runs must give exactly the same bits. Set it for a kernel whose
            results must not depend on the order of its workgroups and waves.
        timed: Whether `krepro tune` times this case. If no case is marked, it times all of them.
        allow: The `HAZARDS` that the kernel is known to have, and that are considered harmless.
            The results are still checked.
    """

    name: str
    launches: Sequence[Launch]
    expect: Sequence[Expect]
    scratch: Sequence[Tensor] = ()
    bitwise: bool = False
    timed: bool = False
    allow: Collection[str] = ()


class NotCovered(Exception):
    """Raise this from `cases`, before any case, for an object that the reference cannot check.

        if spec.dtype == "fp8":
            raise NotCovered("fp8 needs the vendor's scales")

    The object then does not pass. Every check names it in a warning, with the reason.
    """

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
