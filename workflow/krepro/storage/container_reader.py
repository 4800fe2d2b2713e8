"""Walk through the containers that one file nests, within limits of size and depth."""

import contextlib
import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, NamedTuple

from krepro.errors import FormatError, KreproError
from krepro.formats import ar, bundle, code_object, elf, host_binary, kpack
from krepro.formats.amdgpu import TARGETS, members_of, processor_of
from krepro.formats.file_kinds import HEAD_BYTES, FileKind, kind_of, may_hold_code
from krepro.model.inner_code import Code, Placement, Unread, Variant
from krepro.model.left_out import LeftOut
from krepro.storage.mapped import Mappings, ViewReader
from krepro.storage.source_tree import (
    OBJECT_SUFFIXES,
)

MAX_DEPTH = 4  # of wheels and static archives inside one another
MAX_PARTS = 200_000
MAX_MEMBER_BYTES = 16 << 30
# All that is unpacked from a file may be this much larger than the file.
MAX_EXPANSION, FREE_BYTES = 256, 256 << 20

_CHUNK_BYTES = 1 << 20
_FOREIGN_CODE = {
    FileKind.BITCODE: "is LLVM bitcode, as -fgpu-rdc and -flto leave it, and no machine code yet; "
    "give the library or the executable that it is linked into",
    FileKind.SPIRV: "is SPIR-V, which is compiled only when it is loaded; "
    "select the other objects with --targets",
    FileKind.THIN_ARCHIVE: "is a thin archive, which only names its members; "
    "give the files that `ar t` lists",
    FileKind.AOTRITON: "is an archive of AOTriton, which krepro cannot open; give its .hsaco files",
}
_SPLIT = (
    "has had its GPU code split out, as into kpack archives; "
    "give those, which ROCm installs in a folder `.kpack`"
)


class TooLargeError(KreproError):
    """A file is past a limit of size or nesting."""


@dataclass(frozen=True)
class _Place:
    """Where the reader is within a file."""

    name: str = ""
    depth: int = 0
    placement: Placement = Placement.NAMED
    library: str | None = None
    must_hold_code: bool = False  # Its name or its container says so.

    def as_library(self) -> "_Place":
        return replace(self, library=self.name) if self.library is None else self

    def __truediv__(self, part: str) -> "_Place":
        name = f"{self.name}/{part}" if self.name else part
        return replace(self, name=name, must_hold_code=_is_object_name(part))


@dataclass
class _Names:
    """Gives the members of one container distinct names: `a.o`, then `a.o~2`."""

    _counts: Counter[str] = field(default_factory=Counter)

    def take(self, name: str) -> str:
        unique = name = name or "unnamed"
        while self._counts[unique]:
            self._counts[name] += 1
            unique = f"{name}~{self._counts[name]}"
        self._counts[unique] = 1
        return unique


class _Item(NamedTuple):
    """The code under one label of a bundle."""

    triple: bytes
    content: memoryview


_Found = Iterator[Code | Unread]


