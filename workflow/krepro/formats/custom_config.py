"""hipBLASLt's `custom.config`, by which an assembly kernel describes itself in its metadata."""

from collections.abc import Iterator
from typing import Any

from krepro.common.kernel import Kernel
from krepro.formats.code_object import CodeObject

_ALWAYS = ("InternalSupportParams.KernArgsVersion",)
_IF_EXTERNAL: tuple[str, ...] = (
    "Source.Origin",
    "Version",
    "Features",
    "ProblemType",
    "MatrixInstruction",
)
_IF_EXTERNAL += tuple(f"CustomKernel.{key}" for key in ("args", "macrotile", "threads", "grid"))
_TYPE_BYTES = {"address": 8, "boolean": 1, "float16": 2, "float32": 4, "float64": 8}
_TYPE_BYTES |= {f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)}
_TILE_COUNTS = {"One", "TilesX", "TilesY", "Batch", "TilesXY", "TilesXYBatch"}
_OTHER_TERMS = {
    "TilesYGSU",
    "TilesXYBatchGSU",
    "StreamKWithBatch",
    "StreamKNoBatch",
    "RocRollerStreamK",
}
_OTHER_TERMS |= {"PersistentGrid", "PersistentWithBatch", "PersistentNoBatch", "ComputeUnits"}


def faults(code: CodeObject) -> Iterator[str]:
    if "custom.config" in code.metadata:
        for fault in _faults(code.metadata["custom.config"], code.kernels[0]):
            yield f"custom.config {fault}"


def _find(config: Any, path: str) -> Any:
    for key in path.split("."):
        config = config.get(key) if isinstance(config, dict) else None
    return config


def _faults(config: Any, kernel: Kernel) -> Iterator[str]:
    is_external = isinstance(config, dict) and "Source" in config
    for path in _ALWAYS + (_IF_EXTERNAL if is_external else ()):
        if _find(config, path) is None:
            yield f"lacks {path}"
    if not isinstance(_find(config, "Features"), dict | None):
        yield "has Features that are no mapping"
    for key in ("macrotile", "threads"):
        sizes = _find(config, f"CustomKernel.{key}")
        if sizes is not None and not _is_triple(sizes, int):
            yield f"needs three whole numbers as CustomKernel.{key}"
    if (grid := _find(config, "CustomKernel.grid")) is not None:
        yield from _grid_faults(grid, _find(config, "GlobalSplitU"))
    if (arguments := _find(config, "CustomKernel.args")) is not None:
        yield from _layout_faults(arguments, kernel)


def _is_triple(value: Any, kind: type) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [kind] * 3


def _grid_faults(grid: Any, split: Any) -> Iterator[str]:
    if not (_is_triple(grid, str) and set(grid) <= _TILE_COUNTS | _OTHER_TERMS):
        yield f"needs a grid of three of {', '.join(sorted(_TILE_COUNTS | _OTHER_TERMS))}"
    elif split not in (None, 0, 1) and set(grid) <= _TILE_COUNTS:
        yield (
            f"has GlobalSplitU {split}, but its grid has no split term, so only one slice of each "
            "tile would run; use TilesYGSU"
        )


def _layout_faults(declared: Any, kernel: Kernel) -> Iterator[str]:
    """An object may list its padding as arguments, or leave gaps. Both fit."""
    unmatched = {argument.offset: argument for argument in kernel.arguments}
    at = 0
    for position, item in enumerate(declared if isinstance(declared, list) else [None]):
        kind, semantic, padding = (_find(item, key) for key in ("type", "semantic", "padding"))
        padding = 0 if padding is None else padding
        if (
            str(kind) not in _TYPE_BYTES
            or not isinstance(semantic, str)
            or type(padding) is not int
            or padding < 0
        ):
            yield f"argument {position} needs a semantic and a type, one of {', '.join(_TYPE_BYTES)}"
            return
        size = _TYPE_BYTES[kind]
        padding_start, end = at + (semantic != "Padding") * size, at + size + padding
        if semantic != "Padding":
            real = unmatched.pop(at, None)
            if (
                real is None
                or real.size != size
                or (real.kind == "global_buffer" and kind != "address")
            ):
                found = f"{real.kind} of {real.size} bytes" if real else "no argument that starts"
                yield f"puts {semantic} ({kind}) at offset {at}, but the object has {found} there"
                return
        for offset, real in list(unmatched.items()):
            if padding_start <= offset <= end - real.size and real.kind == "by_value":
                del unmatched[offset]
        at = end
    if unmatched:
        yield f"does not declare the object's argument at offset {min(unmatched)}"
    elif at > kernel.kernarg_segment_size + -kernel.kernarg_segment_size % 16:
        yield f"declares {at} bytes of arguments, but the object's segment has {kernel.kernarg_segment_size}"
