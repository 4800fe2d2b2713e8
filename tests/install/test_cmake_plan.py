import os
import re
import shutil

import pytest

from support import CHECKOUT, SCALE, Project
from support.provider import ROOT, Tree, resolved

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


@pytest.mark.long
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


def provider_with(top, *lines):
    """Write a CMake project that includes the module as the docs say, and then has these lines."""
    page = (CHECKOUT / "docs/reference/cmake.md").read_text()
    snippet = re.search(r"(?s)```cmake\n(.*?)krepro_add", page)[1]
    head = "cmake_minimum_required(VERSION 3.21)\nproject(provider NONE)\n"
    top.write("provider/CMakeLists.txt", head + snippet + "\n".join(lines))


@pytest.fixture
def beside(adopted, tmp_path, program):
    """A CMake project beside the workspace `adopted`, with no krepro on its PATH."""
    top = Tree(tmp_path)
    top.env["PATH"] = os.path.dirname(program("cmake"))
    provider_with(top, "krepro_add_shards(WORKSPACE ../adopted)")
    assert configure(top, f"-DKREPRO_EXECUTABLE={shutil.which('krepro')}").code == 0
    return top


def exported(top):
    cache = (top / "out/CMakeCache.txt").read_text()
    return dict(re.findall(r"(?m)^HIPKERNELPROVIDER_FLYDSL_(A\w+):INTERNAL=(.*)", cache))


@pytest.mark.long
def test_shards_are_staged_tested_and_installed_beside_the_providers_own(beside):
    engines = "bin/hipdnn_plugins/engines"
    staged, installed = Tree(beside / "out" / engines), Tree(beside / "stage/opt" / engines)
    for each in (staged, installed):
        each.install("conv")
    folder = f"-DHIPDNN_RELATIVE_INSTALL_PLUGIN_ENGINE_DIR={engines}"
    configure(beside, folder, "-DGPU_TARGETS=gfx942")
    beside.sh("cmake --build out")
    assert "100% tests passed" in beside.sh("ctest --test-dir out").out
    assert len(resolved(staged / ROOT)) == 3

    install = 'DESTDIR="$PWD/stage" cmake --install out --prefix /opt'
    beside.sh(install)
    assert len(resolved(installed / ROOT)) == 3
    archive = f"{ROOT}/gfx942/kpack/ours_gfx942.kpack"
    assert f"/opt/{engines}/{archive}" in (beside / "out/install_manifest.txt").read_text().split()

    for each in (staged, installed):
        each.write(archive, "another packer's")
    assert beside.sh("ctest --test-dir out", check=False).code != 0
    refused = beside.sh(install, check=False)
    assert refused.code != 0 and "another packer's" in refused.text
    assert (installed / archive).read_text() == "another packer's"


def test_unknown_targets_are_dormant_and_upstreams_variables_say_what_ships(beside):
    said = configure(beside, "'-DGPU_TARGETS=gfx1201;amdgcnspirv;gfx1250-strict;gfx942:xnack-'")
    assert said.code == 0 and "amdgcnspirv is dormant" in said.out
    arches = "gfx1201;gfx942"
    assert exported(beside) == {"ACTIVE": "TRUE", "ARCHS": arches, "ARCHS_norm": arches}

    assert "no shard to pack" in configure(beside, "-DGPU_TARGETS=gfx9999").out
    assert exported(beside) == {"ACTIVE": "FALSE", "ARCHS": "", "ARCHS_norm": ""}
    provider = 'set(HIPKERNELPROVIDER_FLYDSL_ARCHS gfx942 CACHE INTERNAL "")\n'
    configure(beside, "-DGPU_TARGETS=gfx942")
    beside.edit("provider/CMakeLists.txt", "find_program", f"{provider}find_program")
    configure(beside, "-DHIPKERNELPROVIDER_ENABLE_FLYDSL=OFF")
    assert exported(beside)["ARCHS"] == "gfx942"
    refused = configure(beside, "-DKREPRO_REQUIRE_SHARDS=ON")
    assert "has no shard" in " ".join(refused.err.split())  # CMake wraps the message


@pytest.mark.long
def test_two_workspaces_share_a_build_with_their_headers(beside, frozen, program):
    program("g++")
    beside.write("provider/host.cpp", '#include "rocke_add.h"\nrocke_add_args arguments;\n')
    beside.write("provider/symbols.txt", "norm.graph norm.match norm.dispatch")
    provider_with(
        beside,
        "enable_language(CXX)",
        "set(CMAKE_INSTALL_BINDIR programs)\nset(WIN32 TRUE)",
        "krepro_add_shards(WORKSPACE ../adopted SYMBOLS symbols.txt)",
        "krepro_add_shards(WORKSPACE ../workspace NAME older)",
        "add_library(host OBJECT host.cpp)\ntarget_link_libraries(host older_headers)",
    )
    configure(beside, "-DGPU_TARGETS=gfx942")
    beside.sh("cmake --build out && cmake --install out")
    shard = f"prefix/programs/hipdnn_plugins/engines/{ROOT}/gfx942"
    assert len(resolved(beside / shard)) == 14
    assert exported(beside).keys() == {"ACTIVE", "ARCHS", "ARCHS_norm", "ARCHS_scale"}
    tested = beside.sh("ctest --test-dir out --output-on-failure", check=False).out
    assert re.search(r"older_shards \.+ +Passed", tested) and "needs norm.score" in tested


# A CMake function that writes every variable outside the cache to a file.
WRITE_VARIABLES = """
function(write_variables file)
  get_cmake_property(names VARIABLES)
  foreach(name IN LISTS names)
    if(NOT DEFINED CACHE{${name}} AND NOT name MATCHES "^(ARG.*|file|CMAKE_CURRENT_FUNCTION.*)$")
      file(APPEND "${file}" "${name}=${${name}}\\n")
    endif()
  endforeach()
endfunction()
"""


def record_state(policies, file):
    """Return CMake code that writes the variables and the policies of its scope to a file."""
    lines = [f"cmake_policy(GET {policy} state_of_{policy})" for policy in policies]
    return "\n".join([*lines, f'write_variables("{file}")\n'])


@pytest.mark.parametrize("minimum", ["3.10", "${CMAKE_VERSION}"])
def test_the_module_changes_no_variable_or_policy_of_its_caller(
    adopted, tmp_path, program, minimum
):
    top = Project(tmp_path)
    policies = top.sh(f"{program('cmake')} --help-policy-list").out.split()
    top.write(
        "provider/CMakeLists.txt",
        f"cmake_minimum_required(VERSION {minimum})\nproject(provider NONE)\n{WRITE_VARIABLES}"
        + record_state(policies, top / "before")
        + f'include("{CHECKOUT}/cmake/Krepro.cmake" NO_POLICY_SCOPE)\n'
        + "krepro_add_shards(WORKSPACE ../adopted)\n"
        + record_state(policies, top / "after"),
    )
    configured = configure(top)
    assert configured.code == 0, configured.text
    before = (top / "before").read_text()
    assert "CMAKE_MINIMUM_REQUIRED_VERSION=" in before and "state_of_CMP0000=NEW" in before
    assert (top / "after").read_text() == before


def test_the_module_refuses_an_old_cmake(tmp_path, program):
    top = Project(tmp_path)
    top.write("old.cmake", f'set(CMAKE_VERSION 3.20.6)\ninclude("{CHECKOUT}/cmake/Krepro.cmake")\n')
    refused = top.sh(f"{program('cmake')} -P old.cmake", check=False)
    assert refused.code != 0 and "needs CMake 3.21 or later" in refused.err
