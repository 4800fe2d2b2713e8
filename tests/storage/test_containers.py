"""Check the reader of nested containers, on what the real tools build."""

import struct
import subprocess
import zipfile
import zlib

import pytest

from krepro.formats import bundle, code_object, elf, kpack
from krepro.model.inner_code import Unread
from krepro.model.left_out import LeftOut
from krepro.storage import container_reader, mapped
from krepro.storage.container_reader import TooLargeError
from krepro.storage.containers import read_code
from support.libraries import KERNEL, wheel
from support.provider import sample

ARCHES = ("--offload-arch=gfx942", "--offload-arch=gfx90a:xnack+", "--offload-arch=gfx90a:xnack-")
LABELS = ("gfx90a:xnack+", "gfx90a:xnack-", "gfx942")
CODE = sample("gfx942")


@pytest.fixture
def read(tmp_path):
    """Return the content of each object of a file, or the `Unread`, by name."""

    def read_file(content, arches=(), left_out=None, name="file"):
        (tmp_path / name).write_bytes(content)
        parts = []
        for found in read_code(tmp_path / name, left_out or LeftOut(), arches):
            parts += [(found.name, found)] if isinstance(found, Unread) else found.variants
        assert len(dict(parts)) == len(parts)
        return dict(parts)

    return read_file


@pytest.fixture(scope="module")
def units(workshop):
    return [
        workshop.hip(KERNEL.format(name="plain"), *ARCHES),
        workshop.hip("__attribute__((device)) int no_kernel;", ARCHES[0]),
        workshop.hip(KERNEL.format(name="packed"), *ARCHES, "--offload-compress"),
    ]


@pytest.fixture(scope="module")
def library(workshop, units):
    return workshop.link(*units)


def kernels_of(parts):
    return {name: code_object.read(content).kernels[0].symbol for name, content in parts.items()}


@pytest.mark.parametrize("most_in_memory", [1 << 30, 0])
def test_each_bundle_of_a_library_is_read_at_any_depth(
    read, workshop, units, library, monkeypatch, most_in_memory
):
    monkeypatch.setattr(mapped, "MOST_BYTES_IN_MEMORY", most_in_memory)
    assert bundle.COMPRESSED_MAGIC in library
    expected = {f"bundle1/{label}": "plain" for label in LABELS}
    expected |= {f"bundle3/{label}": "packed" for label in LABELS}
    assert kernels_of(read(library)) == expected

    archive = workshop.archive([("a-very-long-member-name.o", units[0])] * 2 + [("z.o", units[2])])
    shard = kpack.write("g", "gfx942", [("key", kpack.Compressor()(CODE))])
    members = {"p/libx.so.1": library, "p/x.a": archive, "p/k.co": CODE, "p/s.kpack": shard}
    members |= {"p/__init__.py": b"", "p/libx.so": b"libx.so.1"}
    left_out = LeftOut()
    assert set(read(wheel({"x.whl": wheel(members)}), ["gfx942"], left_out)) == {
        "x.whl/p/k.co",
        "x.whl/p/libx.so.1/bundle1/gfx942",
        "x.whl/p/libx.so.1/bundle3/gfx942",
        "x.whl/p/s.kpack/key",
        "x.whl/p/x.a/a-very-long-member-name.o/bundle1/gfx942",
        "x.whl/p/x.a/a-very-long-member-name.o~2/bundle1/gfx942",
        "x.whl/p/x.a/z.o/bundle1/gfx942",
    }
    assert left_out == LeftOut(other_files=2, not_selected=10, without_kernels=1)


def test_a_library_with_no_section_table_gives_the_same_objects(read, library):
    stripped = library[:40] + bytes(8) + library[48:]
    assert list(read(stripped).values()) == list(read(library).values())


