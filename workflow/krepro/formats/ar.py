"""Read `ar` archives, which are the container of static libraries and of Debian's packages."""

import re
from collections.abc import Iterator

from krepro.errors import FormatError

MAGIC = b"!<arch>\n"

# A name of 16 bytes, then a date, an owner and a mode that krepro does not need, then the size.
_HEADER = re.compile(rb"(?P<name>.{16}).{32}(?P<size>[0-9][0-9 ]{9})`\n", re.DOTALL)
_SYMBOL_TABLES = (b"/", b"/SYM64/")
_LONG_NAMES = b"//"


def members(archive: bytes | memoryview) -> Iterator[tuple[str, memoryview]]:
    """Yield the name and the content of each file in an archive of GNU's format."""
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
        if name == _LONG_NAMES:
            long_names = bytes(content)
        elif name not in _SYMBOL_TABLES:
            if name.startswith(b"/") and name[1:].isdigit():
                name = long_names[int(name[1:]) :][:4096].partition(b"\n")[0]
            yield name.removesuffix(b"/").decode(errors="replace"), content
