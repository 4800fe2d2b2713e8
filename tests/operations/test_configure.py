import re

import pytest

from support import CHECKOUT, SCALE, Project

PROJECT = f"""
cmake_minimum_required(VERSION 3.21)
project(provider NONE)
include("{CHECKOUT}/cmake/Krepro.cmake")
krepro_add_shards(WORKSPACE ../kernels)
"""


@pytest.fixture
def top(built, tmp_path, program):
    """A CMake project beside a clone that has pulled nothing."""
    program("cmake")
    built.sh(f"dvc remote modify ingestor url '{tmp_path}/shared' && dvc push")
    built.commit()
    top = Project(tmp_path / "a b")
    top.write("provider/CMakeLists.txt", PROJECT)
    top.kernels = built.clone(top / "kernels")
    return top


def configure(top, *settings):
    return top.sh(
        f'cmake -S provider -B out --install-prefix "$PWD/prefix" {" ".join(settings)}', check=False
    )


def test_from_a_refused_configure_to_an_installed_tree(top):
    strict = "-DHIPKERNELPROVIDER_REQUIRE_DVC_DESCRIPTORS"
    refused = configure(top, "'-DGPU_TARGETS=gfx942:xnack-;GFX1030, gfx908'", f"{strict}=ON")
    command = re.search(r"dvc pull .*", refused.err)[0]
    assert (refused.code, command) == (1, f"dvc pull {SCALE}/gfx942.dvc")
    top.kernels.sh(command)
    assert configure(top).code == 0
    assert "Packing" in top.sh("cmake --build out --target krepro_install").out
    assert top.kernels.krepro("check-shards", "--out", top / "prefix").code == 0
    assert "no workspace" in top.krepro("check-shards", "--out", "prefix").out
    assert not [name for name in top.tree("prefix") if name.endswith((".gz", ".stamp"))]
    assert top.kernels.dirty() == ""

    assert "Packing" not in top.sh("cmake --build out").out
    top.kernels.edit(f"{SCALE}/gfx942.dvc", "remote: ingestor", "remote: ingestor\n")
    assert "Packing" in top.sh("cmake --build out").out

    lenient = configure(top, "'-DGPU_TARGETS=gfx942 gfx1201'", f"{strict}=OFF")
    assert lenient.code == 0 and f"dvc pull {SCALE}/gfx12-generic.dvc\n" in lenient.err
    assert "2 kernels in 1 shard passed" in top.sh("cmake --build out").out
    top.kernels.sh("dvc pull")
    assert "4 kernels in 2 shards passed" in top.sh("cmake --build out").out

    top.kernels.flip(f"{SCALE}/gfx942/scale_f16_n64.hsaco")
    assert "SHA-256" in configure(top, f"{strict}=ON").err
    assert "no shard to pack" in configure(top, "-DHIPKERNELPROVIDER_ENABLE_FLYDSL=OFF").out
    dormant = configure(top, "-DHIPKERNELPROVIDER_ENABLE_FLYDSL=ON -DGPU_TARGETS=gfx908")
    assert "the flydsl producer is dormant" in dormant.out
    assert top.sh("cmake --build out --target krepro_install").code == 0
    assert (
        "has no rocm_kpack/kpack.py"
        in configure(top, "-DHIPKERNELPROVIDER_KPACK_PYTHON_DIR=/nowhere").err
    )


def test_with_every_producer_switched_off_nothing_is_shipped(frozen):
    switches = frozen.krepro("cmake", "switches").json["switches"]
    flags = [f"--disable={each['producer']}" for each in switches]
    assert frozen.krepro("cmake", "plan", *flags[1:]).json["shards"]
    assert frozen.krepro("cmake", "plan", *flags).json["shards"] == []
