"""What a rocKE builder returns when it makes LLVM IR itself."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class LlvmKernel:
    """A module of LLVM IR, its kernel's symbol, and the options to compile it with."""

    ir: str
    symbol: str
    options: Sequence[str] = ("-O3",)
