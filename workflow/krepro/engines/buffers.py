"""The host memory that holds a case's tensors while the case runs."""

import numpy as np

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import Array, Tensor


class Buffer:
    """The bytes of one tensor, laid out as they are in device memory.

    The engines check the bounds of each access, and that only writable buffers are written.
    """

    def __init__(self, name: str, content: Array, *, is_writable: bool) -> None:
        self.name = name
        self.size: int = content.size
        self.is_writable = is_writable  # for a kernel
        self.bytes = content

    @classmethod
    def of(cls, tensor: Tensor, *, is_writable: bool) -> "Buffer":
        """Return a tensor's buffer. Only one that never changes has its values; `fill` sets the others."""
        is_constant = not (is_writable or tensor.is_blank)
        if is_constant and TYPES[tensor.dtype].bits >= 8:
            # An input may be huge, so it is used where it lies.
            content = np.ascontiguousarray(tensor.stored).reshape(-1).view(np.uint8)
            return cls(tensor.name, content, is_writable=False)
        buffer = cls(tensor.name, np.zeros(tensor.nbytes, np.uint8), is_writable=is_writable)
        if is_constant:
            buffer.fill(tensor, codes_of(tensor))
        return buffer

    def fill(self, tensor: Tensor, codes: Array) -> None:
        """Store the bit patterns of a tensor's elements, packing those of fewer than 8 bits."""
        width = TYPES[tensor.dtype].bits
        if width >= 8:
            self.codes(tensor)[...] = codes
        else:
            bits = np.unpackbits(codes.reshape(-1, 1), axis=1, count=width, bitorder="little")
            self.bytes[:] = np.packbits(bits, bitorder="little")

    def codes(self, tensor: Tensor) -> Array:
        """Return the bit pattern that each element has now, in the form that `codes_of` returns.

        The result is a view of the buffer, unless the elements have fewer than 8 bits.
        """
        width, stored = TYPES[tensor.dtype].bits, tensor.stored
        if width >= 8:
            return self.bytes.view(f"u{stored.itemsize}").reshape(stored.shape)
        bits = np.unpackbits(self.bytes, count=stored.size * width, bitorder="little")
        codes = np.packbits(bits.reshape(-1, width), axis=1, bitorder="little")
        return codes.reshape(stored.shape)


def codes_of(tensor: Tensor) -> Array:
    """Return a tensor's initial bit patterns as unsigned integers, so that a NaN equals itself."""
    return tensor.stored.view(f"u{tensor.stored.itemsize}")


def describe_invalid_access(name: str, size: int, offset: int) -> str:
    """Describe where an invalid access lies, as the words that follow "read" or "wrote".

    An invalid access within the bounds is a write to a read-only buffer.
    """
    if offset < 0:
        return f"{-offset} bytes before the start of {name}"
    if offset >= size:
        return f"past the end of {name} ({size} bytes), at byte {offset}"
    return f"to {name}, an input, at byte {offset}"
