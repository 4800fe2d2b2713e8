"""What a rocKE builder returns when it makes LLVM IR itself."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class LlvmKernel:
    """A module of LLVM IR, its kernel's symbol, and the options to compile it with.

    The variable `ROCKE_LLVM_FLAVOR` tells a builder which IR its compiler reads, such as `llvm22`.
    """

    ir: str
    symbol: str
    options: Sequence[str] = ("-O3",)