class ContainerReader:
    """One walk through one file, which keeps within the limits."""

    def __init__(
        self, mappings: Mappings, left_out: LeftOut, arches: frozenset[str], file_size: int
    ) -> None:
        self._mappings = mappings
        self._left_out = left_out
        self._arches = arches
        self._most_bytes = FREE_BYTES + MAX_EXPANSION * file_size
        self._bytes = self._parts = 0

    def read_file(self, content: memoryview, file_name: str) -> _Found:
        """Yield what the file holds."""
        return self._read(content, _Place(must_hold_code=_is_object_name(file_name)))

    def _read(self, content: memoryview, place: _Place) -> _Found:
        """Yield what a file of any kind holds."""
        readers: dict[FileKind, Callable[[memoryview, _Place], _Found]] = {
            FileKind.CODE_OBJECT: self._read_object,
            FileKind.BUNDLE: self._read_bundle_file,
            FileKind.KPACK: self._read_kpack,
            FileKind.HOST_BINARY: self._read_host_binary,
            FileKind.ARCHIVE: self._read_archive,
            FileKind.ZIP: self._read_zip,
        }
        kind = kind_of(bytes(content[:HEAD_BYTES]))
        if kind in readers:
            yield from _until_damage(readers[kind](content, place), place)
        elif kind in _FOREIGN_CODE:
            yield Unread(place.name, _FOREIGN_CODE[kind], is_damaged=False)
        else:
            yield Unread(place.name, "is not an ELF file, a bundle or an archive")

    def _read_object(self, content: memoryview, place: _Place) -> _Found:
        if self._is_wanted(content, ""):
            copy = self._copy(content)
            # A file that is itself an object was meant to have kernels, so its reader reports it.
            if not place.name or self._has_kernels(copy):
                yield Code(
                    place.name, [Variant(place.name, copy)], copy, place.placement, place.library
                )

    def _read_bundle_file(self, content: memoryview, place: _Place) -> _Found:
        first, items, end = self._open_bundle(content)
        rest = content[bundle.skip_zeros(content, end) :]
        if bundle.is_bundle(bytes(rest[:HEAD_BYTES])):
            place = replace(place, placement=Placement.LINKED)
            yield from self._read_items(items, place / "bundle1", first)
        else:
            # A file that needs no unpacking is stored as it is, with any padding.
            yield from self._read_items(
                items, place, content if first.obj is content.obj else first
            )
        yield from self._read_bundles(rest, place, itertools.count(2))

    def _read_bundles(self, content: memoryview, place: _Place, numbers: Iterator[int]) -> _Found:
        """Yield the code of bundles that follow one another, as a linker joins them."""
        while content:
            here = place / f"bundle{next(numbers)}"
            try:
                whole, items, end = self._open_bundle(content)
            except FormatError as error:
                cause, separator, repair = str(error).partition("; ")
                cause += ", and so nothing after it was read"
                yield Unread(here.name, cause + separator + repair)
                return
            yield from _until_damage(self._read_items(items, here, whole), here)
            content = content[bundle.skip_zeros(content, end) :]

    def _open_bundle(self, content: memoryview) -> tuple[memoryview, list[_Item], int]:
        """Return the leading bundle, decompressed, with its items and its length in `content`."""
        self._spend(0)
        if content[: len(bundle.COMPRESSED_MAGIC)] == bundle.COMPRESSED_MAGIC:
            size = bundle.decompressed_size(content)
            self._spend(size)
            with self._mappings.spool(size) as spool:
                end = bundle.decompress_into(spool.write, content)
            whole = spool.content
            spans, inner_end = bundle.locate(whole)
            if bundle.skip_zeros(whole, inner_end) < size:
                raise FormatError("is a compressed bundle with more in it than one bundle")
        else:
            spans, end = bundle.locate(content)
            whole = content[:end]
        return whole, [_Item(span.triple, whole[span.start : span.end]) for span in spans], end

    def _read_items(self, items: list[_Item], place: _Place, whole: memoryview | None) -> _Found:
        """Yield a bundle's code by processor. A bundle for one processor stays `whole`."""
        hosts = [item for item in items if item.triple.startswith(b"host-")]
        if whole is not None and len(hosts) == len(items):
            raise FormatError("is a bundle with no AMDGPU object")
        names = _Names()
        groups: dict[int | None, list[tuple[_Place, _Item]]] = {}
        unusable = 0
        for item in items:
            if item.triple.startswith(b"host-"):
                continue
            self._spend(0)
            label = bundle.label_of(item.triple)
            here = place / names.take(label)
            head = bytes(item.content[:HEAD_BYTES])
            if kind_of(head) is FileKind.CODE_OBJECT:
                groups.setdefault(code_object.machine_of(head), []).append((here, item))
                continue
            unusable += bundle.is_for_amdgpu(item.triple)
            if self._is_wanted(item.content, label):
                yield _explain_item(item.triple, head, here.name)

        for group in groups.values():
            wanted = [
                (Variant(here.name, self._copy(item.content)), item.triple)
                for here, item in group
                if self._is_wanted(item.content, bundle.label_of(item.triple))
            ]
            wanted = [pair for pair in wanted if self._has_kernels(pair[0].content)]
            if not wanted:
                continue
            if whole is not None and len(groups) == 1 and not unusable:
                content = self._copy(whole)
            elif len(wanted) == 1:
                content = wanted[0][0].content
            else:
                host_items = [bundle.Item(host.triple, self._copy(host.content)) for host in hosts]
                device_items = [bundle.Item(triple, variant.content) for variant, triple in wanted]
                content = bundle.write([*host_items, *device_items])
            variants = [variant for variant, _ in wanted]
            yield Code(place.name, variants, content, place.placement, place.library, len(groups))

    def _read_kpack(self, content: memoryview, place: _Place) -> _Found:
        archive = kpack.read(content)
        if not archive.entries:
            raise FormatError("is an archive with no object")
        place = replace(self._descend(place), placement=Placement.NAMED)
        names = _Names()
        for entry in archive.entries.values():
            name = f"{entry.key}/{entry.arch}" if len(archive.arches) > 1 else entry.key
            here = place / names.take(name)
            self._spend(min(max(entry.original_size, 0), code_object.MAX_OBJECT_BYTES))
            try:
                extracted = archive.extract(entry)
            except FormatError as error:
                yield Unread(here.name, f"is damaged, as its archive {error}; pack it again")
            else:
                yield from self._read(memoryview(extracted), replace(here, must_hold_code=True))

    def _read_host_binary(self, content: memoryview, place: _Place) -> _Found:
        place = replace(place.as_library(), placement=Placement.LINKED)
        sections = host_binary.device_sections(content)
        parts_before = self._parts
        bundles, images, embedded = (itertools.count(1) for _ in range(3))
        if any(section.kind is host_binary.Kind.ELSEWHERE for section in sections):
            self._spend(0)
            yield Unread(place.name, _SPLIT, is_damaged=False)

        items = []
        position = 0
        for section in sections:
            yield from self._read_embedded(content[position : section.start], place, embedded)
            position = max(position, section.end)
            data = content[section.start : section.end]
            if section.kind is host_binary.Kind.BUNDLES:
                yield from self._read_bundles(data, place, bundles)
            elif section.kind is host_binary.Kind.IMAGES:
                yield from _until_damage(self._read_images(data, place, images), place)
            elif section.kind is host_binary.Kind.ITEM:
                items.append(_Item(section.triple, data))
        yield from self._read_embedded(content[position:], place, embedded)
        yield from self._read_items(items, place, None)
        if self._parts == parts_before:
            if place.must_hold_code:
                raise FormatError("is a host's binary, and not an AMDGPU code object")
            self._left_out.other_files += 1

    def _read_images(self, content: memoryview, place: _Place, numbers: Iterator[int]) -> _Found:
        for triple, image in host_binary.offload_images(content):
            yield from self._read_items(
                [_Item(triple, image)], place / f"image{next(numbers)}", None
            )

    def _read_embedded(self, content: memoryview, place: _Place, numbers: Iterator[int]) -> _Found:
        """Yield the code that lies among a host binary's own code and data."""
        place = replace(place, placement=Placement.EMBEDDED)
        end = 0
        for start in host_binary.embedded_offsets(content):
            if start < end:
                continue
            self._spend(0)
            here, rest = place / f"embedded{next(numbers)}", content[start:]
            kind = kind_of(bytes(rest[:HEAD_BYTES]))
            try:
                if kind is FileKind.BUNDLE:
                    whole, items, size = self._open_bundle(rest)
                    yield from self._read_items(items, here, whole)
                else:
                    size = kpack.size_of(rest) if kind is FileKind.KPACK else elf.size_of(rest)
                    yield from self._read(rest[:size], here)
            except FormatError as error:
                yield Unread(here.name, str(error))
            else:
                end = start + size

    def _read_archive(self, content: memoryview, place: _Place) -> _Found:
        place = self._descend(place).as_library()
        names = _Names()
        for name, member in ar.members(content):
            self._spend(0)
            yield from self._read(member, place / names.take(name))

    def _read_zip(self, content: memoryview, place: _Place) -> _Found:
        import zipfile

        place = self._descend(place)
        with _zip_errors("is a zip file that is cut short or damaged"):
            archive = zipfile.ZipFile(ViewReader(content))
        names = _Names()
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            self._spend(0)
            if info.filename.endswith("/") and not info.file_size:
                continue
            here = place / names.take(info.filename)
            # zipfile unpacks the other methods with no limit on a single read.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                cause = "is compressed by another method than deflate; unpack the zip file first"
                yield Unread(here.name, cause, is_damaged=False)
                continue
            try:
                with (
                    _zip_errors("is damaged or encrypted in its zip file"),
                    archive.open(info) as stream,
                ):
                    member = self._unzip(stream, info.filename, info.file_size)
            except FormatError as error:
                yield Unread(here.name, str(error))
                continue
            if member is None:
                self._left_out.other_files += 1
            else:
                yield from self._read(member, here)

    def _unzip(self, stream: IO[bytes], name: str, size: int) -> memoryview | None:
        """Return a member of a zip file, or None if it is of no kind that holds code."""
        chunk = stream.read(HEAD_BYTES)
        if not may_hold_code(name, chunk):
            return None
        self._spend(size)
        with self._mappings.spool(size) as spool:
            while chunk:
                spool.write(chunk)
                chunk = stream.read(_CHUNK_BYTES)
        return spool.content

    def _is_wanted(self, content: memoryview, label: str) -> bool:
        """Return whether the selection takes an object, by its ELF header or by its label."""
        if not self._arches:
            return True
        head = bytes(content[:HEAD_BYTES])
        target = code_object.target_of(head)
        names = list(filter(None, [processor_of(label), target.name if target else ""]))
        # A bare triple, or a generic target that krepro does not know, may stand for a selected one.
        is_unknown = not names or (target is None and "-" in names[0] and names[0] not in TARGETS)
        if is_unknown or not self._arches.isdisjoint(members_of(names)):
            return True
        self._left_out.not_selected += 1
        return False

    def _has_kernels(self, content: bytes) -> bool:
        if code_object.has_no_kernels(content):
            self._left_out.without_kernels += 1
            return False
        return True

    def _copy(self, content: memoryview) -> bytes:
        if len(content) > code_object.MAX_OBJECT_BYTES:
            raise FormatError("has a code object that is larger than hipDNN accepts")
        self._spend(len(content), parts=0)
        return bytes(content)

    def _descend(self, place: _Place) -> _Place:
        if place.depth == MAX_DEPTH:
            raise TooLargeError(f"nests archives more than {MAX_DEPTH} deep; unpack it first")
        return replace(place, depth=place.depth + 1)

    def _spend(self, size: int, *, parts: int = 1) -> None:
        """Count a part, and the bytes that are about to be unpacked for it."""
        self._parts += parts
        self._bytes += size
        if self._parts > MAX_PARTS:
            raise TooLargeError(
                f"has more than {MAX_PARTS:,} parts; unpack it, and give some of them"
            )
        if size > MAX_MEMBER_BYTES or self._bytes > self._most_bytes:
            limit = min(
                self._most_bytes, MAX_MEMBER_BYTES if size > MAX_MEMBER_BYTES else self._bytes
            )
            raise TooLargeError(
                f"expands to more than {limit >> 20:,} MiB, the limit for a file of its size; "
                "if you trust it, unpack it first"
            )


def _is_object_name(name: str) -> bool:
    return name.lower().endswith(OBJECT_SUFFIXES)


def _until_damage(found: _Found, place: _Place) -> _Found:
    """Yield what a container holds, and then the damage that ends the reading of it, if any."""
    try:
        yield from found
    except FormatError as error:
        yield Unread(place.name, str(error))


def _explain_item(triple: bytes, head: bytes, name: str) -> Unread:
    """Say why an item of a bundle is no code object."""
    kind = FileKind.SPIRV if b"spirv" in triple else kind_of(head)
    if kind in _FOREIGN_CODE:
        return Unread(name, _FOREIGN_CODE[kind], is_damaged=False)
    if bundle.is_for_amdgpu(triple):
        return Unread(name, "is labelled as code for an AMD GPU, but is no code object")
    cause = "is code for another kind of GPU; select the other objects with --targets"
    return Unread(name, cause, is_damaged=False)


@contextlib.contextmanager
def _zip_errors(cause: str) -> Iterator[None]:
    """Turn the many errors that zipfile raises for damage into one FormatError."""
    import zipfile

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError):
        raise FormatError(f"{cause}; fetch it again") from None
