"""hipBLASLt's `custom.config`, by which an assembly kernel describes itself in its metadata."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from krepro.common.kernel import Argument, Kernel
from krepro.formats.code_object import CodeObject

_ALWAYS = ("InternalSupportParams.KernArgsVersion",)
_IF_EXTERNAL = (
    "Source.Origin",
    "Version",
    "Features",
    "ProblemType",
    "MatrixInstruction",
    "CustomKernel.args",
    "CustomKernel.macrotile",
    "CustomKernel.threads",
    "CustomKernel.grid",
)
_TYPE_BYTES = {
    "address": 8, "boolean": 1, "float16": 2, "float32": 4, "float64": 8,
    "int8": 1, "int16": 2, "int32": 4, "int64": 8,
    "uint8": 1, "uint16": 2, "uint32": 4, "uint64": 8,
}  # fmt: skip
_TILE_COUNTS = {"One", "TilesX", "TilesY", "Batch", "TilesXY", "TilesXYBatch"}
_OTHER_TERMS = {
    "TilesYGSU", "TilesXYBatchGSU", "StreamKWithBatch", "StreamKNoBatch", "RocRollerStreamK",
    "PersistentGrid", "PersistentWithBatch", "PersistentNoBatch", "ComputeUnits",
}  # fmt: skip
_SEGMENT_ALIGNMENT = 16


@dataclass(frozen=True)
class _Declared:
    """One of `CustomKernel.args`."""

    type: str
    semantic: str
    padding: int  # after it

    @property
    def size(self) -> int:
        return _TYPE_BYTES[self.type]

    def fits(self, real: Argument) -> bool:
        needs_an_address = real.kind == "global_buffer"
        return real.size == self.size and (self.type == "address" or not needs_an_address)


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


def _layout_faults(items: Any, kernel: Kernel) -> Iterator[str]:
    """An object may list its padding as arguments, or leave gaps. Both fit."""
    unmatched = {argument.offset: argument for argument in kernel.arguments}
    at = 0
    for position, item in enumerate(items if isinstance(items, list) else [None]):
        declared = _declared(item)
        if declared is None:
            yield f"argument {position} needs a semantic and a type, one of {', '.join(_TYPE_BYTES)}"
            return
        end = at + declared.size + declared.padding
        if declared.semantic != "Padding":
            real = unmatched.pop(at, None)
            if real is None or not declared.fits(real):
                found = f"{real.kind} of {real.size} bytes" if real else "no argument that starts"
                yield (
                    f"puts {declared.semantic} ({declared.type}) at offset {at}, "
                    f"but the object has {found} there"
                )
                return
            at += declared.size
        for offset, real in list(unmatched.items()):
            is_padding = real.kind == "by_value" and at <= offset <= end - real.size
            if is_padding:
                del unmatched[offset]
        at = end

    segment = kernel.kernarg_segment_size
    if unmatched:
        yield f"does not declare the object's argument at offset {min(unmatched)}"
    elif at > segment + -segment % _SEGMENT_ALIGNMENT:
        yield f"declares {at} bytes of arguments, but the object's segment has {segment}"


def _declared(item: Any) -> _Declared | None:
    """None if it is malformed."""
    kind = str(_find(item, "type"))
    semantic = _find(item, "semantic")
    padding = _find(item, "padding")
    if padding is None:
        padding = 0
    if kind in _TYPE_BYTES and isinstance(semantic, str) and type(padding) is int and padding >= 0:
        return _Declared(kind, semantic, padding)
    return None
