import os
import shlex
import shutil
from pathlib import Path

import pytest

from support import CHECKOUT, OPS


@pytest.fixture
def checkout(tmp_path):
    """A copy of the double of rocKE. A test names it in params.yaml once it has changed it."""
    return shutil.copytree(OPS.with_name("rocke_double"), tmp_path / "checkout")


@pytest.fixture
def use_comgr(empty):
    def use(library):
        empty.add_library("comgr", library)
        empty.edit("params.yaml", "rocke_backend: clang", "rocke_backend: comgr")

    return use


@pytest.fixture
def comgr2(optional_part):
    return optional_part("lib/libamd_comgr.so.2.*", "rocm-comgr")


@pytest.fixture
def comgr3(toolchain, tmp_path, monkeypatch):
    """Debian's, which needs a newer C library. The toolchain's Python is started through that."""
    prefix = os.environ.get("KREPRO_TEST_PREFIX", CHECKOUT / "build/ci")
    libraries = Path(f"{prefix}-comgr3/usr/lib/x86_64-linux-gnu")
    if not libraries.exists():
        pytest.skip(f"needs comgr 3; run tests/worker/adapters/unpack_comgr3.sh {prefix}-comgr3")
    twin = tmp_path / "toolchains" / toolchain.folder.name
    (twin / "bin").mkdir(parents=True)
    for entry in toolchain.folder.iterdir():
        if entry.name != "bin":
            (twin / entry.name).symlink_to(entry)
    start = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, toolchain.python]
    (twin / "bin/python").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, start))} "$@"\n')
    (twin / "bin/python").chmod(0o755)
    monkeypatch.setenv("KREPRO_TOOLCHAIN_DIR", str(twin.parent))
    return (libraries / "libamd_comgr.so.3").resolve()


@pytest.fixture(params=["clang", "comgr2", "comgr3"])
def backend(request, use_comgr, toolchain):
    """Each compiler of rocKE ops in turn, set in the params.yaml of `empty`."""
    if request.param != "clang":
        use_comgr(request.getfixturevalue(request.param))
    return request.param
