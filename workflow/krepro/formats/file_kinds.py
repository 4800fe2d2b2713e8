"""Tell the kinds of file that hold GPU code apart, by their first bytes."""

import enum
import re

from krepro.formats import ar, bundle, code_object, elf, host_binary, kpack, tarball

HEAD_BYTES = 64


class FileKind(enum.Enum):
    """A kind of file."""

    CODE_OBJECT = enum.auto()
    BUNDLE = enum.auto()
    KPACK = enum.auto()
    HOST_BINARY = enum.auto()  # a shared library, an executable or an object file
    ARCHIVE = enum.auto()
    ZIP = enum.auto()
    TARBALL = enum.auto()  # a release's, or any other file that zstd has compressed
    THIN_ARCHIVE = enum.auto()
    BITCODE = enum.auto()
    SPIRV = enum.auto()
    AOTRITON = enum.auto()
    OTHER = enum.auto()


_MAGICS = {
    FileKind.BUNDLE: (bundle.MAGIC, bundle.COMPRESSED_MAGIC),
    FileKind.KPACK: (kpack.MAGIC,),
    FileKind.HOST_BINARY: (elf.MAGIC, host_binary.WINDOWS_MAGIC, host_binary.MACH_O_MAGIC),
    FileKind.ARCHIVE: (ar.MAGIC,),
    FileKind.ZIP: (b"PK\x03\x04", b"PK\x05\x06"),
    FileKind.TARBALL: (tarball.MAGIC,),
    FileKind.THIN_ARCHIVE: (b"!<thin>\n",),
    FileKind.BITCODE: (b"BC\xc0\xde", b"\xde\xc0\x17\x0b"),
    FileKind.SPIRV: (b"\x03\x02\x23\x07",),
    FileKind.AOTRITON: (b"AKS2",),
}
# Files of these kinds are mostly something else: documents, device libraries, or Vulkan's shaders.
_TAKEN_ONLY_BY_NAME = (
    FileKind.ZIP,
    FileKind.TARBALL,
    FileKind.BITCODE,
    FileKind.SPIRV,
    FileKind.OTHER,
)
_CODE_NAME = re.compile(
    r"\.(?:(?:co|hsaco|hipfb|kpack)(?:\.(?:gz|xz|zst|bz2))?|whl|zip)$", re.IGNORECASE
)
_LIBRARY_NAME = re.compile(r"\.(?:so(?:\.\d+)*|a|o)$")
# A "library" may be a linker script, or in a wheel the text of a link.
_TEXT = re.compile(rb"(?!version https://git-lfs)[\t\n\r -~]+")


def kind_of(head: bytes) -> FileKind:
    """Return the kind of a file that starts with these `HEAD_BYTES`."""
    if code_object.is_for_amdgpu(head):
        return FileKind.CODE_OBJECT
    if host_binary.is_coff(head):
        return FileKind.HOST_BINARY
    return next(
        (kind for kind, magics in _MAGICS.items() if head.startswith(magics)), FileKind.OTHER
    )


def may_hold_code(name: str, head: bytes) -> bool:
    """Return whether a file among others is worth reading. A damaged one is known by its name."""
    if kind_of(head) not in _TAKEN_ONLY_BY_NAME or _CODE_NAME.search(name):
        return True
    return bool(_LIBRARY_NAME.search(name)) and not _TEXT.fullmatch(head)
