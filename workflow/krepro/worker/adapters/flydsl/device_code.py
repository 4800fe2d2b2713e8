"""Merge the launchers' modules into one module of device code that compiles on its own."""

from typing import Any

from krepro.worker.adapters.flydsl.releases import Release
from krepro.worker.errors import BuildError

_DEVICE_LIBRARY_PREFIXES = ("__ocml_", "__ockl_")
# The functions below replace two of ROCm's device library, and their text is compiled into objects.
# They read the hidden arguments, in which the runtime puts one value for each axis: the counts of whole
# workgroups at offset 0, the workgroup's sizes at 12, and the threads of a partial workgroup at 18.
_REPLACEMENT_TEMPLATE = """
llvm.func private @{name}(%axis: i32) -> i64 attributes {{always_inline}} {{
  %start = llvm.call_intrinsic "llvm.amdgcn.implicitarg.ptr"() : () -> !llvm.ptr<4>
  {body}
  llvm.return %result : i64
}}"""
_REPLACEMENT_BODIES = {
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
    """Erase the launchers, and move all device code into the first module.

    A symbol is renamed if an earlier module defines it differently. Return the old and new names of
    those symbols, as one dictionary for each module.
    """
    for module in modules:
        for operation in list(module.body.operations):
            if operation.operation.name == "func.func":
                operation.operation.erase()  # This is the host launcher, which is not shipped.
    merged = _device_block(modules[0])
    renamed: list[dict[str, str]] = [{} for _ in modules]
    for number, module in enumerate(modules[1:], start=1):
        present = {_symbol(operation): _text(operation) for operation in merged.operations}
        # Kernels are compared last, so that the symbols which they use are already renamed.
        for operation in sorted(_device_block(module).operations, key=_is_kernel):
            symbol = _symbol(operation)
            if symbol in present and present[symbol] != _text(operation):
                renamed[number][symbol] = _rename(release, module, operation, f"{symbol}_{number}")
        for operation in list(_device_block(module).operations):
            if _symbol(operation) not in present:
                merged.append(operation)
    return renamed


def replace_device_library_calls(release: Release, lowered: Any) -> None:
    """Let a module compile without ROCm's device libraries, by defining the functions that it calls.

    Only the functions that read the launch's sizes are available. Raise BuildError for any other.
    """
    body = _device_block(lowered)
    declarations = []
    for operation in body.operations:
        if _symbol(operation).startswith(_DEVICE_LIBRARY_PREFIXES):
            declarations.append(operation)
    if missing := sorted(set(map(_symbol, declarations)) - _REPLACEMENT_BODIES.keys()):
        raise BuildError(
            f"calls {', '.join(missing)} of ROCm's device libraries; "
            "name the folder of those libraries under toolchain.device_libs"
        )
    for declaration in declarations:
        symbol = _symbol(declaration)
        name = _rename(release, lowered, declaration, f"krepro{symbol}")
        declaration.operation.erase()
        text = _REPLACEMENT_TEMPLATE.format(name=name, body=_REPLACEMENT_BODIES[symbol])
        definition = release.ir.Module.parse(text, context=release.context)
        body.append(definition.body.operations[0])


def _device_block(module: Any) -> Any:
    """Return the block that holds a module's device code."""
    return module.body.operations[0].regions[0].blocks[0]


def _is_kernel(operation: Any) -> bool:
    return bool(operation.operation.name == "gpu.func")


def _symbol(operation: Any) -> str:
    return str(operation.attributes["sym_name"].value) if "sym_name" in operation.attributes else ""


def _text(operation: Any) -> str:
    return str(operation.operation.get_asm(use_local_scope=True, assume_verified=True))


def _rename(release: Release, module: Any, operation: Any, name: str) -> str:
    """Rename an operation's symbol and all its uses, and return the new name."""
    table = release.ir.SymbolTable
    with release.context:
        for user in _device_block(module).operations:
            table.replace_all_symbol_uses(_symbol(operation), name, user.operation)
        table.set_symbol_name(operation, name)
    return name
