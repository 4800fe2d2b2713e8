"""A thin layer on llvmlite's IR builder: 32-bit index arithmetic, loops, and AMDGPU's intrinsics."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import llvmlite

llvmlite.ir_layer_typed_pointers_enabled = False
from llvmlite import ir  # noqa: E402 - it reads the setting above when imported

I16, I32, I64, F32 = ir.IntType(16), ir.IntType(32), ir.IntType(64), ir.FloatType()
GLOBAL, RESOURCE = ir.PointerType(addrspace=1), ir.PointerType(addrspace=8)
_LDS_SPACE = 3
_RAW_BUFFER_FLAGS = 0x27000
_OUT_OF_BOUNDS = -(1 << 31)  # as a byte offset, past the end of every tensor


class BFloatType(ir.Type):
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BFloatType)

    def __hash__(self) -> int:
        return hash(BFloatType)


class _AnyAttributes(ir.FunctionAttributes):
    """llvmlite admits only the attributes that it knows, and it knows none of AMDGPU's."""

    def add(self, name: str) -> None:
        set.add(self, name)


@dataclass(frozen=True)
class Int:
    """A 32-bit value, or a condition. Division and comparison are unsigned."""

    builder: ir.IRBuilder
    value: ir.Value

    def _apply(self, instruction: Callable[..., ir.Value], other: "Int | int") -> "Int":
        return Int(self.builder, instruction(self.value, raw(other)))

    def __add__(self, other: "Int | int") -> "Int":
        return self._apply(self.builder.add, other)

    def __sub__(self, other: "Int | int") -> "Int":
        return self._apply(self.builder.sub, other)

    def __mul__(self, other: "Int | int") -> "Int":
        return self._apply(self.builder.mul, other)

    def __and__(self, other: "Int") -> "Int":
        return self._apply(self.builder.and_, other)

    def __divmod__(self, other: int) -> tuple["Int", "Int"]:
        return self._apply(self.builder.udiv, other), self._apply(self.builder.urem, other)

    def __lt__(self, other: "Int | int") -> "Int":
        return Int(self.builder, self.builder.icmp_unsigned("<", self.value, raw(other)))


def raw(number: Int | int) -> ir.Value:
    return number.value if isinstance(number, Int) else I32(number)


