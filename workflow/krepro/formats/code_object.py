"""Read the target and the kernels of an AMDGPU code object, from its ELF header and metadata.

Specification: https://llvm.org/docs/AMDGPUUsage.html#elf-code-object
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

MAX_OBJECT_BYTES = 2 << 30  # hipDNN's own limit
MAX_METADATA_BYTES = 16 << 20

_EM_AMDGPU = 224
_ELFOSABI_AMDGPU_HSA = 64
_ET_DYN = 3
_EF_AMDGPU_MACH = 0xFF
_FLAGS_OFFSET = 48
_GENERIC_VERSION_SHIFT = 24
_METADATA_NOTE = (b"AMDGPU", 32)
_DESCRIPTOR = struct.Struct("<I I 48x H")  # the sizes of LDS and scratch, and the code properties
_USES_DYNAMIC_STACK = 1 << 11  # of the code properties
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
    # The xnack and sramecc settings that each variant needs. An empty tuple means "any".
    features: tuple[str, ...]

    def kernel(self, symbol: str) -> Kernel | None:
        """Return the kernel with this symbol, or None."""
        return next((kernel for kernel in self.kernels if kernel.symbol == symbol), None)


def is_for_amdgpu(head: bytes) -> bool:
    """Return whether the first bytes of a file are those of an ELF file for an AMD GPU."""
    return head.startswith(elf.MAGIC) and head[18:20] == _EM_AMDGPU.to_bytes(2, "little")


def machine_of(head: bytes) -> int | None:
    """Return the processor's number in the first bytes of a code object, or None for another file."""
    return head[_FLAGS_OFFSET] if is_for_amdgpu(head) and len(head) > _FLAGS_OFFSET else None


def target_of(head: bytes) -> Target | None:
    """Return the target in the first bytes of a code object, or None if they name no known one."""
    return BY_MACHINE.get(machine_of(head) or 0)


def has_no_kernels(content: bytes) -> bool:
    """Return whether a linked code object has no kernel, by its metadata and by its symbols alike.

    Clang makes such an object for each HIP source that has only host code.
    """
    try:
        file = elf.read(content)
        notes = [note for note in file.notes() if (note.owner, note.type) == _METADATA_NOTE]
        return (
            file.header.type == _ET_DYN
            and bool(notes)
            and not any(name.endswith(".kd") for name in file.exported_symbols())
            and not any(member(_unpack_note(note.data), "amdhsa.kernels", list) for note in notes)
        )
    except FormatError:
        return False


def unwrap(content: bytes) -> elf.Elf:
    """Return an object's ELF file. For an offload bundle, return its first AMDGPU object."""
    return elf.read(device_objects(content)[0])


def read(content: bytes) -> CodeObject:
    """Parse a code object, or an offload bundle of variants of one code object.

    The variants of a bundle must have the same target and kernels, and differ in their settings of
    xnack and sramecc.
    """
    first, *others = (_read_elf(elf.read(item)) for item in device_objects(content))
    if not others:
        return first
    if any(other.target != first.target for other in others):
        raise FormatError("is a bundle of objects for several processors")
    variants = ["".join(variant.features) for variant in (first, *others)]
    if len(set(variants)) < len(variants):
        raise FormatError(f"is a bundle with two objects for {first.target.name}")
    if any(_interface(other) != _interface(first) for other in others):
        raise FormatError(
            f"is a bundle whose variants for {first.target.name} hold different kernels"
        )
    return replace(first, features=tuple(sorted(variants)))


def device_objects(content: bytes) -> list[bytes]:
    """Return the content of each AMDGPU object in a file. Raises FormatError if it has none."""
    items = bundle.device_objects(content)
    if not items:
        raise FormatError("is a bundle with no AMDGPU object")
    return items


def _interface(code: CodeObject) -> dict[str, tuple[Argument, ...]]:
    """Return the arguments of each loadable kernel, by symbol."""
    loadable = [kernel for kernel in code.kernels if kernel.symbol in code.loadable]
    return {kernel.symbol: kernel.arguments for kernel in loadable}


