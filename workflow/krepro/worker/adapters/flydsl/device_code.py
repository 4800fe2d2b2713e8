"""Make one module of device code from the launchers' modules, ready to be compiled alone."""

from typing import Any

from krepro.worker.adapters.flydsl.releases import Release
from krepro.worker.errors import BuildError

_OF_DEVICE_LIBRARIES = ("__ocml_", "__ockl_")
# The runtime puts these among the hidden arguments: three counts of whole workgroups at 0, their
# sizes at 12, and at 18 the threads that are left for one more workgroup.
_HIDDEN_ARGUMENT = """
llvm.func private @{name}(%axis: i32) -> i64 attributes {{always_inline}} {{
  %start = llvm.call_intrinsic "llvm.amdgcn.implicitarg.ptr"() : () -> !llvm.ptr<4>
  {body}
  llvm.return %result : i64
}}"""
_STAND_INS = {
    "__ockl_get_num_groups": """
  %counts = llvm.getelementptr %start[%axis] : (!llvm.ptr<4>, i32) -> !llvm.ptr<4>, i32
  %count = llvm.load %counts invariant : !llvm.ptr<4> -> i32
  %rests = llvm.getelementptr %start[18] : (!llvm.ptr<4>) -> !llvm.ptr<4>, i8
  %place = llvm.getelementptr %rests[%axis] : (!llvm.ptr<4>, i32) -> !llvm.ptr<4>, i16
  %rest = llvm.load %place invariant : !llvm.ptr<4> -> i16
  %zero = llvm.mlir.constant(0 : i16) : i16
  %is_left = llvm.icmp "ne" %rest, %zero : i16
  %one_more = llvm.zext %is_left : i1 to i32
  %all = llvm.add %count, %one_more : i32
  %result = llvm.zext %all : i32 to i64""",
    "__ockl_get_local_size": """
  %sizes = llvm.getelementptr %start[12] : (!llvm.ptr<4>) -> !llvm.ptr<4>, i8
  %place = llvm.getelementptr %sizes[%axis] : (!llvm.ptr<4>, i32) -> !llvm.ptr<4>, i16
  %size = llvm.load %place invariant : !llvm.ptr<4> -> i16
  %result = llvm.zext %size : i16 to i64""",
}


def merge(release: Release, modules: list[Any]) -> list[dict[str, str]]:
    """Move all device code into the first module. Returns each one's symbols that had to be renamed."""
    for module in modules:
        for operation in list(module.body.operations):
            if operation.operation.name == "func.func":
                operation.operation.erase()  # the host launcher, which nobody ships
    whole = _body(modules[0])
    renamed: list[dict[str, str]] = [{} for _ in modules]
    for number, module in enumerate(modules[1:], start=1):
        present = {_symbol(each): _text(each) for each in whole.operations}
        # Kernels come last, so that what they use has its new name by then.
        for operation in sorted(
            _body(module).operations, key=lambda each: each.operation.name == "gpu.func"
        ):
            symbol = _symbol(operation)
            if present.get(symbol, _text(operation)) != _text(operation):
                renamed[number][symbol] = _rename(release, module, operation, f"{symbol}_{number}")
        for operation in list(_body(module).operations):
            if _symbol(operation) not in present:
                whole.append(operation)
    return renamed


def without_device_libraries(release: Release, lowered: Any) -> None:
    """Define the few of their functions that only read the launch, and refuse any other."""
    body = _body(lowered)
    wanted = [each for each in body.operations if _symbol(each).startswith(_OF_DEVICE_LIBRARIES)]
    if missing := sorted({_symbol(each) for each in wanted} - _STAND_INS.keys()):
        raise BuildError(
            f"calls {', '.join(missing)} of ROCm's device libraries; "
            "name them under toolchain.device_libs"
        )
    for declaration in wanted:
        symbol = _symbol(declaration)
        name = _rename(release, lowered, declaration, f"krepro{symbol}")
        declaration.operation.erase()
        text = _HIDDEN_ARGUMENT.format(name=name, body=_STAND_INS[symbol])
        own = release.ir.Module.parse(text, context=release.context)
        body.append(own.body.operations[0])


def _body(module: Any) -> Any:
    return module.body.operations[0].regions[0].blocks[0]


def _symbol(operation: Any) -> str:
    return str(operation.attributes["sym_name"].value) if "sym_name" in operation.attributes else ""


def _text(operation: Any) -> str:
    return str(operation.operation.get_asm(use_local_scope=True, assume_verified=True))


def _rename(release: Release, module: Any, operation: Any, name: str) -> str:
    table = release.ir.SymbolTable
    with release.context:
        for user in _body(module).operations:
            table.replace_all_symbol_uses(_symbol(operation), name, user.operation)
        table.set_symbol_name(operation, name)
    return name