def test_code_among_a_programs_constants_is_found_byte_for_byte(read, workshop):
    other = sample("gfx950")
    shard = kpack.write("g", "gfx942", [("key", kpack.Compressor()(CODE))])
    magics = b"\0".join([bundle.MAGIC, b"CCOB", b"KPAK", elf.MAGIC, bytes(99)])
    data = magics + CODE + workshop.bundle({"gfx950": other}, "-compress") + shard + other
    assert read(workshop.link(workshop.host_object(data, ".rodata"))) == {
        "embedded1": CODE,
        "embedded2/gfx950": other,
        "embedded3/key": CODE,
        "embedded4": other,
    }


def test_what_is_not_machine_code_is_reported(read, workshop, units):
    kernel = KERNEL.format(name="k")
    spirv = bundle.Item(b"hip-spirv64-amd-amdhsa--amdgcnspirv", b"\x03\x02\x23\x07")
    cuda = bundle.Item(b"hip-nvptx64-nvidia-cuda--sm_90", b"//")
    members = {
        "old.o": workshop.hip(kernel, ARCHES[0], "-fgpu-rdc", "--no-offload-new-driver"),
        "new.o": workshop.hip(kernel, ARCHES[0], "-fgpu-rdc", "--offload-new-driver"),
        "lto.a": workshop.archive([("a.o", workshop.hip("", "--offload-host-only", "-flto"))]),
        "mixed.o": workshop.host_object(bundle.write([spirv, cuda])),
        "split.so": workshop.link(units[0], workshop.host_object(b"x", ".rocm_kpack_ref")),
        "thin.a": workshop.archive([("a.o", units[0])], "qcT"),
        "attention.aks2": b"AKS2",
    }
    causes = {
        "old.o/gfx942": "bitcode",
        "new.o/image1/gfx942": "bitcode",
        "lto.a/a.o": "bitcode",
        "mixed.o/bundle1/amdgcnspirv": "SPIR-V",
        "mixed.o/bundle1/sm_90": "another kind of GPU",
        "split.so": "kpack",
        "thin.a": "thin archive",
        "attention.aks2": "AOTriton",
    }
    parts = read(wheel(members))
    assert parts.keys() == causes.keys()
    assert all(causes[name] in part.cause and not part.is_damaged for name, part in parts.items())
    assert set(read(wheel(members), ["gfx950"])) == {
        "lto.a/a.o",
        "split.so",
        "thin.a",
        "attention.aks2",
    }
    assert "deflate" in read(wheel({"a.co": CODE}, zipfile.ZIP_LZMA))["a.co"].cause


def test_damage_is_reported_and_hides_no_other_member(read, workshop, units, library):
    start = library.index(bundle.COMPRESSED_MAGIC) + 60
    archive = workshop.archive(
        [("a.o", b"XXXX" + units[0][4:]), ("b.o", units[0]), ("c.o", units[2])]
    )
    members = {
        "bundle.so": library[:start] + bytes(40) + library[start + 40 :],
        "short.so": library[:5000],
        "zeroed.so": bytes(64) + library[64:],
        "short.a": archive[:-100],
        "host.co": CODE[:18] + b"\x3e" + CODE[19:],
        "checksum.co": sample("gfx942", 256),
    }
    content = wheel(members, zipfile.ZIP_STORED)
    content = content.replace(members["checksum.co"], members["checksum.co"][:-1] + b"\1")
    parts = read(content, ["gfx942"])
    damaged = {name for name, part in parts.items() if isinstance(part, Unread) and part.is_damaged}
    assert damaged == {*members} - {"bundle.so"} | {"bundle.so/bundle3", "short.a/a.o"}
    assert parts.keys() - damaged == {"bundle.so/bundle1/gfx942", "short.a/b.o/bundle1/gfx942"}
    assert "cut short" in read(content[:-30])[""].cause


