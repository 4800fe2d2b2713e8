"""Walk through the containers that one file nests, within limits of size and depth."""

import contextlib
import functools
import itertools
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import IO, NamedTuple

from krepro.errors import FormatError, KreproError
from krepro.formats import ar, bundle, code_object, elf, host_binary, kpack, tarball
from krepro.formats.amdgpu import TARGETS, members_of, processor_of
from krepro.formats.file_kinds import HEAD_BYTES, FileKind, kind_of, may_hold_code
from krepro.model.inner_code import Placement, ProcessorCode, Unread, Variant
from krepro.model.left_out import LeftOut
from krepro.storage.mapped import Mappings, ViewReader
from krepro.storage.source_tree import OBJECT_SUFFIXES

MAX_DEPTH = 4  # of wheels and static archives inside one another
MAX_PARTS = 200_000
MAX_FAILED_PROBES = 100  # embedded headers that lead to nothing readable
MAX_MEMBER_BYTES = 16 << 30
# All that is unpacked from a file may be this much larger than the file.
MAX_EXPANSION, FREE_BYTES = 256, 256 << 20

_CHUNK_BYTES = 1 << 20
_SELECT_OTHERS = "select the other objects with --targets"
# The cause and the repair for each sound part that krepro does not read
_FOREIGN_CODE = {
    FileKind.BITCODE: (
        "is LLVM bitcode, as -fgpu-rdc and -flto leave it, and no machine code yet",
        "give the library or the executable that it is linked into",
    ),
    FileKind.SPIRV: ("is SPIR-V, which is compiled only when it is loaded", _SELECT_OTHERS),
    FileKind.THIN_ARCHIVE: (
        "is a thin archive, which only names its members",
        "give the files that `ar t` lists",
    ),
    FileKind.AOTRITON: (
        "is an archive of AOTriton, which krepro cannot open",
        "give its .hsaco files",
    ),
}
_SPLIT = (
    "has had its GPU code split out, as into kpack archives",
    "give those, which ROCm installs in a folder `.kpack`",
)


class TooLargeError(KreproError):
    """A file is past a limit of size or nesting."""


@dataclass(frozen=True)
class _Place:
    """Where the reader is within a file."""

    name: str = ""
    file: str = ""  # the name of the innermost member of an archive or a wheel
    depth: int = 0
    placement: Placement = Placement.NAMED
    library: str | None = None
    must_hold_code: bool = False  # Its name or its container says so.

    def as_library(self) -> "_Place":
        return replace(self, library=self.name) if self.library is None else self

    def __truediv__(self, part: str) -> "_Place":
        name = f"{self.name}/{part}" if self.name else part
        return replace(self, name=name, must_hold_code=_is_object_name(part))

    def member(self, name: str) -> "_Place":
        """Return the place of a member, whose damage leaves the other members readable."""
        inner = self / name
        return replace(inner, file=inner.name)

    def damaged(self, cause: str, repair: str = "") -> Unread:
        return Unread(self.name, cause, repair, file=self.file)

    def unsupported(self, cause: str, repair: str) -> Unread:
        return Unread(self.name, cause, repair, is_damaged=False, file=self.file)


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

    @property
    def is_for_host(self) -> bool:
        return self.triple.startswith(b"host-")

    @property
    def head(self) -> bytes:
        return bytes(self.content[:HEAD_BYTES])

    @property
    def is_code_object(self) -> bool:
        return kind_of(self.head) is FileKind.CODE_OBJECT


class _Selected(NamedTuple):
    """An item of a bundle that is wanted, and that has kernels."""

    triple: bytes
    variant: Variant


