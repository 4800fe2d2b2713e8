"""Validate hipBLASLt's `custom.config`, the metadata in which an assembly kernel describes itself.

Specification: `projects/hipblaslt/tensilelite/Tensile/CustomKernels/README.md` in
ROCm/rocm-libraries.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from krepro.common.kernel import Argument, Kernel
from krepro.formats.code_object import CodeObject

_REQUIRED = ("InternalSupportParams.KernArgsVersion",)
_REQUIRED_IF_EXTERNAL = (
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
class _DeclaredArgument:
    """An argument that `CustomKernel.args` declares."""

    type: str
    semantic: str
    padding: int  # the unused bytes after the argument

    @property
    def size(self) -> int:
        return _TYPE_BYTES[self.type]

    def fits(self, actual: Argument) -> bool:
        """Return whether the object's argument has this size, and a pointer is declared as one."""
        is_pointer = actual.kind == "global_buffer"
        return actual.size == self.size and (self.type == "address" or not is_pointer)


def find_problems(code: CodeObject) -> Iterator[str]:
    """Yield a message for each problem in an object's `custom.config`, if it has one."""
    if "custom.config" in code.metadata:
        for problem in _config_problems(code.metadata["custom.config"], code.kernels[0]):
            yield f"custom.config {problem}"


def _find(config: Any, path: str) -> Any:
    """Return the value at a dotted path, or None if it is missing."""
    for key in path.split("."):
        config = config.get(key) if isinstance(config, dict) else None
    return config


def _config_problems(config: Any, kernel: Kernel) -> Iterator[str]:
    is_external = isinstance(config, dict) and "Source" in config
    required = _REQUIRED + _REQUIRED_IF_EXTERNAL if is_external else _REQUIRED
    for path in required:
        if _find(config, path) is None:
            yield f"lacks {path}"
    if not isinstance(_find(config, "Features"), dict | None):
        yield "needs a mapping as Features"
    for key in ("macrotile", "threads"):
        sizes = _find(config, f"CustomKernel.{key}")
        if sizes is not None and not _is_triple(sizes, int):
            yield f"needs three whole numbers as CustomKernel.{key}"
    grid = _find(config, "CustomKernel.grid")
    if grid is not None:
        yield from _grid_problems(grid, _find(config, "GlobalSplitU"))
    arguments = _find(config, "CustomKernel.args")
    if arguments is not None:
        yield from _layout_problems(arguments, kernel)


def _is_triple(value: Any, kind: type) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [kind] * 3


def _grid_problems(grid: Any, split: Any) -> Iterator[str]:
    """Yield the problems of `CustomKernel.grid`, given the value of `GlobalSplitU`."""
    if not (_is_triple(grid, str) and set(grid) <= _TILE_COUNTS | _OTHER_TERMS):
        yield f"needs a grid of three of {', '.join(sorted(_TILE_COUNTS | _OTHER_TERMS))}"
    elif split not in (None, 0, 1) and set(grid) <= _TILE_COUNTS:
        yield (
            f"has GlobalSplitU {split}, but its grid has no split term, so only one slice of each "
            "tile would run; use TilesYGSU"
        )


def _layout_problems(items: Any, kernel: Kernel) -> Iterator[str]:
    """Yield the first mismatch between the declared arguments and the kernel's own.

    An object may list its padding as arguments, or leave gaps. Both are accepted.
    """
    unmatched = {argument.offset: argument for argument in kernel.arguments}
    next_offset = 0
    if not isinstance(items, list):
        items = [None]  # This is reported as a malformed first argument.
    for position, item in enumerate(items):
        declared = _read_argument(item)
        if declared is None:
            yield f"argument {position} needs a semantic and a type, one of {', '.join(_TYPE_BYTES)}"
            return
        end = next_offset + declared.size + declared.padding
        if declared.semantic != "Padding":
            actual = unmatched.pop(next_offset, None)
            if actual is None or not declared.fits(actual):
                there = (
                    f"{actual.kind} of {actual.size} bytes" if actual else "no argument that starts"
                )
                yield (
                    f"puts {declared.semantic} ({declared.type}) at offset {next_offset}, "
                    f"but the object has {there} there"
                )
                return
            next_offset += declared.size
        for offset, actual in list(unmatched.items()):
            is_padding = actual.kind == "by_value" and next_offset <= offset <= end - actual.size
            if is_padding:
                del unmatched[offset]
        next_offset = end

    segment = kernel.kernarg_segment_size
    aligned_segment = segment + -segment % _SEGMENT_ALIGNMENT
    if unmatched:
        yield f"does not declare the object's argument at offset {min(unmatched)}"
    elif next_offset > aligned_segment:
        yield f"declares {next_offset} bytes of arguments, but the object's segment has {segment}"


def _read_argument(item: Any) -> _DeclaredArgument | None:
    """Parse one item of `CustomKernel.args`, or return None if it is malformed."""
    kind = str(_find(item, "type"))
    semantic = _find(item, "semantic")
    padding = _find(item, "padding")
    if padding is None:
        padding = 0
    if kind in _TYPE_BYTES and isinstance(semantic, str) and type(padding) is int and padding >= 0:
        return _DeclaredArgument(kind, semantic, padding)
    return None
