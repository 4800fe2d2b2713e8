"""Three kernels in one object. Each adds to every number, through an LDS array of the same name."""

import os
from dataclasses import dataclass

from rocke.core.ir import KernelDef
from rocke.helpers.compile import KernelModule

KERNEL = """
target triple = "amdgcn-amd-amdhsa"
@lds = internal addrspace(3) global [64 x i32] undef, align 16
declare i32 @llvm.amdgcn.workitem.id.x()
declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.{form}(ptr addrspace(1), i16, {size}, i32)
declare void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32, ptr addrspace(8), i32, i32, i32)

define amdgpu_kernel void @{name}(ptr addrspace(1) %data) #0 {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr i32, ptr addrspace(1) %data, i32 %lane
  %slot = getelementptr i32, ptr addrspace(3) @lds, i32 %lane
  %loaded = load i32, ptr addrspace(1) %from
  store volatile i32 %loaded, ptr addrspace(3) %slot
  %staged = load volatile i32, ptr addrspace(3) %slot
  %sum = add i32 %staged, {amount}
  %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.{form}(
      ptr addrspace(1) %data, i16 0, {size} 256, i32 159744)
  %at = mul i32 %lane, 4
  call void @llvm.amdgcn.raw.ptr.buffer.store.i32(i32 %sum, ptr addrspace(8) %buffer, i32 %at, i32 0, i32 0)
  ret void
}}
attributes #0 = {{ "amdgpu-flat-work-group-size"="64,64" }}
"""


@dataclass
class Spec:
    size: int  # what the last kernel adds
    last_options: str = ""


def adder(name, amount, options=""):
    form, size = ("p1", "i32") if os.environ["ROCKE_LLVM_FLAVOR"] == "llvm20" else ("p8.p1", "i64")
    text = KERNEL.format(name=name, amount=amount, form=form, size=size)
    return KernelDef(name, {"more_options": options.split()}, text)


def build_staged(spec: Spec, *, arch):
    companions = {"merge": adder("merge", 10), "end": adder("end", spec.size, spec.last_options)}
    return KernelModule(adder("start", 1), companions)
