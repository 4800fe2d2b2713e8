from pathlib import PurePosixPath

import pytest

from krepro.install.split import arch_key
from support import SHARDS

PREFIX = PurePosixPath("/opt/rocm")
E = "lib/hipdnn_plugins/engines"
TABLE = {
    **{
        f"{E}/arch_content/rocke/{arch}/{name}": arch
        for arch in (
            "gfx942",
            "gfx90a",
            "gfx950",
            "gfx1151",
            "gfx1201",
            "gfx942-xnack+",
            "gfx1250-strict",
        )
        for name in ("a.kpack", "a.json", "x/y/b.bin")
    },
    f"{E}/arch_content/aiter/gfx942/a.kpack": "gfx942",
    f"{E}/arch_content/rocke/config/a.json": None,
    f"{E}/arch_content/rocke/common/a.json": None,
    f"{E}/arch_content/rocke/gfx942": None,
    f"{E}/other/gfx942/a.bin": None,
    "bin/hip_kernel_provider/rocke/instances/gfx942/a.py": None,
    "lib/arch_content/gfx942/a.kpack": None,
    "share/x/arch_content/gfx942/a.bin": None,
    f"{E}/arch_content/gfx950/a": "gfx950",
    f"{E}/test_arch_content/p/unit/gfx950/a": "gfx950",
    f"{E}/arch_content/p/gfx1151/FlyDSL/op/gfx11-generic/a": "gfx1151",
    f"{E}/arch_content/p/gfx11-generic/a": None,
    f"{E}/arch_content/p/gfx942:xnack+/a": None,
}


def test_each_path_gets_upstreams_key():
    assert {path: arch_key(PREFIX / path, PREFIX) for path in TABLE} == TABLE
    with pytest.raises(ValueError, match="subpath"):
        arch_key(PurePosixPath(f"/usr/{E}/arch_content/gfx942/a"), PREFIX)


def test_every_file_lands_in_one_part_and_each_part_stands_alone(built):
    built.write("build/install/lib/libprovider.so.1", "host code")
    (built / "build/install/lib/libprovider.so").symlink_to("libprovider.so.1")
    parts = built.krepro("split", "build/install", "parts", "--json").json["parts"]
    assert list(parts) == ["generic", "gfx1200", "gfx1201", "gfx942"]
    assert {
        name.partition("/")[2]: data for name, data in built.tree("parts").items()
    } == built.tree("build/install")
    assert (built / "parts/generic/lib/libprovider.so").is_symlink()
    assert built.krepro("check-shards", "--out", "parts/gfx1201", "--json").json["shards"] == [
        "gfx1201"
    ]
    assert built.krepro("split", "build/install", "parts").code == 2
    assert built.krepro("split", "build/install", f"{SHARDS}/inside").code == 2