class Kernel:
    """Elements of either 16-bit type are moved as i16, and typed only where they are computed on."""

    def __init__(
        self, symbol: str, parameters: dict[str, ir.Type], threads: int, lds_elements: int
    ) -> None:
        self._module = ir.Module()
        self._module.triple = "amdgcn-amd-amdhsa"
        signature = ir.FunctionType(ir.VoidType(), list(parameters.values()))
        self._function = ir.Function(self._module, signature, symbol)
        self._function.calling_convention = "amdgpu_kernel"
        self._function.attributes = _AnyAttributes(
            [f'"amdgpu-flat-work-group-size"="{threads},{threads}"']
        )
        self.arguments = dict(zip(parameters, self._function.args, strict=True))
        for name, argument in self.arguments.items():
            argument.name = name
        self.builder = ir.IRBuilder(self._function.append_basic_block("entry"))
        storage = ir.ArrayType(I16, lds_elements)
        self._lds = ir.GlobalVariable(self._module, storage, "tiles", addrspace=_LDS_SPACE)
        self._lds.type = ir.PointerType(addrspace=_LDS_SPACE)  # opaque, like the others
        self._lds.linkage, self._lds.align = "internal", 16
        self._lds.initializer = ir.Constant(storage, ir.Undefined)

    def finish(self) -> str:
        self.builder.ret_void()
        return str(self._module)

    def intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        name = f"llvm.amdgcn.{name}"
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self._module.globals.get(name) or ir.Function(self._module, signature, name)
        return self.builder.call(function, arguments)

    def index(self, name: str) -> Int:
        """Such as `workitem.id.x`."""
        return Int(self.builder, self.intrinsic(name, I32))

    def barrier(self) -> None:
        self.builder.fence("release", "workgroup")
        self.intrinsic("s.barrier", ir.VoidType())
        self.builder.fence("acquire", "workgroup")

    def loop(
        self,
        count: int,
        state: Sequence[ir.Value],
        body: Callable[[Int, list[ir.Value]], list[ir.Value]],
    ) -> list[ir.Value]:
        """Run `state = body(step, state)` at least once, `count` times in all."""
        before, inside = self.builder.block, self._function.append_basic_block("loop")
        self.builder.branch(inside)
        self.builder.position_at_end(inside)
        starts = [I32(0), *state]
        step, *carried = phis = [self.builder.phi(value.type) for value in starts]
        results = body(Int(self.builder, step), carried)
        following = Int(self.builder, step) + 1
        for phi, start, result in zip(phis, starts, [following.value, *results], strict=True):
            phi.add_incoming(start, before)
            phi.add_incoming(result, self.builder.block)
        after = self._function.append_basic_block("after")
        self.builder.cbranch((following < count).value, inside, after)
        self.builder.position_at_end(after)
        return results

    def vector_of(self, elements: Sequence[ir.Value]) -> ir.Value:
        vector = ir.Constant(ir.VectorType(elements[0].type, len(elements)), ir.Undefined)
        for position, element in enumerate(elements):
            vector = self.builder.insert_element(vector, element, I32(position))
        return vector

    def elements_of(self, vector: ir.Value) -> list[ir.Value]:
        return [self.builder.extract_element(vector, I32(n)) for n in range(vector.type.count)]

    def load_lds(self, index: Int, count: int) -> ir.Value:
        return self.builder.load(
            self._lds_address(index), align=2 * count, typ=ir.VectorType(I16, count)
        )

    def store_lds(self, index: Int, vector: ir.Value) -> None:
        self.builder.store(vector, self._lds_address(index), align=2 * vector.type.count)

    def _lds_address(self, index: Int) -> ir.Value:
        return self.builder.gep(self._lds, [index.value], inbounds=True, source_etype=I16)


class Buffer:
    """A tensor behind a bounds-checked descriptor: an invalid access reads zero or is dropped."""

    def __init__(self, kernel: Kernel, name: str) -> None:
        self._kernel = kernel
        size = kernel.arguments[f"{name}_bytes"]
        if os.environ.get("ROCKE_LLVM_FLAVOR") == "llvm20":  # the size has 32 bits before LLVM 22
            intrinsic = "make.buffer.rsrc.p1"
        else:
            intrinsic = "make.buffer.rsrc.p8.p1"
            size = kernel.builder.zext(size, I64)
        fields = (kernel.arguments[name], I16(0), size, I32(_RAW_BUFFER_FLAGS))
        self._resource = kernel.intrinsic(intrinsic, RESOURCE, *fields)

    def load(self, index: Int, is_valid: Int, count: int) -> list[ir.Value]:
        kind, suffix = (I16, "i16") if count == 1 else (ir.VectorType(I16, count), f"v{count}i16")
        value = self._kernel.intrinsic(
            f"raw.ptr.buffer.load.{suffix}", kind, *self._at(index, is_valid)
        )
        return [value] if count == 1 else self._kernel.elements_of(value)

    def store(self, index: Int, is_valid: Int, elements: Sequence[ir.Value]) -> None:
        count = len(elements)
        value = elements[0] if count == 1 else self._kernel.vector_of(elements)
        name = "raw.ptr.buffer.store." + ("i16" if count == 1 else f"v{count}i16")
        self._kernel.intrinsic(name, ir.VoidType(), value, *self._at(index, is_valid))

    def _at(self, index: Int, is_valid: Int) -> tuple[ir.Value, ...]:
        offset = self._kernel.builder.select(is_valid.value, (index * 2).value, I32(_OUT_OF_BOUNDS))
        return self._resource, offset, I32(0), I32(0)