def _read_elf(file: elf.Elf) -> CodeObject:
    """Validate one ELF file as a code object, and parse it."""
    header = file.header
    if header.machine != _EM_AMDGPU or header.os_abi != _ELFOSABI_AMDGPU_HSA:
        raise FormatError("is an ELF file, but not an AMDGPU HSA code object")
    if header.type != _ET_DYN:
        raise FormatError("is not linked; link it with `ld.lld -shared`")
    version = header.abi_version + 2
    if not 4 <= version <= 6:
        raise FormatError(f"is code object version {version}; krepro reads 4 to 6")
    # Hand-written objects lack `amdhsa.target`, so the flags decide, as they do for the runtime.
    machine = header.flags & _EF_AMDGPU_MACH
    if machine not in BY_MACHINE:
        raise FormatError(f"is for an unknown processor, 0x{machine:02x}; upgrade krepro")

    metadata = _read_metadata(file)
    exported = file.exported_symbols()
    kernels = []
    loadable = set()
    for entry in metadata["amdhsa.kernels"]:
        kernel = _read_kernel(entry)
        if descriptor := exported.get(str(entry.get(".symbol"))):
            loadable.add(kernel.symbol)
            kernel = _apply_descriptor(kernel, file.data_at(descriptor, _DESCRIPTOR.size))
        kernels.append(kernel)
    features = fixed_features(header.flags)
    return CodeObject(
        target=BY_MACHINE[machine],
        version=version,
        generic_version=header.flags >> _GENERIC_VERSION_SHIFT,
        kernels=tuple(kernels),
        loadable=frozenset(loadable),
        metadata=metadata,
        features=(features,) if features else (),
    )


def _apply_descriptor(kernel: Kernel, descriptor: bytes) -> Kernel:
    """Raise a kernel's needs for LDS, scratch and a stack to those in its kernel descriptor.

    The GPU obeys the descriptor. In assembly the metadata is written by hand, and may claim less.
    """
    lds_bytes, scratch_bytes, properties = (
        _DESCRIPTOR.unpack(descriptor) if descriptor else (0, 0, 0)
    )
    has_stack = bool(properties & _USES_DYNAMIC_STACK)
    if lds_bytes <= kernel.lds_bytes and scratch_bytes <= kernel.scratch_bytes and not has_stack:
        return kernel
    return replace(
        kernel,
        lds_bytes=max(lds_bytes, kernel.lds_bytes),
        scratch_bytes=max(scratch_bytes, kernel.scratch_bytes),
        has_dynamic_stack=has_stack or kernel.has_dynamic_stack,
    )


def _read_metadata(file: elf.Elf) -> Json:
    """Return the merged content of a file's metadata notes.

    A file that was linked from several relocatable files has one note for each of them.
    """
    merged: Json = {}
    kernels: list[Any] = []
    for note in file.notes():
        if (note.owner, note.type) == _METADATA_NOTE:
            document = _unpack_note(note.data)
            kernels += member(document, "amdhsa.kernels", list)
            merged |= document
    if not kernels:
        raise FormatError("has no kernel in its metadata")
    return merged | {"amdhsa.kernels": kernels}


def _unpack_note(data: bytes) -> Any:
    if len(data) > MAX_METADATA_BYTES:
        raise FormatError(f"has more than {MAX_METADATA_BYTES >> 20} MiB of metadata")
    try:
        return msgpack.unpackb(data, strict_map_key=False)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise FormatError("has a metadata note that is not MessagePack") from None


def _read_kernel(entry: Any) -> Kernel:
    """Parse one entry of `amdhsa.kernels`."""
    symbol = member(entry, ".name", str)
    try:
        argument_fields = tuple(map(_argument_fields, entry.get(".args", ())))
        arguments = _explicit_arguments(argument_fields)
    except (KeyError, TypeError):
        raise FormatError(f"has malformed arguments in the metadata of {symbol}") from None

    block = entry.get(".reqd_workgroup_size") or []
    resources = {name: entry.get(key, 0) for name, key in _RESOURCES.items()}
    if not (isinstance(block, list) and _are_integers(*block, *resources.values())):
        raise FormatError(f"has sizes that are not integers in the metadata of {symbol}")
    has_stack = bool(entry.get(".uses_dynamic_stack"))
    return Kernel(symbol, arguments, tuple(block) or None, has_dynamic_stack=has_stack, **resources)


def _argument_fields(item: Any) -> tuple[Any, ...]:
    return item[".value_kind"], item[".size"], item[".offset"], item.get(".name", "")


@functools.lru_cache(maxsize=256)  # Most objects of an op have the same arguments.
def _explicit_arguments(argument_fields: tuple[tuple[Any, ...], ...]) -> tuple[Argument, ...]:
    """Return the arguments that are not hidden. Raises TypeError if any is malformed."""
    arguments = []
    for kind, size, offset, name in argument_fields:
        if not (isinstance(kind, str) and isinstance(name, str) and _are_integers(size, offset)):
            raise TypeError
        if not kind.startswith("hidden_"):
            arguments.append(Argument(kind, size, offset, name or None))
    return tuple(arguments)


def _are_integers(*values: object) -> bool:
    """Return whether all values are integers. A bool does not count as one."""
    return set(map(type, values)) == {int}
