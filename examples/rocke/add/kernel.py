"""total = a + b in f32, with one thread for each of n elements."""

from dataclasses import dataclass

from llvmlite import ir

from krepro.authoring.llvm import LlvmKernel

I32, GLOBAL = ir.IntType(32), ir.PointerType(addrspace=1)


@dataclass(frozen=True)
class Spec:
    threads: int


def build_add(spec: Spec, *, arch: str) -> LlvmKernel:
    module = ir.Module()
    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), [GLOBAL] * 3 + [I32]), "add")
    kernel.calling_convention = "amdgpu_kernel"
    for argument, name in zip(kernel.args, ("a", "b", "total", "n"), strict=True):
        argument.name = name
    *pointers, n = kernel.args
    code = ir.IRBuilder(kernel.append_basic_block())
    workgroup, thread = (
        code.call(ir.Function(module, ir.FunctionType(I32, []), f"llvm.amdgcn.{name}.id.x"), [])
        for name in ("workgroup", "workitem")
    )
    index = code.add(code.mul(workgroup, I32(spec.threads)), thread)
    with code.if_then(code.icmp_unsigned("<", index, n)):
        a, b, total = (code.gep(each, [index], source_etype=ir.FloatType()) for each in pointers)
        code.store(
            code.fadd(code.load(a, typ=ir.FloatType()), code.load(b, typ=ir.FloatType())), total
        )
    code.ret_void()
    return LlvmKernel(str(module), symbol="add")
