"""Find the installed wheel that holds LLVM's disassembler, for lint and the machine engine."""

import functools
import importlib.metadata

DISASSEMBLER = "rocm-bindings-compiler"


def find_disassembler() -> importlib.metadata.Distribution | None:
    """Return the installed package that holds LLVM's disassembler, or None.

    krepro depends on that package only on the platforms for which it has a wheel.
    """
    return next(iter(importlib.metadata.distributions(name=DISASSEMBLER)), None)


@functools.cache
def find_llvm() -> str | None:
    """Return the path of that package's LLVM library, or None if the package is not installed."""
    wheel = find_disassembler()
    return str(wheel.locate_file("rocm/bindings/llvm/libLLVM.so")) if wheel else None
