"""Read `ar` archives, which are the container of static libraries and of Debian's packages."""

import re
from collections.abc import Iterator

from krepro.errors import FormatError

MAGIC = b"!<arch>\n"

# A name of 16 bytes, then a date, an owner and a mode that krepro does not need, then the size.
_HEADER = re.compile(rb"(?P<name>.{16}).{32}(?P<size>[0-9][0-9 ]{9})`\n", re.DOTALL)
# The symbol tables of GNU, Windows and BSD
_SYMBOL_TABLE = re.compile(rb"/|/SYM64/|/<[A-Z]+>/|__\.SYMDEF(?:_64)?(?: SORTED)?")
_BSD_NAME = re.compile(rb"#1/([0-9]+)")  # The name is that many bytes at the start of the content.
_END_OF_NAME = re.compile(rb"[\n\0]")
_MAX_NAME_BYTES = 4096
_LONG_NAMES = b"//"


def members(archive: bytes | memoryview) -> Iterator[tuple[str, memoryview]]:
    """Yield the name and the content of each file in an archive of GNU, BSD or Windows."""
    if archive[: len(MAGIC)] != MAGIC:
        raise FormatError("is not an ar archive")
    long_names = b""
    position = len(MAGIC)
    while position < len(archive):
        header = _HEADER.match(archive, position)
        size = int(header["size"].split()[0]) if header else 0
        if header is None or header.end() + size > len(archive):
            raise FormatError(f"is cut short or damaged at byte {position}")
        name, content = header["name"].rstrip(), memoryview(archive)[header.end() :][:size]
        position = header.end() + size + size % 2
        if bsd_name := _BSD_NAME.fullmatch(name):
            length = int(bsd_name[1])
            if length > size:
                raise FormatError(f"is cut short or damaged at byte {header.start()}")
            name, content = _name_at(content[:length], 0), content[length:]
        if name == _LONG_NAMES:
            long_names = bytes(content)
        elif not _SYMBOL_TABLE.fullmatch(name):
            if name.startswith(b"/") and name[1:].isdigit():
                name = _name_at(long_names, int(name[1:]))
            yield name.removesuffix(b"/").decode(errors="replace"), content


def _name_at(names: bytes | memoryview, offset: int) -> bytes:
    return _END_OF_NAME.split(bytes(names[offset : offset + _MAX_NAME_BYTES]), maxsplit=1)[0]
