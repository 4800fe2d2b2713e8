"""Find the GPU code in a host's shared library, executable or object file.

Clang keeps that code in sections of its own:
https://clang.llvm.org/docs/OffloadingDesign.html and https://clang.llvm.org/docs/ClangOffloadBundler.html.
A program that calls `hipModuleLoadData` has it among its constants instead.
"""

import enum
import heapq
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from krepro.errors import FormatError
from krepro.formats import bundle, elf

WINDOWS_MAGIC = b"MZ"
MACH_O_MAGIC = b"\xcf\xfa\xed\xfe"
# A COFF object has no magic number. It starts with its machine, and has no optional header. A member
# of an import library and a "big" object have a signature before their version and machine.
_COFF_MACHINE = rb"(?:\x64\x86|\x4c\x01|\x64\xaa|\x41\xa6|\xc4\x01)"
_COFF = re.compile(
    _COFF_MACHINE + rb".{14}\x00\x00|\x00\x00\xff\xff[\x00-\x02]\x00" + _COFF_MACHINE, re.DOTALL
)


class Kind(enum.Enum):
    """What a section holds."""

    BUNDLES = enum.auto()  # offload bundles, one after another
    ITEM = enum.auto()  # one item of a bundle, whose triple ends the section's name
    IMAGES = enum.auto()  # LLVM's offload binaries, one after another
    ELSEWHERE = enum.auto()  # nothing, since ROCm's build has moved the code into kpack archives


class DeviceSection(NamedTuple):
    """A section that holds GPU code, or that once did."""

    kind: Kind
    start: int
    end: int
    triple: bytes = b""

    @property
    def stands_for_code(self) -> bool:
        """Whether it shows that the binary has GPU code, here or elsewhere."""
        is_filled = self.end > self.start and not self.triple.startswith(b"host-")
        return is_filled or self.kind is Kind.ELSEWHERE


_KINDS = {b".hip_fatbin": Kind.BUNDLES, b".llvm.offloading": Kind.IMAGES}
_KPACK_REFERENCE = b".rocm_kpack_ref"
_WINDOWS_KPACK_REFERENCE = re.compile(rb"\.kpackrf")
_WINDOWS_HEADERS_BYTES = 4096

# Each pattern takes in enough of a header not to match the bare magic number, which every program
# that reads the format has among its strings.
_EMBEDDED = (
    re.compile(rb"\x7fELF\x02\x01\x01\x40.\x00{7}[\x01\x03]\x00\xe0\x00\x01\x00{3}", re.DOTALL),
    re.compile(bundle.MAGIC + rb"..\x00{6}.{17}\x00{7}(?:host|hip|hcc|openmp)", re.DOTALL),
    re.compile(rb"CCOB[\x01-\x09]\x00(?:\x00\x00.{12,24}\x78|\x01\x00.{12,24}\x28\xb5)", re.DOTALL),
    re.compile(rb"KPAK[\x01-\x09]\x00{3}.{5}\x00{51}", re.DOTALL),
)

_IMAGE_MAGIC = b"\x10\xff\x10\xad"
_IMAGE_HEADER = struct.Struct("<4s I Q Q 8x")  # magic, version, size, and the entry's offset
_IMAGE_ENTRY = struct.Struct("<8x Q Q Q Q")  # offset and count of strings; offset and size of code
_IMAGE_STRING = struct.Struct("<Q Q")  # the offsets of a key and of its value
_MAX_IMAGE_STRINGS = 256


def is_coff(head: bytes) -> bool:
    """Return whether a file starts like an object file for Windows."""
    return bool(_COFF.match(head))


def device_sections(content: memoryview) -> list[DeviceSection]:
    """Return the sections of GPU code, by offset. Only a 64-bit little-endian ELF file has any."""
    if content[: len(WINDOWS_MAGIC)] == WINDOWS_MAGIC:
        reference = _WINDOWS_KPACK_REFERENCE.search(content, 0, _WINDOWS_HEADERS_BYTES)
        return [DeviceSection(Kind.ELSEWHERE, 0, 0)] if reference else []
    if not elf.is_64_bit_little_endian(content):
        return []

    found = []
    is_split = is_debug_file = False
    for name, section in elf.scan_sections(content):
        start, end = section.offset, section.offset + section.size
        is_absent = section.type == elf.SectionType.NO_BITS
        if name == b".text":
            is_debug_file = is_absent
        elif name == _KPACK_REFERENCE or (is_absent and name in _KINDS):
            is_split = True
        elif name in _KINDS:
            found.append(DeviceSection(_KINDS[name], start, end))
        elif name.startswith(bundle.MAGIC) and not is_absent:
            found.append(DeviceSection(Kind.ITEM, start, end, name.removeprefix(bundle.MAGIC)))
    # A separate debug file keeps the headers of the loaded sections, and none of their bytes.
    if is_split and not is_debug_file:
        # The split leaves the partial pages at both ends of `.hip_fatbin` behind.
        found = [one._replace(kind=Kind.ELSEWHERE) for one in found] or [
            DeviceSection(Kind.ELSEWHERE, 0, 0)
        ]
    if sum(one.end - one.start for one in found) > len(content):
        raise FormatError("has sections that overlap")
    return sorted(found, key=lambda one: one.start)


def embedded_offsets(content: memoryview) -> Iterator[int]:
    """Yield each offset at which a code object, a bundle or a kpack archive starts, in order."""
    # A pattern with a constant prefix is searched many times faster than an alternation.
    return heapq.merge(*(map(re.Match.start, pattern.finditer(content)) for pattern in _EMBEDDED))


def offload_images(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the triple, spelled as in a bundle, and the code of each of LLVM's offload binaries."""
    while content:
        try:
            magic, version, size, entry = _IMAGE_HEADER.unpack_from(content)
            if magic != _IMAGE_MAGIC or not _IMAGE_HEADER.size <= size <= len(content):
                raise FormatError("has an offload binary that is damaged")
            if version != 1:
                raise FormatError(f"has an offload binary of version {version}; upgrade krepro")
            binary = content[:size]
            table, count, start, length = _IMAGE_ENTRY.unpack_from(binary, entry)
            if start + length > size or count > _MAX_IMAGE_STRINGS:
                raise FormatError("has an offload binary that is damaged")
            pairs = (
                _IMAGE_STRING.unpack_from(binary, table + number * _IMAGE_STRING.size)
                for number in range(count)
            )
            strings = {_string(binary, key): _string(binary, value) for key, value in pairs}
        except (struct.error, OverflowError):
            raise FormatError("has an offload binary that is cut short") from None
        triple = b"offload-%s--%s" % (strings.get(b"triple", b""), strings.get(b"arch", b""))
        yield triple, binary[start : start + length]
        content = content[bundle.skip_zeros(content, size) :]


def _string(content: memoryview, offset: int) -> bytes:
    return bytes(content[offset : offset + 256]).partition(b"\0")[0]
