import hashlib

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from krepro.errors import FormatError
from krepro.formats import kpack


def archive_of(objects):
    compress = kpack.Compressor()
    return kpack.write(
        "group", "gfx942", [(key, compress(content)) for key, content in objects.items()]
    )


@given(st.dictionaries(st.text(min_size=1), st.binary(max_size=200), max_size=6))
@pytest.mark.slow
def test_objects_round_trip_through_an_archive(objects):
    compress = kpack.Compressor()
    archive = kpack.read(kpack.write("g", "gfx942", [(k, compress(v)) for k, v in objects.items()]))
    assert {entry.key: archive.extract(entry) for entry in archive.entries.values()} == objects


def test_writer_reproduces_upstreams_test_vector():
    entry = ("k", kpack.Blob(b"\x7fELFdemo", 8))
    content = kpack.write("hip_kernel_provider", "gfx942", [entry], kpack.UNCOMPRESSED)
    assert len(content) == 283
    assert hashlib.sha256(content).hexdigest() == (
        "21f57680212d90c7fd63347767ee7c2ae0e9bb37d22dbe9e269175a5d92378e9"
    )
    archive = kpack.read(content)
    assert archive.extract(archive.entries["k", "gfx942"]) == b"\x7fELFdemo"


def test_equal_objects_are_stored_once():
    objects = {"a": b"one" * 50, "b": b"two" * 50, "c": b"one" * 50}
    archive = kpack.read(archive_of(objects))
    assert [entry.ordinal for entry in archive.entries.values()] == [0, 1, 0]
    assert {entry.key: archive.extract(entry) for entry in archive.entries.values()} == objects


def test_a_repeated_key_is_refused():
    with pytest.raises(FormatError, match="used twice"):
        kpack.write("group", "gfx942", [("k", kpack.Blob(b"x", 1))] * 2)


def test_every_truncation_is_refused():
    content = archive_of({"a": b"payload"})
    for length in range(len(content)):
        with pytest.raises(FormatError):
            kpack.read(content[:length])


def test_a_wrong_original_size_is_refused():
    content = archive_of({"a": b"payload"})
    size = msgpack.packb("original_size")
    archive = kpack.read(content.replace(size + b"\x07", size + b"\x06"))
    with pytest.raises(FormatError, match="another size"):
        archive.extract(archive.entries["a", "gfx942"])
