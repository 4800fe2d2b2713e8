import shutil
import struct

import pytest

from krepro.errors import CheckFailedError
from krepro.formats import bundle, kpack
from support import SCALE, SHARDS

VENDOR = "external/vendor"


def bundle_of(objects):
    triples = {"host-x86_64-unknown-linux--": b""} | {
        f"hipv4-amdgcn-amd-amdhsa--{k}": v for k, v in objects.items()
    }
    at = len(bundle.MAGIC) + 8 + sum(24 + len(triple) for triple in triples)
    head = bundle.MAGIC + struct.pack("<Q", len(triples))
    for triple, content in triples.items():
        head += struct.pack("<QQQ", at, len(content), len(triple)) + triple.encode()
        at += len(content)
    return head + b"".join(triples.values())


@pytest.fixture
def drop(pristine, tmp_path):
    cdna, rdna = (
        (pristine / SCALE / target / "scale_f32_n64.hsaco").read_bytes()
        for target in ("gfx942", "gfx12-generic")
    )
    files = {
        "MI300/fwd.co": cdna,
        "MI308/fwd.co": cdna,
        "deep er/naïve.HSACO": rdna,
        "odd.co": cdna.replace(b"kernarg_segment_size\x08", b"kernarg_segment_size\x04"),
        "single.co": bundle_of({"gfx942": cdna}),
        "fat.co": bundle_of({"gfx942": cdna, "gfx12-generic": rdna}),
        "broken.co": cdna[:100],
        "table.csv": b"",
        "LICENSE": b"Copyright the vendor\nPermission is hereby granted, free of charge",
    }
    for name, content in files.items():
        (tmp_path / "drop" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "drop" / name).write_bytes(content)
    return tmp_path / "drop"


def test_prebuilt_objects_go_through_unchanged_and_claim_no_source(built, drop):
    result = built.krepro("import", drop, "--op", "vendor", "--origin", "the vendor", "--json").json
    assert (result["objects"], result["passed_over"]) == ({"gfx12-generic": 2, "gfx942": 5}, 3)
    assert [warning.split(":")[0] for warning in result["warnings"]] == [
        "broken.co",
        "fat.co",
        "odd.co",
    ]
    built.sh("snakemake")
    built.commit()
    assert built.krepro("audit", "--rebuild", "1", "--json").findings == {("no-source", VENDOR)}

    shard = built / SHARDS / "gfx942"
    archive = kpack.read(next(shard.rglob("*.kpack")).read_bytes())
    packed = [archive.extract(entry) for entry in archive.entries.values()]
    assert all(
        (drop / name).read_bytes() in packed for name in ("MI300/fwd.co", "odd.co", "single.co")
    )
    assert (
        (shard / VENDOR / "NOTICE")
        .read_text()
        .startswith("Origin: the vendor\nLicense: MIT\n\nCopyright")
    )

    assert (
        "none: it was imported prebuilt from the vendor"
        in built.krepro("trace", drop / "odd.co").out
    )
    assert "has no source to rebuild" in built.krepro("rebuild", "odd.co").err
    rebuilt = built.krepro("rebuild", shard, "--json").json
    assert (rebuilt["ok"], rebuilt["objects"], rebuilt["without_source"]) == (True, 2, 5)

    built.edit(f"{VENDOR}/op.yaml", "MIT", "MIT-0")
    shutil.rmtree(built / VENDOR / "gfx942")
    assert built.regenerate().compiled == 0 and built.krepro("status").code == 0
    for path in (f"{VENDOR}/gfx942", ".dvc/cache"):
        shutil.rmtree(built / path)
    with pytest.raises(CheckFailedError, match="has no source to compile; run `dvc pull"):
        built.regenerate()


def test_importing_again_drops_nothing_unasked(empty, drop):
    empty.krepro("import", drop, "--op", "vendor")
    assert "--replace" in empty.krepro("import", drop / "MI300", "--op", "vendor").err
    assert empty.krepro("import", drop / "MI300", "--op", "vendor", "--replace").code == 0
    assert [name for name in empty.tree(VENDOR) if name.startswith("gfx") and "/" in name] == [
        "gfx942/fwd.co",
        "gfx942/manifest.json",
    ]
    assert empty.krepro("status").code == 0


def test_a_bad_name_or_a_folder_with_no_object_changes_nothing(empty, tmp_path):
    assert empty.krepro("import", empty / "profiles", "--op", "../x").code == 2
    assert "holds no usable" in empty.krepro("import", empty / "profiles", "--op", "x").err
    assert not (empty / "external").exists()
