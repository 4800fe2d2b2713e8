import io
import tarfile

import pytest
import zstandard

from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import tarball

TIME = 1_700_000_000
# The lengths lie around those at which a name needs a pax header, and that needs another digit.
NAMES = sorted(["a/é", *("b" * length for length in (1, 100, 101, 989, 990, 991, 1024))])
FILES = [(name, name.encode() * 3) for name in NAMES]


def written(files=FILES):
    return b"".join(tarball.write(files, TIME))


def plain(files=FILES):
    return zstandard.decompress(written(files), max_output_size=1 << 20)


def read(content):
    return [(one.name, b"".join(one.chunks)) for one in tarball.read(io.BytesIO(content).read)]


def made_by_tarfile(name="a", format=tarfile.PAX_FORMAT, **fields):
    info = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(info, field, value)
    return zstandard.compress(info.tobuf(format) + bytes(1024))


def test_both_readers_get_the_files_back():
    assert read(written()) == FILES
    with tarfile.open(fileobj=io.BytesIO(plain())) as tar:
        assert [(info.name, tar.extractfile(info).read()) for info in tar] == FILES
        assert {(info.mode, info.uid, info.gid, info.uname, info.mtime) for info in tar} == {
            (0o644, 0, 0, "", TIME)
        }


def test_the_bytes_never_change():
    """Otherwise an earlier release would no longer verify or rebuild."""
    assert sha256(plain()) == "94030254312123e586fe32977ef8f92b60479ef5c383c6367ce797cbbbc2eaa3"
    assert sha256(written()) == "8118754a280065b437b3d8b7f14672350c60d51c395018d41b4728988528cf6e"


def test_a_large_file_is_written_in_pieces(monkeypatch):
    whole = written()
    monkeypatch.setattr(tarball, "_READ_BYTES", 1000)
    assert written() == whole


def huge_window():
    parameters = zstandard.ZstdCompressionParameters(window_log=27)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return compressor.compress(plain()) + compressor.flush()


HOSTILE = {
    "link": (lambda: made_by_tarfile(type=tarfile.SYMTYPE, linkname="b"), "not a regular"),
    "hard link": (lambda: made_by_tarfile(type=tarfile.LNKTYPE, linkname="b"), "not a regular"),
    "device": (lambda: made_by_tarfile(type=tarfile.CHRTYPE), "not a regular"),
    "fifo": (lambda: made_by_tarfile(type=tarfile.FIFOTYPE), "not a regular"),
    "sparse": (lambda: made_by_tarfile(type=tarfile.GNUTYPE_SPARSE), "not a regular"),
    "global header": (lambda: made_by_tarfile(type=tarfile.XGLTYPE), "not a regular"),
    "huge pax header": (
        lambda: made_by_tarfile(type=tarfile.XHDTYPE, size=1 << 30),
        "not a regular",
    ),
    "gnu long name": (lambda: made_by_tarfile("a" * 200, tarfile.GNU_FORMAT), "not a regular"),
    "pax size": (lambda: made_by_tarfile(pax_headers={"size": "9", "path": "a"}), "header"),
    "pax sparse": (
        lambda: made_by_tarfile(pax_headers={"GNU.sparse.name": "b", "path": "a"}),
        "header",
    ),
    "setuid": (lambda: made_by_tarfile(mode=0o4755), "header"),
    "base-256 size": (lambda: made_by_tarfile("a", tarfile.GNU_FORMAT, size=1 << 50), "no tar"),
    "absolute": (lambda: written([("/a", b"")]), "not a path below"),
    "dots": (lambda: written([("a/../../b", b"")]), "not a path below"),
    "backslash": (lambda: written([("..\\b", b"")]), "not a path below"),
    "duplicate": (lambda: written([("a", b"1"), ("a", b"2")]), "twice"),
    "padding": (
        lambda: zstandard.compress(plain([("a", b"1")]).replace(b"\x001\x00\x00", b"\x0011\x00")),
        "padding",
    ),
    "second tar": (lambda: zstandard.compress(plain() * 2), "after its last file"),
    "second frame": (lambda: written() * 2, "after its zstd frame"),
    "trailing byte": (lambda: written() + b"\0", "after its zstd frame"),
    "skippable frame": (lambda: b"\x50\x2a\x4d\x18\0\0\0\0" + written(), "zstd frame"),
    "no checksum": (lambda: written()[:-1], "cut short"),
    "no end": (lambda: zstandard.compress(plain()[:-1024]), "cut short"),
    "empty": (lambda: b"", "cut short"),
    "huge window": (huge_window, "too much memory"),
    "empty blocks": (lambda: tarball.MAGIC + bytes(2 << 20), "much larger"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_anything_else_is_refused(kind):
    make, cause = HOSTILE[kind]
    with pytest.raises(FormatError, match=cause):
        read(make())


def test_a_bomb_and_too_many_files_are_refused(monkeypatch):
    monkeypatch.setattr(tarball, "FREE_BYTES", 1 << 20)
    with pytest.raises(FormatError, match="expands to more than"):
        read(written([("a", bytes(4 << 20))]))
    monkeypatch.setattr(tarball, "MAX_MEMBERS", len(FILES))
    assert read(written()) == FILES
    with pytest.raises(FormatError, match="more than 8 files"):
        read(written([*FILES, ("c", b"")]))
