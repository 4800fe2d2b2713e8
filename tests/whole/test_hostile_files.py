import struct
import sys
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from krepro.formats import bundle, kpack
from krepro.model.folder import Folder
from support import CHECKOUT, SCALE, SCALE_F32, SHARDS
from support.libraries import KERNEL, wheel
from support.readers import read_every_way

FOLDER = Folder(SCALE, "gfx942")
OP = f"{SCALE}/op.yaml"
HEAD = "producer: flydsl\nsource: kernel.py\nbuilder: build\ntargets: [gfx942]\nname: x\n"
ALIASES = "x-0: &a0 [1, 1]\n" + "".join(
    f"x-{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
)
PRODUCT = HEAD + f"instances: [{ {letter: list(range(100)) for letter in 'abcde'} }]"


def bundled(code, size):
    triple = b"hipv4-amdgcn-amd-amdhsa--gfx942"
    return bundle.MAGIC + struct.pack("<4Q", 1, 56 + len(triple), size, len(triple)) + triple + code


@pytest.fixture(scope="module")
def samples(pristine, workshop):
    paths = [SCALE_F32, FOLDER.pointer, FOLDER.lock, FOLDER.digests, f"{FOLDER.path}/manifest.json"]
    paths += [
        next((pristine / SHARDS).rglob("*.kpack")),
        next(pristine.root.glob(".dvc/cache/**/*.dir")),
    ]
    found = [(pristine / path).read_bytes() for path in paths]
    found.append(bundled(found[0], len(found[0])))
    assert all(map(read_every_way, found))
    rdc = ("--offload-arch=gfx942", "-fgpu-rdc", "--offload-new-driver")
    host = workshop.host_object(workshop.bundle({"gfx942": found[0]}, "-compress"))
    return [
        *found,
        host,
        workshop.host_object(found[0] + found[5], ".rodata"),
        workshop.hip(KERNEL.format(name="k"), *rdc),
        workshop.archive([("a-very-long-member-name.o", host)]),
        wheel({"a.o": host}),
    ]


def zstd_bomb():
    stream = zstandard.ZstdCompressor(level=1).compressobj()
    frame = b"".join(stream.compress(bytes(1 << 20)) for _ in range(1024)) + stream.flush()
    return kpack.write("g", "gfx942", [("bomb", kpack.Blob(frame, 4096))])


BOMBS = {
    "a huge declared size": (
        "in/x.hsaco",
        lambda: bundled(b"", 1 << 60),
        "import in --op x",
        "cut short",
    ),
    "zstd": ("x.kpack", zstd_bomb, "kpack extract x.kpack --out out", "cannot decompress"),
    "a bundle that expands": (
        "x.hipfb",
        lambda: b"CCOB" + struct.pack("<HHI8x", 1, 0, 1 << 30),
        "lint x.hipfb",
        "expands to more than 256 MiB",
    ),
    "aliases": (OP, lambda: ALIASES, "status", "1,000,000"),
    "instances": (OP, lambda: PRODUCT, "status", "100,000 instances"),
    "nesting": (OP, lambda: "a: " + "[" * 100 + "]" * 100, "status", "more than 32 levels"),
    "endless nesting": (OP, lambda: "a: " + "[" * 100_000, "status", "levels deep"),
    "a path with ..": (
        OP,
        lambda: HEAD.replace("name: x", "name: ../../x") + "instances: [{n: 1}]",
        "status",
        "../../x",
    ),
}


@given(
    st.integers(0),
    st.lists(st.tuples(st.integers(0), st.binary(min_size=1, max_size=8)), max_size=4),
)
def test_damage_is_read_or_refused(samples, choice, patches):
    content = bytearray(samples[choice % len(samples)])
    for place, patch in patches:
        start = place % len(content)
        content[start : start + len(patch)] = patch
    assert read_every_way(bytes(content)) <= 1


@pytest.mark.long
def test_the_fuzzer_finds_no_crash(samples, empty):
    pytest.importorskip("atheris")
    for number, sample in enumerate(samples):
        empty.write(f"corpus/{number}", sample)
    fuzzer = Path(__file__).with_name("fuzz.py")
    command = f"{sys.executable} {fuzzer} corpus -seed=1 -runs=3000 -timeout=20"
    assert "Done 3000 runs" in empty.sh(command, PYTHONPATH=str(CHECKOUT / "tests")).err


@pytest.mark.parametrize("name", BOMBS)
@pytest.mark.slow
def test_a_bomb_is_refused_within_a_cap_on_memory_and_time(unbuilt, name):
    path, content, command, cause = BOMBS[name]
    unbuilt.write(path, content())
    outcome = unbuilt.sh(f"ulimit -v 500000; ulimit -t 10; krepro {command}", check=False)
    assert outcome.code in (1, 2) and cause in outcome.text and Path(path).name in outcome.text, (
        outcome.text
    )
