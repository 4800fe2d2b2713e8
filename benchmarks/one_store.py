"""A kernel that stores one number, for workspaces with very many rows."""

from dataclasses import dataclass

from krepro.authoring.llvm import LlvmKernel


@dataclass(frozen=True)
class Spec:
    n: int


def build(spec: Spec, arch: str) -> LlvmKernel:
    body = f"store i32 {spec.n}, ptr addrspace(1) %p ret void"
    return LlvmKernel(f"define amdgpu_kernel void @k(ptr addrspace(1) %p) {{ {body} }}", "k")
