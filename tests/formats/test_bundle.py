import struct
import zlib

import pytest
import zstandard

from krepro.errors import FormatError
from krepro.formats import bundle, code_object
from support.provider import sample

# Its triple is of the newer form, which includes the processor's number.
BUNDLE = bundle.write([bundle.Item(b"hipv4-amdgpu9.42-amd-amdhsa--gfx942", sample("gfx942"))])


def compressed(version, method, size=None):
    layout = {1: "<I", 2: "<4xI", 3: "<8xQ"}[version]
    stream = (zlib.compress, zstandard.compress)[method](BUNDLE)
    return (
        b"CCOB"
        + struct.pack("<HH", version, method)
        + struct.pack(layout, size or len(BUNDLE))
        + bytes(8)
        + stream
    )


def test_a_newer_triple_is_read():
    assert code_object.read(BUNDLE).target.name == "gfx942"


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.parametrize("method", [0, 1])
def test_each_kind_of_compressed_bundle_is_read_unless_truncated(version, method):
    content = compressed(version, method)
    assert bundle.decompressed(content) == BUNDLE
    for length in range(4, len(content) - 4, 97):
        with pytest.raises(FormatError):
            bundle.decompressed(content[:length])


@pytest.mark.parametrize(("size", "message"), [(1 << 40, "more than 2 GiB"), (100, "is damaged")])
def test_a_false_size_is_refused(size, message):
    with pytest.raises(FormatError, match=message):
        bundle.decompressed(compressed(3, 1, size))
