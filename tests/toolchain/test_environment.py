"""Tests of installing a toolchain, with one tiny wheel so that it is quick and needs no network."""

import base64
import hashlib
import zipfile

import pytest

from krepro.errors import KreproError
from krepro.toolchain.setup import toolchains_of
from support import REQUIREMENTS


def requirements_with_wheel(folder, tag):
    """Write a wheel with a platform tag into a folder, and return requirements that install it."""
    files = {
        "linker/ld.py": b"VERSION = 1\n",
        "linker-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: linker\nVersion: 1\n",
        "linker-1.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n".encode(),
    }
    record = ""
    for name, content in files.items():
        encoded = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode()
        record += f"{name},sha256={encoded.rstrip('=')},1\n"
    wheel = folder / f"linker-1-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in (files | {"linker-1.dist-info/RECORD": record}).items():
            archive.writestr(name, content)
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    return f"--no-index\n--find-links {folder}\nlinker==1 \\\n  --hash=sha256:{digest}\n"


@pytest.mark.long
def test_a_changed_file_is_named_and_install_repairs_it(empty, tmp_path):
    empty.write(REQUIREMENTS, requirements_with_wheel(tmp_path, "py3-none-any"))
    assert "installed in" in empty.krepro("toolchain", "install").out
    assert "verified in" in empty.krepro("toolchain", "install").out
    (toolchain,) = toolchains_of(empty.workspace)
    (linker,) = toolchain.folder.glob("lib/*/site-packages/linker/ld.py")
    linker.write_text("VERSION = 2\n")
    with pytest.raises(
        KreproError, match=r"linker/ld\.py: differs .* run `krepro toolchain install`"
    ):
        toolchain.require()
    assert "installed in" in empty.krepro("toolchain", "install").out
    toolchain.require()

    empty.append(REQUIREMENTS, "# another toolchain\n")
    assert toolchains_of(empty.workspace)[0].folder != toolchain.folder


@pytest.mark.slow
@pytest.mark.long
def test_a_host_with_no_wheel_is_told_what_it_can_still_do(empty, tmp_path):
    empty.write(REQUIREMENTS, requirements_with_wheel(tmp_path, "py3-none-linux_s390x"))
    outcome = empty.krepro("toolchain", "install")
    assert outcome.code == 2
    assert "no wheel of linker==1" in outcome.err and "need no toolchain" in outcome.err
