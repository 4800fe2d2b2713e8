"""Lock and install the HIP SDK from a mirror of tiny packages, which dpkg-deb builds."""

import lzma
import shutil
import subprocess

import pytest

from krepro.common.digests import sha256
from krepro.setup import install_toolchains
from krepro.storage.files import list_files, write_tree
from krepro.toolchain.environment import toolchains_folder
from support.tiny import add_native

LIST = "workflow/envs/hip-packages.lock"
SUITES = {
    "testing": {
        "libamdhip64-dev": ["usr/include/hip/hip_runtime.h"],
        "librocprim-dev": ["usr/include/rocprim/rocprim.hpp"],
        "libclang-common-22-dev": ["usr/lib/llvm-22/lib/clang/22/include/stddef.h"],
        "libstdc++-15-dev": ["usr/include/c++/15/cmath", "usr/include/x86_64-linux-gnu/c++/15/a.h"],
        "libc6-dev": ["usr/include/x86_64-linux-gnu/bits/b.h", "usr/lib/libc.a"],
        "linux-libc-dev": ["usr/include/linux/errno.h", "usr/lib/linux/uapi/x86/asm/errno.h"],
    },
    "experimental": {
        "libamdhip64-dev": ["usr/include/hip/hip_runtime.h"],
        "rocm-device-libs-22": ["usr/lib/llvm-22/lib/clang/22/amdgcn/bitcode/ocml.bc"],
        "libc6-dev": ["usr/include/unwanted.h"],
    },
}
# Locks record the digest of this folder, so its layout must never change.
LAYOUT = {
    "bitcode/ocml.bc": b"experimental",
    "c++/a.h": b"testing",
    "c++/cmath": b"testing",
    "clang/stddef.h": b"testing",
    "libc/asm/errno.h": b"testing",
    "libc/bits/b.h": b"testing",
    "libc/linux/errno.h": b"testing",
    "rocm/hip/hip_runtime.h": b"experimental",
    "rocm/rocprim/rocprim.hpp": b"testing",
}


@pytest.fixture(scope="module")
def _mirror(tmp_path_factory, program):
    top = tmp_path_factory.mktemp("mirror")
    (top / "debian/pool").mkdir(parents=True)
    for suite, packages in SUITES.items():
        index = ""
        for name, files in packages.items():
            control = f"Package: {name}\nVersion: 1\nArchitecture: all\n"
            tree = dict.fromkeys(files, suite.encode()) | {"DEBIAN/control": control.encode()}
            write_tree(top / suite / name, tree)
            path = f"pool/{name}_1~{suite}_all.deb"
            command = [program("dpkg-deb"), "-Zgzip", "--build", f"../{suite}/{name}", path]
            subprocess.run(command, cwd=top / "debian", check=True, capture_output=True)
            digest = sha256((top / "debian" / path).read_bytes())
            index += f"{control}Filename: {path}\nSHA256: {digest}\n\n"
        listing = {"main/binary-amd64/Packages.xz": lzma.compress(index.encode(), preset=0)}
        write_tree(top / "debian/dists" / suite, listing)
    return top / "debian"


@pytest.fixture
def mirror(_mirror, tmp_path, monkeypatch):
    folder = shutil.copytree(_mirror, tmp_path / "debian")
    monkeypatch.setenv("KREPRO_DEBIAN_MIRROR", str(folder))
    monkeypatch.setattr(install_toolchains, "toolchains_of", lambda _: [])  # Skip the compilers.
    return folder


@pytest.fixture
def locked(empty, mirror):
    """A workspace with the SDK locked, on a machine that has not installed the SDK."""
    assert empty.krepro("toolchain", "lock", "--hip").code == 0
    shutil.rmtree(toolchains_folder())
    return empty


def installed_files():
    (folder,) = toolchains_folder().glob("library-*")
    return folder, {name: (folder / name).read_bytes() for name in list_files(folder)}


def test_one_command_pins_and_installs_packages_that_fit_together(empty, mirror):
    before = (empty / "params.yaml").read_text().splitlines()
    assert "written, with 7 packages" in empty.krepro("toolchain", "lock", "--hip").out
    assert installed_files()[1] == LAYOUT
    after = (empty / "params.yaml").read_text().splitlines()
    assert [line for line in after if "hip_sdk" not in line] == before
    assert "unchanged" in empty.krepro("toolchain", "lock", "--hip").out


@pytest.mark.parametrize(
    "toolchain_keys",
    [
        "toolchain: {\n  # pinned\n  lock: workflow/envs/toolchain.lock\n}\n",
        "toolchain: &tools\n    lock: workflow/envs/toolchain.lock  # pinned",
    ],
)
def test_params_keep_their_comments_and_line_endings(empty, mirror, toolchain_keys):
    empty.write("params.yaml", f"\ufeffroots: [external]\n{toolchain_keys}".replace("\n", "\r\n"))
    assert empty.krepro("toolchain", "lock", "--hip").code == 0
    content = (empty / "params.yaml").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfroots: [external]\r\n") and b"# pinned\r\n" in content
    assert "hip_sdk" in empty.workspace.params.toolchain.libraries


def test_a_missing_or_changed_sdk_stops_a_compile_until_it_is_installed(locked):
    add_native(locked, "external/k", "k.hip", "#define VALUE 1")
    assert "toolchain.hip_sdk is not installed" in locked.krepro("compile", "k").err
    assert "installed in" in locked.krepro("toolchain", "install").out
    folder, _ = installed_files()
    (folder / "rocm/extra.h").write_text("")
    assert "run `krepro toolchain install`" in locked.krepro("compile", "k").err
    assert "installed in" in locked.krepro("toolchain", "install").out
    assert installed_files()[1] == LAYOUT


def test_an_earlier_commit_gets_its_own_sdk(locked):
    commit = locked.commit()
    locked.sh(f"git rm -q {LIST} && sed -i /hip_sdk/d params.yaml")
    assert locked.krepro("toolchain", "install", "--rev", commit).code == 0
    assert installed_files()[1] == LAYOUT


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("rm ../debian/pool/libc6*", "Mirrors drop a package"),
        ("echo >> ../debian/pool/libc6-dev_1~testing_all.deb", "does not have the digest"),
        (f"sed -i /rocprim/d {LIST}", "but toolchain.hip_sdk has"),
        (f"echo ======= >> {LIST}", "is not a list of digests"),
        (f"rm {LIST}", "does not exist"),
        ("sed -i 's/{packages/{path: x, packages/' params.yaml", "exactly one of the keys"),
    ],
)
def test_other_packages_than_the_locked_ones_are_refused(locked, damage, said):
    locked.sh(damage)
    outcome = locked.krepro("toolchain", "install")
    assert outcome.code == 2 and said in outcome.err


@pytest.mark.parametrize(
    "url", ["nowhere", "http://user:secret@127.0.0.1:9/debian", "file:///none"]
)
def test_a_bad_mirror_names_the_variable_and_changes_nothing(empty, monkeypatch, url):
    empty.commit()
    monkeypatch.setenv("KREPRO_DEBIAN_MIRROR", url)
    outcome = empty.krepro("toolchain", "lock", "--hip")
    assert "KREPRO_DEBIAN_MIRROR" in outcome.err and "secret" not in outcome.text
    assert outcome.code == 2 and not empty.dirty()
