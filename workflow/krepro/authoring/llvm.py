"""The result type of a rocKE builder that writes LLVM IR itself."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class LlvmKernel:
    """A module of LLVM IR, with the symbol of its kernel and the options to compile it with.

    While a builder runs, the environment variable `ROCKE_LLVM_FLAVOR` says which version of the IR
    the compiler reads, such as `llvm22`.

    Attributes:
        ir: The text of the module.
        symbol: The name of the kernel function, without the `@`. The object's descriptor names
            this kernel.
        options: Command-line options for the compiler, one word in each item. They replace the
            default, so include an optimisation level.
    """

    ir: str
    symbol: str
    options: Sequence[str] = ("-O3",)
