"""Read Debian's packages, and the index that lists those of a suite."""

import io
import lzma
import re
import tarfile
from collections.abc import Iterator
from typing import NamedTuple

from krepro.errors import FormatError
from krepro.formats import ar

_FIELD = re.compile(r"^(Package|Filename|SHA256): (.*)$", re.MULTILINE)


class Package(NamedTuple):
    """The file of a package, as a path from the mirror's root."""

    path: str
    sha256: str


def read_index(compressed: bytes) -> dict[str, Package]:
    """Return the packages of a `Packages.xz` by name. Of several versions, the last one counts."""
    try:
        text = lzma.decompress(compressed).decode(errors="replace")
    except lzma.LZMAError as error:
        raise FormatError(f"is not an index of packages: {error}") from None
    packages = {}
    for paragraph in text.split("\n\n"):
        fields = dict(_FIELD.findall(paragraph))
        if fields.keys() == {"Package", "Filename", "SHA256"}:
            packages[fields["Package"]] = Package(fields["Filename"], fields["SHA256"])
    return packages


def files_in(package: bytes) -> Iterator[tuple[str, bytes]]:
    """Yield the path and the content of each regular file that a `.deb` would install."""
    data = [content for name, content in ar.members(package) if name.startswith("data.tar")]
    try:
        with tarfile.open(fileobj=io.BytesIO(b"".join(data)), mode="r|*") as archive:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    yield member.name.removeprefix("./"), file.read()
    except tarfile.TarError as error:
        raise FormatError(f"has no files that can be read: {error}") from None
