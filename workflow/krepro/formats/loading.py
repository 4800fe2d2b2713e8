"""Lay a code object out in memory, as a runtime's loader does.

Specification: https://llvm.org/docs/AMDGPUUsage.html#relocation-records
"""

import math
from collections.abc import Iterator

from krepro.common.image import Entry, Image
from krepro.common.kernel import Argument
from krepro.errors import FormatError
from krepro.formats import bundle, code_object, elf
from krepro.formats.json_text import member

MAX_IMAGE_BYTES = 256 << 20
DESCRIPTOR_BYTES = 64
_ABS64, _RELATIVE64 = 3, 13


def images(content: bytes) -> tuple[Image, ...]:
    """Return the memory image of a code object, or of each variant in a bundle."""
    return tuple(load(item)[1] for item in bundle.device_objects(content))


def load(content: bytes) -> tuple[code_object.CodeObject, Image]:
    """Return the metadata and the memory image of one ELF file."""
    parsed = code_object.read(content)
    file = elf.read(content)
    loaded = [section for section in file.sections if section.flags & elf.SectionFlag.LOADED]
    size = max((section.address + section.size for section in loaded), default=0)
    if size > MAX_IMAGE_BYTES:
        raise FormatError(f"takes more than {MAX_IMAGE_BYTES >> 20} MiB when it is loaded")
    memory = bytearray(size)
    for section in loaded:
        data = file.data(section)
        memory[section.address : section.address + len(data)] = data

    code = [section for section in loaded if section.flags & elf.SectionFlag.CODE]
    if len(code) != 1:
        raise FormatError(f"has {len(code)} sections of code")
    writable = (section.address for section in loaded if section.flags & elf.SectionFlag.WRITABLE)
    return parsed, Image(
        target=parsed.target.name,
        memory=bytes(memory),
        code=range(code[0].address, code[0].address + code[0].size),
        read_only_size=min(writable, default=size),
        pointers=tuple(_resolve_relocations(file, size)),
        entries=tuple(_find_entries(file, parsed, size)),
    )


def _resolve_relocations(file: elf.Elf, size: int) -> Iterator[tuple[int, int]]:
    """Yield the address of each pointer in an image of `size` bytes, and the address it holds."""
    for relocation, symbol in file.relocations():
        is_inside = relocation.address + 8 <= size
        if is_inside and relocation.type == _RELATIVE64:
            yield relocation.address, relocation.addend
        elif is_inside and relocation.type == _ABS64 and symbol:
            yield relocation.address, symbol.address + relocation.addend
        else:
            raise FormatError(f"has a relocation of type {relocation.type} that cannot be resolved")


def _find_entries(file: elf.Elf, parsed: code_object.CodeObject, size: int) -> Iterator[Entry]:
    """Yield each kernel whose descriptor is exported and lies inside an image of `size` bytes."""
    exported = file.exported_symbols()
    for kernel in parsed.metadata["amdhsa.kernels"]:
        descriptor = exported.get(str(kernel.get(".symbol")))
        if descriptor is None or descriptor.address + DESCRIPTOR_BYTES > size:
            continue
        hidden = []
        for argument in kernel.get(".args", ()):
            kind = argument[".value_kind"]
            if kind.startswith("hidden_"):
                hidden.append(Argument(kind, argument[".size"], argument[".offset"]))
        symbol, cluster = member(kernel, ".name", str), kernel.get(".cluster_dims", [])
        is_short_list = isinstance(cluster, list) and len(cluster) <= 3
        if not (is_short_list and all(isinstance(size, int) for size in cluster)):
            raise FormatError(f"has a malformed cluster in the metadata of {symbol}")
        yield Entry(symbol, descriptor.address, tuple(hidden), math.prod(cluster))
