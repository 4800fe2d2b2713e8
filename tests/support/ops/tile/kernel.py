"""A loop of LDS traffic and MFMAs under `iglp.opt(1)`, whose scheduler keeps state in its process."""

from dataclasses import dataclass

from krepro.authoring.llvm import LlvmKernel

STEP = """
  %from{n} = getelementptr <4 x half>, ptr addrspace(1) %row, i32 {offset}
  %loaded{n} = load <4 x half>, ptr addrspace(1) %from{n}
  %mine{n} = getelementptr <4 x half>, ptr addrspace(3) %slot, i32 {offset}
  %theirs{n} = getelementptr <4 x half>, ptr addrspace(3) %other, i32 {offset}
  %a{n} = load <4 x half>, ptr addrspace(3) %theirs{n}
  store <4 x half> %loaded{n}, ptr addrspace(3) %mine{n}
  %sum{m} = call <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(
      <4 x half> %a{n}, <4 x half> %a{n}, <4 x float> %sum{n}, i32 0, i32 0, i32 0)
"""
KERNEL = """
target triple = "amdgcn-amd-amdhsa"
@lds = internal addrspace(3) global [1024 x <4 x half>] undef, align 16
declare i32 @llvm.amdgcn.workitem.id.x()
declare void @llvm.amdgcn.iglp.opt(i32)
declare <4 x float> @llvm.amdgcn.mfma.f32.16x16x16f16(<4 x half>, <4 x half>, <4 x float>, i32, i32, i32)

define amdgpu_kernel void @tile(ptr addrspace(1) %data, i32 %count) {{
entry:
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %neighbour = xor i32 %lane, 1
  %slot = getelementptr <4 x half>, ptr addrspace(3) @lds, i32 %lane
  %other = getelementptr <4 x half>, ptr addrspace(3) @lds, i32 %neighbour
  br label %loop
loop:
  %index = phi i32 [%lane, %entry], [%next, %loop]
  %sum0 = phi <4 x float> [zeroinitializer, %entry], [%sum{steps}, %loop]
  %row = getelementptr <4 x half>, ptr addrspace(1) %data, i32 %index
  call void @llvm.amdgcn.iglp.opt(i32 1)
  {body}
  %next = add i32 %index, 1024
  %more = icmp ult i32 %next, %count
  br i1 %more, label %loop, label %done
done:
  %to = getelementptr <4 x float>, ptr addrspace(1) %data, i32 %lane
  store <4 x float> %sum{steps}, ptr addrspace(1) %to
  ret void
}}
"""


@dataclass(frozen=True)
class Spec:
    steps: int
    options: str = "-O3"


def build_tile(spec: Spec, *, arch):
    body = "".join(STEP.format(n=n, m=n + 1, offset=64 * n) for n in range(spec.steps))
    return LlvmKernel(KERNEL.format(body=body, steps=spec.steps), "tile", spec.options.split())
