"""AMDGPU code objects: what the ELF header and the metadata note say of the kernels inside.

The format: https://llvm.org/docs/AMDGPUUsage.html#elf-code-object
"""

import functools
import struct
from dataclasses import dataclass, replace
from typing import Any

import msgpack

from krepro.common import Json
from krepro.common.kernel import Argument, Kernel
from krepro.errors import FormatError
from krepro.formats import bundle, elf
from krepro.formats.amdgpu import BY_MACHINE, Target, fixed_features
from krepro.formats.json_text import member

LARGEST_OBJECT = 2 << 30  # hipDNN's own limit
LARGEST_METADATA = 16 << 20

_EM_AMDGPU = 224
_ELFOSABI_AMDGPU_HSA = 64
_ET_DYN = 3
_EF_AMDGPU_MACH = 0xFF
_GENERIC_VERSION_SHIFT = 24
_METADATA_NOTE = (b"AMDGPU", 32)
_DESCRIPTOR = struct.Struct("<II")  # its first fields: the fixed sizes of LDS and of scratch
_RESOURCES = {
    "kernarg_segment_size": ".kernarg_segment_size",
    "lds_bytes": ".group_segment_fixed_size",
    "scratch_bytes": ".private_segment_fixed_size",
    "most_threads": ".max_flat_workgroup_size",
    "vgprs": ".vgpr_count",
    "agprs": ".agpr_count",
    "sgprs": ".sgpr_count",
    "vgpr_spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
    "wave_size": ".wavefront_size",
}
RESOURCES = tuple(_RESOURCES)


@dataclass(frozen=True, slots=True)
class CodeObject:
    """A linked ELF file of kernels for one target."""

    target: Target
    version: int
    generic_version: int
    kernels: tuple[Kernel, ...]
    loadable: frozenset[str]  # the kernels whose descriptor symbol it exports
    metadata: Json
    # The xnack and sramecc settings that each of its variants needs. None at all means "any".
    features: tuple[str, ...]

    def kernel(self, symbol: str) -> Kernel | None:
        return next((kernel for kernel in self.kernels if kernel.symbol == symbol), None)


def unwrap(content: bytes) -> elf.Elf:
    """The ELF file, or the first of an offload bundle."""
    return elf.read(_items(content)[0])


def read(content: bytes) -> CodeObject:
    """A bundle may hold variants of one object for several settings of xnack and sramecc."""
    first, *others = (_read_elf(elf.read(item)) for item in _items(content))
    if not others:
        return first
    if any(other.target != first.target for other in others):
        raise FormatError("is a bundle of objects for several processors")
    variants = ["".join(each.features) for each in (first, *others)]
    if len(set(variants)) < len(variants):
        raise FormatError(f"is a bundle with two objects for {first.target.name}")
    if any(_interface(other) != _interface(first) for other in others):
        raise FormatError(
            f"is a bundle whose variants for {first.target.name} hold different kernels"
        )
    return replace(first, features=tuple(sorted(variants)))


def _items(content: bytes) -> list[bytes]:
    items = bundle.device_objects(content)
    if not items:
        raise FormatError("is a bundle with no AMDGPU object")
    return items


def _interface(code: CodeObject) -> dict[str, tuple[Argument, ...]]:
    return {
        kernel.symbol: kernel.arguments for kernel in code.kernels if kernel.symbol in code.loadable
    }


def _read_elf(file: elf.Elf) -> CodeObject:
    header = file.header
    if header.machine != _EM_AMDGPU or header.os_abi != _ELFOSABI_AMDGPU_HSA:
        raise FormatError("is an ELF file, but not an AMDGPU HSA code object")
    if header.type != _ET_DYN:
        raise FormatError("is not linked; link it with `ld.lld -shared`")
    version = header.abi_version + 2
    if not 4 <= version <= 6:
        raise FormatError(f"is code object version {version}; krepro reads 4 to 6")
    # `amdhsa.target` is absent from hand-written objects. The runtime goes by the flags, too.
    machine = header.flags & _EF_AMDGPU_MACH
    if machine not in BY_MACHINE:
        raise FormatError(f"is for an unknown processor, 0x{machine:02x}; upgrade krepro")

    metadata = _metadata(file)
    exported = file.exported_symbols()
    kernels = []
    loadable = set()
    for entry in metadata["amdhsa.kernels"]:
        kernel = _kernel(entry)
        if descriptor := exported.get(str(entry.get(".symbol"))):
            loadable.add(kernel.symbol)
            kernel = _as_launched(kernel, file.data_at(descriptor, _DESCRIPTOR.size))
        kernels.append(kernel)
    return CodeObject(
        target=BY_MACHINE[machine],
        version=version,
        generic_version=header.flags >> _GENERIC_VERSION_SHIFT,
        kernels=tuple(kernels),
        loadable=frozenset(loadable),
        metadata=metadata,
        features=tuple(filter(None, [fixed_features(header.flags)])),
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
    for note in file.notes():
        if (note.owner, note.type) == _METADATA_NOTE:
            document = _unpacked(note.data)
            kernels += member(document, "amdhsa.kernels", list)
            merged |= document
    if not kernels:
        raise FormatError("has no kernel in its metadata")
    return merged | {"amdhsa.kernels": kernels}


def _unpacked(data: bytes) -> Any:
    if len(data) > LARGEST_METADATA:
        raise FormatError(f"has more than {LARGEST_METADATA >> 20} MiB of metadata")
    try:
        return msgpack.unpackb(data, strict_map_key=False)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise FormatError("has a metadata note that is not MessagePack") from None


def _kernel(entry: Any) -> Kernel:
    symbol = member(entry, ".name", str)
    try:
        listed = tuple(map(_argument_fields, entry.get(".args", ())))
        arguments = _arguments(listed)
    except (KeyError, TypeError):
        raise FormatError(f"has malformed arguments in the metadata of {symbol}") from None

    block = entry.get(".reqd_workgroup_size") or []
    resources = {name: entry.get(key, 0) for name, key in _RESOURCES.items()}
    if not (isinstance(block, list) and _are_integers(*block, *resources.values())):
        raise FormatError(f"has sizes that are not integers in the metadata of {symbol}")
    return Kernel(symbol, arguments, tuple(block) or None, **resources)


def _argument_fields(item: Any) -> tuple[Any, ...]:
    return item[".value_kind"], item[".size"], item[".offset"], item.get(".name", "")


@functools.lru_cache(maxsize=256)  # an op's objects mostly share one list
def _arguments(listed: tuple[tuple[Any, ...], ...]) -> tuple[Argument, ...]:
    arguments = []
    for kind, size, offset, name in listed:
        if not (isinstance(kind, str) and isinstance(name, str) and _are_integers(size, offset)):
            raise TypeError
        if not kind.startswith("hidden_"):
            arguments.append(Argument(kind, size, offset, name or None))
    return tuple(arguments)


def _are_integers(*values: object) -> bool:
    return set(map(type, values)) == {int}