_Found = Iterator[ProcessorCode | Unread]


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
        self._failed_probes = self._probed_bytes = 0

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
            FileKind.TARBALL: self._read_tarball,
        }
        kind = kind_of(bytes(content[:HEAD_BYTES]))
        if kind in readers:
            yield from _until_damage(readers[kind](content, place), place)
        elif kind in _FOREIGN_CODE:
            yield place.unsupported(*_FOREIGN_CODE[kind])
        else:
            yield place.damaged("is not an ELF file, a bundle or an archive")

    def _read_object(self, content: memoryview, place: _Place) -> _Found:
        if self._is_wanted(content, ""):
            copy = self._copy(content)
            # A file that is itself an object was meant to have kernels, so its reader reports it.
            if not place.name or self._has_kernels(copy):
                yield ProcessorCode(
                    place.name, [Variant(place.name, copy)], copy, place.placement, place.library
                )

    def _read_bundle_file(self, content: memoryview, place: _Place) -> _Found:
        first, items, end = self._open_bundle(content)
        rest = content[bundle.skip_zeros(content, end) :]
        if bundle.is_bundle(bytes(rest[:HEAD_BYTES])):
            place = replace(place, placement=Placement.LINKED)
            yield from self._read_bundle(items, place / "bundle1", first)
        else:
            # A file that needs no unpacking is stored as it is, with any padding.
            yield from self._read_bundle(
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
                cause, repair = error.cause_and_repair
                yield here.damaged(f"{cause}, and so nothing after it was read", repair)
                return
            yield from _until_damage(self._read_bundle(items, here, whole), here)
            content = content[bundle.skip_zeros(content, end) :]

    def _open_bundle(self, content: memoryview) -> tuple[memoryview, list[_Item], int]:
        """Return the leading bundle, decompressed, with its items and its length in `content`."""
        self._count_part()
        if content[: len(bundle.COMPRESSED_MAGIC)] == bundle.COMPRESSED_MAGIC:
            size = bundle.decompressed_size(content)
            self._count_bytes(size)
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

    def _read_bundle(self, items: list[_Item], place: _Place, whole: memoryview) -> _Found:
        """Yield a bundle's code by processor. A bundle for one processor stays `whole`."""
        if all(item.is_for_host for item in items):
            raise FormatError("is a bundle with no AMDGPU object")
        if _is_for_one_processor(items):
            yield from self._read_items(items, place, lambda _: self._copy(whole))
        else:
            yield from self._split_items(items, place)

    def _split_items(self, items: list[_Item], place: _Place) -> _Found:
        """Yield the code of some items, with each processor's as an object or a bundle of its own."""
        hosts = [item for item in items if item.is_for_host]
        return self._read_items(items, place, functools.partial(self._join_variants, hosts))

    def _read_items(
        self, items: list[_Item], place: _Place, content_of: Callable[[list[_Selected]], bytes]
    ) -> _Found:
        """Yield the items that are no code objects, and then the code for each processor."""
        names = _Names()
        groups: dict[int | None, list[tuple[_Place, _Item]]] = {}
        for item in items:
            if item.is_for_host:
                continue
            self._count_part()
            label = bundle.label_of(item.triple)
            here = place / names.take(label)
            if item.is_code_object:
                groups.setdefault(code_object.machine_of(item.head), []).append((here, item))
            elif self._is_wanted(item.content, label):
                yield _explain_item(item, here)
        for group in groups.values():
            if selected := list(self._select(group)):
                variants, content = [one.variant for one in selected], content_of(selected)
                yield ProcessorCode(
                    place.name, variants, content, place.placement, place.library, len(groups)
                )

    def _select(self, group: list[tuple[_Place, _Item]]) -> Iterator[_Selected]:
        for place, item in group:
            if self._is_wanted(item.content, bundle.label_of(item.triple)):
                content = self._copy(item.content)
                if self._has_kernels(content):
                    yield _Selected(item.triple, Variant(place.name, content))

    def _join_variants(self, hosts: list[_Item], selected: list[_Selected]) -> bytes:
        """Return a processor's only object, or else a new bundle of its variants."""
        if len(selected) == 1:
            return selected[0].variant.content
        host_items = [bundle.Item(host.triple, self._copy(host.content)) for host in hosts]
        device_items = [bundle.Item(one.triple, one.variant.content) for one in selected]
        return bundle.write([*host_items, *device_items])

    def _read_kpack(self, content: memoryview, place: _Place) -> _Found:
        archive = kpack.read(content)
        if not archive.entries:
            raise FormatError("is an archive with no object")
        place = replace(self._descend(place), placement=Placement.NAMED)
        names = _Names()
        for entry in archive.entries.values():
            name = f"{entry.key}/{entry.arch}" if len(archive.arches) > 1 else entry.key
            here = place.member(names.take(name))
            self._count_part()
            self._count_bytes(min(max(entry.original_size, 0), code_object.MAX_OBJECT_BYTES))
            try:
                extracted = archive.extract(entry)
            except FormatError as error:
                yield here.damaged(f"is damaged, as its archive {error}", "pack it again")
            else:
                yield from self._read(memoryview(extracted), replace(here, must_hold_code=True))

    def _read_host_binary(self, content: memoryview, place: _Place) -> _Found:
        place = replace(place.as_library(), placement=Placement.LINKED)
        sections = host_binary.device_sections(content)
        has_code = any(section.stands_for_code for section in sections)
        bundles, images, embedded = (itertools.count(1) for _ in range(3))
        if any(section.kind is host_binary.Kind.ELSEWHERE for section in sections):
            yield place.unsupported(*_SPLIT)

        items = []
        position = 0
        for section in sections:
            gap = content[position : section.start]
            has_code |= yield from self._read_embedded(gap, place, embedded)
            position = max(position, section.end)
            data = content[section.start : section.end]
            if section.kind is host_binary.Kind.BUNDLES:
                yield from self._read_bundles(data, place, bundles)
            elif section.kind is host_binary.Kind.IMAGES:
                yield from _until_damage(self._read_images(data, place, images), place)
            elif section.kind is host_binary.Kind.ITEM:
                items.append(_Item(section.triple, data))
        has_code |= yield from self._read_embedded(content[position:], place, embedded)
        yield from self._split_items(items, place)
        if not has_code:
            if place.must_hold_code:
                raise FormatError("is a host's binary, and not an AMDGPU code object")
            self._left_out.other_files += 1

    def _read_images(self, content: memoryview, place: _Place, numbers: Iterator[int]) -> _Found:
        for triple, image in host_binary.offload_images(content):
            yield from self._split_items([_Item(triple, image)], place / f"image{next(numbers)}")

    def _read_embedded(
        self, content: memoryview, place: _Place, numbers: Iterator[int]
    ) -> Generator[ProcessorCode | Unread, None, bool]:
        """Yield the code among a host binary's own code and data, and return whether there is any."""
        place = replace(place, placement=Placement.EMBEDDED)
        has_code = False
        end = 0
        for start in host_binary.embedded_offsets(content):
            if start < end:
                continue
            has_code = True
            self._count_part()
            here, rest = place / f"embedded{next(numbers)}", content[start:]
            kind = kind_of(bytes(rest[:HEAD_BYTES]))
            try:
                if kind is FileKind.BUNDLE:
                    whole, items, size = self._open_bundle(rest)
                    yield from self._read_bundle(items, here, whole)
                else:
                    size = kpack.size_of(rest) if kind is FileKind.KPACK else elf.size_of(rest)
                    yield from self._read(rest[:size], here)
            except FormatError as error:
                self._count_failed_probe(len(rest))
                yield here.damaged(*error.cause_and_repair)
            else:
                end = start + size
        return has_code

    def _read_archive(self, content: memoryview, place: _Place) -> _Found:
        place = self._descend(place).as_library()
        names = _Names()
        for name, member in ar.members(content):
            self._count_part()
            yield from self._read(member, place.member(names.take(name)))

    def _read_zip(self, content: memoryview, place: _Place) -> _Found:
        import zipfile

        place = self._descend(place)
        with _zip_errors("is a zip file that is cut short or damaged"):
            archive = zipfile.ZipFile(ViewReader(content))
        names = _Names()
        for info in sorted(archive.infolist(), key=lambda info: info.filename):
            self._count_part()
            if info.filename.endswith("/") and not info.file_size:
                continue
            here = place.member(names.take(info.filename))
            # zipfile unpacks the other methods with no limit on a single read.
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                cause = "is compressed by another method than deflate"
                yield here.unsupported(cause, "unpack the zip file first")
                continue
            try:
                with (
                    _zip_errors("is damaged or encrypted in its zip file"),
                    archive.open(info) as stream,
                ):
                    member = self._unzip(stream, info.filename, info.file_size)
            except FormatError as error:
                yield here.damaged(*error.cause_and_repair)
                continue
            if member is None:
                self._left_out.other_files += 1
            else:
                yield from self._read(member, here)

    def _read_tarball(self, content: memoryview, place: _Place) -> _Found:
        """Yield the code in the archives of a release's tarball, named by each archive's file name."""
        place = self._descend(place)
        names = _Names()
        try:
            for member in tarball.read(ViewReader(content).read):
                self._count_part()
                self._count_bytes(member.size)
                if not member.name.endswith(".kpack"):
                    self._left_out.other_files += 1
                    continue
                with self._mappings.spool(member.size) as spool:
                    for chunk in member.chunks:
                        spool.write(chunk)
                name = names.take(member.name.rpartition("/")[2])
                yield from self._read(spool.content, place.member(name))
        except FormatError as error:
            cause = f"is compressed with zstd, but is no intact tarball of a release: it {error}"
            yield place.damaged(cause, "unpack it first, or fetch it again")

    def _unzip(self, stream: IO[bytes], name: str, size: int) -> memoryview | None:
        """Return a member of a zip file, or None if it is of no kind that holds code."""
        chunk = stream.read(HEAD_BYTES)
        if not may_hold_code(name, chunk):
            return None
        self._count_bytes(size)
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
        self._count_bytes(len(content))
        return bytes(content)

    def _descend(self, place: _Place) -> _Place:
        if place.depth == MAX_DEPTH:
            raise TooLargeError(f"nests archives more than {MAX_DEPTH} deep; unpack it first")
        return replace(place, depth=place.depth + 1)

    def _count_part(self) -> None:
        self._parts += 1
        if self._parts > MAX_PARTS:
            raise TooLargeError(
                f"has more than {MAX_PARTS:,} parts; unpack it, and give some of them"
            )

    def _count_failed_probe(self, reach: int) -> None:
        """Count an embedded header that led nowhere, perhaps after a scan of `reach` bytes.

        The next header may scan the same bytes again, so that the time would grow quadratically.
        """
        self._failed_probes += 1
        self._probed_bytes += reach
        if self._failed_probes > MAX_FAILED_PROBES or self._probed_bytes > self._most_bytes:
            raise TooLargeError(
                "has too many damaged objects, bundles or archives among a binary's bytes; "
                "fetch it again"
            )

    def _count_bytes(self, size: int) -> None:
        """Count the bytes that are about to be unpacked or copied."""
        self._bytes += size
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
        yield place.damaged(*error.cause_and_repair)


def _is_for_one_processor(items: list[_Item]) -> bool:
    """Return whether all of a bundle's items for AMD's GPUs are code objects for one processor."""
    devices = [item for item in items if not item.is_for_host]
    machines = {code_object.machine_of(item.head) for item in devices if item.is_code_object}
    others = [item for item in devices if not item.is_code_object]
    return len(machines) == 1 and not any(bundle.is_for_amdgpu(item.triple) for item in others)


def _explain_item(item: _Item, place: _Place) -> Unread:
    """Say why an item of a bundle is no code object."""
    kind = FileKind.SPIRV if b"spirv" in item.triple else kind_of(item.head)
    if kind in _FOREIGN_CODE:
        return place.unsupported(*_FOREIGN_CODE[kind])
    if bundle.is_for_amdgpu(item.triple):
        return place.damaged("is labelled as code for an AMD GPU, but is no code object")
    return place.unsupported("is code for another kind of GPU", _SELECT_OTHERS)


@contextlib.contextmanager
def _zip_errors(cause: str) -> Iterator[None]:
    """Turn the many errors that zipfile raises for damage into one FormatError."""
    import zipfile

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError):
        raise FormatError(f"{cause}; fetch it again") from None
