"""Lay a code object out in memory, as a runtime's loader does.

The format: https://llvm.org/docs/AMDGPUUsage.html#relocation-records
"""

from collections.abc import Iterator

from krepro.common.image import Entry, Image
from krepro.common.kernel import Argument
from krepro.errors import FormatError
from krepro.formats import bundle, code_object, elf
from krepro.formats.json_text import member

LARGEST_IMAGE = 256 << 20
_DESCRIPTOR_BYTES = 64
_ABS64, _RELATIVE64 = 3, 13


def images(content: bytes) -> tuple[Image, ...]:
    """One for each variant of a bundle."""
    return tuple(map(_image, bundle.device_objects(content)))


def _image(content: bytes) -> Image:
    file = elf.read(content)
    loaded = [section for section in file.sections if section.flags & elf.SectionFlag.LOADED]
    size = max((section.address + section.size for section in loaded), default=0)
    if size > LARGEST_IMAGE:
        raise FormatError(f"takes more than {LARGEST_IMAGE >> 20} MiB when it is loaded")
    memory = bytearray(size)
    for section in loaded:
        data = file.data(section)
        memory[section.address : section.address + len(data)] = data

    code = [section for section in loaded if section.flags & elf.SectionFlag.CODE]
    if len(code) != 1:
        raise FormatError(f"has {len(code)} sections of code")
    writable = (section.address for section in loaded if section.flags & elf.SectionFlag.WRITABLE)
    parsed = code_object.read(content)
    return Image(
        target=parsed.target.name,
        memory=bytes(memory),
        code=range(code[0].address, code[0].address + code[0].size),
        read_only_size=min(writable, default=size),
        pointers=tuple(_pointers(file, size)),
        entries=tuple(_entries(file, parsed, size)),
    )


def _pointers(file: elf.Elf, size: int) -> Iterator[tuple[int, int]]:
    for relocation, symbol in file.relocations():
        if relocation.type == _RELATIVE64 and relocation.place + 8 <= size:
            yield relocation.place, relocation.addend
        elif relocation.type == _ABS64 and relocation.place + 8 <= size and symbol:
            yield relocation.place, symbol.address + relocation.addend
        else:
            raise FormatError(f"has a relocation of type {relocation.type} that cannot be resolved")


def _entries(file: elf.Elf, parsed: code_object.CodeObject, size: int) -> Iterator[Entry]:
    exported = file.exported_symbols()
    for keys in parsed.metadata["amdhsa.kernels"]:
        descriptor = exported.get(str(keys.get(".symbol")))
        if descriptor is None or descriptor.address + _DESCRIPTOR_BYTES > size:
            continue
        every = (
            Argument(each[".value_kind"], each[".size"], each[".offset"])
            for each in keys.get(".args", ())
        )
        hidden = tuple(each for each in every if each.kind.startswith("hidden_"))
        yield Entry(member(keys, ".name", str), descriptor.address, hidden)
