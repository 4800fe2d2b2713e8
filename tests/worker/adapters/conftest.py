import os
import shlex
import shutil
from pathlib import Path

import pytest

from support import CHECKOUT, OPS


@pytest.fixture
def checkout(tmp_path):
    """A copy of the test double of rocKE. A test can edit it, and then names it in params.yaml."""
    return shutil.copytree(OPS.with_name("rocke_double"), tmp_path / "checkout")


@pytest.fixture
def use_comgr(empty):
    """A function that makes the project `empty` compile its rocKE ops with a comgr library."""

    def use(library):
        empty.add_library("comgr", library)
        empty.edit("params.yaml", "rocke_backend: clang", "rocke_backend: comgr")

    return use


@pytest.fixture
def comgr2(optional_part):
    """The path of conda-forge's comgr 2."""
    return optional_part("lib/libamd_comgr.so.2.*", "rocm-comgr")


@pytest.fixture
def comgr3(toolchain, tmp_path, monkeypatch):
    """The path of Debian's comgr 3.

    That library needs a newer C library. So this fixture also makes krepro use a copy of the toolchain
    whose Python is started through the newer dynamic loader.
    """
    prefix = os.environ.get("KREPRO_TEST_PREFIX", CHECKOUT / "build/ci")
    libraries = Path(f"{prefix}-comgr3/usr/lib/x86_64-linux-gnu")
    if not libraries.exists():
        pytest.skip(f"needs comgr 3; run tests/worker/adapters/unpack_comgr3.sh {prefix}-comgr3")
    toolchain_copy = tmp_path / "toolchains" / toolchain.folder.name
    (toolchain_copy / "bin").mkdir(parents=True)
    for entry in toolchain.folder.iterdir():
        if entry.name != "bin":
            (toolchain_copy / entry.name).symlink_to(entry)
    command = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, toolchain.python]
    (toolchain_copy / "bin/python").write_text(
        f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n'
    )
    (toolchain_copy / "bin/python").chmod(0o755)
    monkeypatch.setenv("KREPRO_TOOLCHAIN_DIR", str(toolchain_copy.parent))
    return (libraries / "libamd_comgr.so.3").resolve()


@pytest.fixture(params=["clang", "comgr2", "comgr3"])
def backend(request, use_comgr, toolchain):
    """Run a test once for each compiler of rocKE ops, which is set in the params.yaml of `empty`."""
    if request.param != "clang":
        use_comgr(request.getfixturevalue(request.param))
    return request.param
