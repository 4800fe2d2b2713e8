from dataclasses import dataclass, field


@dataclass
class KernelDef:
    name: str
    attrs: dict = field(default_factory=dict)
    text: str | None = None  # its LLVM IR, in place of the operations that a real one holds