def test_a_bomb_is_refused_before_it_is_unpacked(read, monkeypatch):
    monkeypatch.setattr(container_reader, "FREE_BYTES", 1 << 20)
    zeros = bundle.MAGIC + bytes(4 << 20)
    packed = b"CCOB" + struct.pack("<HHI8x", 1, 0, len(zeros)) + zlib.compress(zeros)
    blob = kpack.Compressor()(CODE + bytes(200_000))
    nested = CODE
    for _ in range(5):
        nested = wheel({"a.whl": nested})
    for content, cause in (
        (wheel({"a.co": zeros}), "expands"),
        (packed, "expands"),
        (kpack.write("g", "gfx942", [(str(n), blob) for n in range(99)]), "expands"),
        (nested, "more than 4 deep"),
    ):
        with pytest.raises(TooLargeError, match=cause):
            read(content)
    monkeypatch.setattr(container_reader, "MAX_PARTS", 10)
    with pytest.raises(TooLargeError, match="more than 10 parts"):
        read(wheel(dict.fromkeys("abcdefghijk", b"")))


@pytest.mark.parametrize(
    "header",
    [
        b"KPAK" + struct.pack("<IQ", 1, 1 << 30) + bytes(48),
        CODE[:40] + b"\xff" * 24,
        bundle.write([bundle.Item(b"hipv4-amdgcn-amd-amdhsa--gfx942", bytes(1 << 20))])[:99],
        b"CCOB" + struct.pack("<HHI8x", 1, 0, 99) + b"\x78" + bytes(20),
    ],
    ids=["kpack", "elf", "bundle", "compressed"],
)
def test_embedded_headers_that_lead_nowhere_are_limited(read, header, monkeypatch):
    assert len(read(b"MZ" + header * 20)) == 20
    with pytest.raises(TooLargeError, match="too many damaged"):
        read(b"MZ" + header * 101)
    monkeypatch.setattr(container_reader, "FREE_BYTES", 1 << 20)
    with pytest.raises(TooLargeError, match="too many damaged"):
        read(wheel({"a.dll": b"MZ" + header * 20 + bytes(200_000)}))


def test_the_archives_of_bsd_and_windows_are_read(read, workshop, units, program, tmp_path):
    def build(command):
        tool, *arguments = command.split()
        subprocess.run([*tools[tool], *arguments], cwd=tmp_path, check=True)

    zig = workshop._bench.tools._zig
    tools = {"ar": [zig, "ar"], "dlltool": [zig, "dlltool"], "clang": [program("clang-22")]}
    (tmp_path / "a-very-long-member-name.o").write_bytes(units[0])
    build("ar rc --format=bsd bsd.a a-very-long-member-name.o")
    parts = read((tmp_path / "bsd.a").read_bytes(), ["gfx942"])
    assert kernels_of(parts) == {"a-very-long-member-name.o/bundle1/gfx942": "plain"}

    (tmp_path / "x.def").write_text("LIBRARY x.dll\nEXPORTS\nf\n")
    (tmp_path / "k.co").write_bytes(CODE)
    (tmp_path / "k.s").write_text('.incbin "k.co"\n')
    build("dlltool -m i386:x86-64 -d x.def -l x.lib")
    build("clang --target=x86_64-pc-windows-msvc -c k.s -o k.obj")
    build("clang --target=x86_64-apple-macos -c k.s -o k.o")
    members = {name: (tmp_path / name).read_bytes() for name in ("x.lib", "k.obj", "k.o")}
    assert read(wheel(members)) == {"k.obj/embedded1": CODE, "k.o/embedded1": CODE}


def test_a_separate_debug_file_has_no_code(read, library, program, tmp_path):
    (tmp_path / "x.so").write_bytes(library)
    command = [program("objcopy"), "--only-keep-debug", "x.so", "x.debug"]
    subprocess.run(command, cwd=tmp_path, check=True)
    left_out = LeftOut()
    assert read((tmp_path / "x.debug").read_bytes(), left_out=left_out) == {}
    assert left_out.other_files == 1
