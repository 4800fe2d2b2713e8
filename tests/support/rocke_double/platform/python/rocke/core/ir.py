from dataclasses import dataclass, field


@dataclass
class KernelDef:
    name: str
    attrs: dict = field(default_factory=dict)
