import json
import shutil
import struct

import msgpack
import pytest

from krepro.formats import kpack
from support import SHARDS

SHARD = f"{SHARDS}/gfx942"
ARCHIVE = f"{SHARD}/kpack/hip_kernel_provider_gfx942.kpack"
OP = f"{SHARD}/FlyDSL/scale/flydsl_scale"
KDP = f"{SHARD}/FlyDSL/scale/gfx942/flydsl_scale.kdp.json"
NO_ID = "00000000-0000-0000-0000-000000000000"


def in_json(path, change):
    def fault(project):
        document = json.loads((project / path).read_text())
        change(document)
        project.write(path, json.dumps(document))

    return fault


def in_kernel(change):
    return in_json(KDP, lambda pack: change(pack["kernelDescriptors"][0]))


def swap_ordinals(project):
    content = (project / ARCHIVE).read_bytes()
    (offset,) = struct.unpack_from("<Q", content, 8)
    table = msgpack.unpackb(content[offset:])
    first, second = (entry["gfx942"] for entry in table["toc"].values())
    for key in ("ordinal", "original_size"):
        first[key], second[key] = second[key], first[key]
    project.write(ARCHIVE, content[:offset] + msgpack.packb(table))


def link_archive(project):
    (project / ARCHIVE).rename(project / "elsewhere")
    (project / ARCHIVE).symlink_to(project / "elsewhere")


def other_architectures_shard(project):
    other = kpack.read(
        (project / SHARDS / "gfx1200/kpack/hip_kernel_provider_gfx1200.kpack").read_bytes()
    )
    entries = [
        (e.key, kpack.Blob(other.stored(e), e.original_size)) for e in other.entries.values()
    ]
    project.write(ARCHIVE, kpack.write("hip_kernel_provider", "gfx942", entries))
    pack = (
        project / SHARDS / "gfx1200/FlyDSL/scale/gfx12-generic/flydsl_scale.kdp.json"
    ).read_text()
    project.write(KDP, pack.replace("gfx1200", "gfx942"))


def twin_engine(project):
    engine = json.loads((project / f"{OP}.ued.json").read_text())
    project.write(f"{OP}_twin.ued.json", json.dumps(engine | {"id": NO_ID}))


FAULTS = {
    "truncated archive": (
        lambda p: p.write(ARCHIVE, (p / ARCHIVE).read_bytes()[:-9]),
        "archive-unreadable",
        "cut short",
    ),
    "flipped byte": (lambda p: p.flip(ARCHIVE, 700), "entry-damaged", ""),
    "flipped padding": (lambda p: p.flip(ARCHIVE, 30), "shard-changed", ""),
    "trailing byte": (
        lambda p: p.write(ARCHIVE, (p / ARCHIVE).read_bytes() + b"\0"),
        "archive-unreadable",
        "has bytes after",
    ),
    "swapped ordinals": (swap_ordinals, "entry-damaged", "descriptor's SHA-256"),
    "missing archive": (lambda p: (p / ARCHIVE).unlink(), "shard-missing", ""),
    "linked archive": (link_archive, "shard-changed", ""),
    "wrong target": (other_architectures_shard, "entry-mismatch", "is built for gfx12-generic"),
    "missing shard": (lambda p: shutil.rmtree(p / SHARD), "shard-missing", ""),
    "missing marker": (
        lambda p: (p / KDP).with_name("hkp-packed.marker").unlink(),
        "shard-missing",
        "",
    ),
    "extra file": (lambda p: p.write(f"{SHARD}/foreign.txt", "x"), "shard-extra", ""),
    "extra shard": (lambda p: p.write(f"{SHARDS}/gfx900/foreign.txt", "x"), "shard-extra", ""),
    "unknown key": (
        in_kernel(lambda k: k.update(schema=1)),
        "loader-drops-file",
        "unknown key 'schema'",
    ),
    "repeated key": (
        lambda p: p.edit(KDP, '"priority":0', '"priority":0,"priority":0'),
        "loader-drops-file",
        "is repeated",
    ),
    "newer version": (
        in_json(KDP, lambda p: p.update(version="2.0")),
        "loader-drops-file",
        "bad 'version'",
    ),
    "null metadata": (
        in_kernel(lambda k: k["metadata"].update(n=None)),
        "loader-drops-file",
        "bad 'metadata'",
    ),
    "repeated tuple": (
        in_kernel(lambda k: k["metadata"].update(dtype="f32")),
        "loader-drops-engine",
        "repeats the metadata",
    ),
    "bool for int": (
        in_kernel(lambda k: k["metadata"].update(n=True)),
        "loader-drops-pack",
        "mistyped",
    ),
    "undeclared field": (
        in_kernel(lambda k: k["metadata"].update(m=1)),
        "loader-drops-pack",
        "'m' of scale_f16_n64",
    ),
    "wrong metadata": (
        in_kernel(lambda k: k["metadata"].update(n=1)),
        "shard-changed",
        "spec that was compiled",
    ),
    "arch outside pack": (
        in_kernel(lambda k: k.update(arch=["gfx950"])),
        "loader-drops-pack",
        "its pack does not",
    ),
    "wrong symbol": (
        in_kernel(lambda k: k["kernel_source"].update(symbol="x")),
        "entry-mismatch",
        "has no kernel x",
    ),
    "wrong signature": (
        in_kernel(lambda k: k["kernel_source"].update(signature=[])),
        "entry-mismatch",
        "a different signature",
    ),
    "escaping library": (
        in_kernel(lambda k: k["kernel_source"].update(library="../" * 9)),
        "shard-missing",
        "outside",
    ),
    "dropped kernel": (in_json(KDP, lambda p: p["kernelDescriptors"].pop()), "entry-extra", ""),
    "no kernels": (
        in_json(KDP, lambda p: p["kernelDescriptors"].clear()),
        "loader-drops-pack",
        "has no kernels",
    ),
    "dangling matcher": (
        in_json(KDP, lambda p: p.update(matchers=[NO_ID])),
        "loader-drops-pack",
        "names the UMD",
    ),
    "missing schema": (
        lambda p: (p / f"{OP}.kmd.json").unlink(),
        "loader-drops-engine",
        "names the KMD",
    ),
    "unknown knob": (
        in_json(f"{OP}.ued.json", lambda e: e.update(knobs=["x"])),
        "loader-drops-engine",
        "has the knob 'x'",
    ),
    "dangling scorer": (
        in_json(f"{OP}.ued.json", lambda e: e.update(heuristic=NO_ID)),
        "loader-drops-engine",
        "names the UHD",
    ),
    "unequal copies": (
        in_json(f"{OP}.udd.json", lambda d: d.update(name="x")),
        "loader-drops-file",
        "both are dropped",
    ),
    "twin engine": (twin_engine, "loader-drops-engine", "another engine is also called"),
    "wrong key": (
        in_kernel(lambda k: k["kernel_source"].update(toc_key="x")),
        "entry-missing",
        "no entry x",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_check_shards_finds_the_fault_and_pack_repairs_it(built, name):
    fault, code, words = FAULTS[name]
    fault(built)
    outcome = built.krepro("check-shards", "--json")
    said = [each["message"] for each in outcome.json["findings"] if each["code"] == code]
    assert outcome.code == 1 and words in " ".join(said) and said
    assert (built.krepro("pack").code, built.krepro("check-shards").code) == (0, 0)
