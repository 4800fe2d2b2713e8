"""AMDGPU code objects: what the ELF header and the metadata note say of the kernels inside."""

import functools
import operator
import struct
from dataclasses import dataclass, replace
from typing import Any

import msgpack

from krepro.common import Json
from krepro.common.kernel import Argument, Kernel
from krepro.errors import FormatError
from krepro.formats import bundle, elf
from krepro.formats.amdgpu import BY_MACHINE, Target
from krepro.formats.json_text import member

LARGEST_OBJECT = 2 << 30  # hipDNN's own limit
LARGEST_METADATA = 16 << 20

_AMDGPU_MACHINE, _HSA, _SHARED_OBJECT = 224, 64, 3
_METADATA_NOTE = (b"AMDGPU", 32)
_DESCRIPTOR = struct.Struct("<II")  # its first fields: the fixed sizes of LDS and of scratch
_RESOURCES = {
    "kernarg_segment_size": ".kernarg_segment_size",
    "lds_bytes": ".group_segment_fixed_size",
    "scratch_bytes": ".private_segment_fixed_size",
    "vgprs": ".vgpr_count",
    "sgprs": ".sgpr_count",
    "vgpr_spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
    "wave_size": ".wavefront_size",
}
RESOURCES = tuple(_RESOURCES)
_ARGUMENT_FIELDS = operator.itemgetter(".value_kind", ".size", ".offset", ".name")
_UNNAMED = {".name": ""}


@dataclass(frozen=True, slots=True)
class CodeObject:
    target: Target
    version: int
    generic_version: int
    kernels: tuple[Kernel, ...]
    loadable: frozenset[str]  # the kernels whose descriptor symbol it exports
    metadata: Json

    def kernel(self, symbol: str) -> Kernel | None:
        return next((kernel for kernel in self.kernels if kernel.symbol == symbol), None)


def unwrap(content: bytes) -> elf.Elf:
    items = bundle.device_objects(content)
    if len(items) != 1:
        raise FormatError(f"is a bundle of {len(items)} AMDGPU objects instead of one")
    return elf.read(items[0])


def read(content: bytes) -> CodeObject:
    file = unwrap(content)
    if file.machine != _AMDGPU_MACHINE or file.os_abi != _HSA:
        raise FormatError("is an ELF file, but not an AMDGPU HSA code object")
    if file.type != _SHARED_OBJECT:
        raise FormatError("is not linked; link it with `ld.lld -shared`")
    version = file.abi_version + 2
    if not 4 <= version <= 6:
        raise FormatError(f"is code object version {version}; krepro reads 4 to 6")
    # `amdhsa.target` is absent from hand-written objects. The runtime goes by the flags, too.
    target = BY_MACHINE.get(file.flags & 0xFF)
    if target is None:
        raise FormatError(f"is for an unknown processor, 0x{file.flags & 0xFF:02x}; upgrade krepro")
    metadata = _metadata(file)
    exported = file.exported_symbols()
    kernels, loadable = [], set()
    for entry in metadata["amdhsa.kernels"]:
        kernel = _kernel(entry)
        if descriptor := exported.get(str(entry.get(".symbol"))):
            loadable.add(kernel.symbol)
            kernel = _as_launched(kernel, file.data_at(descriptor, _DESCRIPTOR.size))
        kernels.append(kernel)
    generic_version = file.flags >> 24
    return CodeObject(
        target, version, generic_version, tuple(kernels), frozenset(loadable), metadata
    )


def _as_launched(kernel: Kernel, descriptor: bytes) -> Kernel:
    """The GPU obeys the kernel descriptor. In assembly, the note is written by hand and may say less."""
    lds_bytes, scratch_bytes = _DESCRIPTOR.unpack(descriptor) if descriptor else (0, 0)
    if lds_bytes <= kernel.lds_bytes and scratch_bytes <= kernel.scratch_bytes:
        return kernel
    return replace(
        kernel,
        lds_bytes=max(lds_bytes, kernel.lds_bytes),
        scratch_bytes=max(scratch_bytes, kernel.scratch_bytes),
    )


def _metadata(file: elf.Elf) -> Json:
    """Linking several relocatable files leaves one note for each, so they are merged."""
    merged: Json = {}
    kernels: list[Any] = []
    for owner, kind, data in file.notes():
        if (owner, kind) == _METADATA_NOTE:
            if len(data) > LARGEST_METADATA:
                raise FormatError(f"has more than {LARGEST_METADATA >> 20} MiB of metadata")
            try:
                note = msgpack.unpackb(data, strict_map_key=False)
            except (ValueError, TypeError, msgpack.UnpackException):
                raise FormatError("has a metadata note that is not MessagePack") from None
            kernels += member(note, "amdhsa.kernels", list)
            merged |= note
    if not kernels:
        raise FormatError("has no kernel in its metadata")
    return merged | {"amdhsa.kernels": kernels}


def _kernel(entry: Any) -> Kernel:
    symbol = member(entry, ".name", str)
    block = entry.get(".reqd_workgroup_size") or [entry.get(".max_flat_workgroup_size", 0), 1, 1]
    resources = {name: entry.get(key, 0) for name, key in _RESOURCES.items()}
    try:
        arguments = _arguments(
            tuple(map(_ARGUMENT_FIELDS, map(_UNNAMED.__or__, entry.get(".args", ()))))
        )
    except (KeyError, TypeError):
        raise FormatError(f"has malformed arguments in the metadata of {symbol}") from None
    if not isinstance(block, list) or {*map(type, [*block, *resources.values()])} != {int}:
        raise FormatError(f"has sizes that are not integers in the metadata of {symbol}")
    return Kernel(symbol, arguments, tuple(block), **resources)


@functools.lru_cache(maxsize=256)  # an op's objects mostly share one list
def _arguments(items: tuple[tuple[Any, ...], ...]) -> tuple[Argument, ...]:
    if any(tuple(map(type, item)) != (str, int, int, str) for item in items):
        raise TypeError
    return tuple(
        Argument(kind, size, offset, name or None)
        for kind, size, offset, name in items
        if not kind.startswith("hidden_")
    )
