from dataclasses import dataclass

from rocke.core.ir import KernelDef


@dataclass
class Spec:
    size: int


def build_empty(spec: Spec, *, arch):
    return KernelDef(f"empty_{spec.size}", {"mfma_vgpr_form": True})
