"""Make the HIP SDK from Debian's packages: the headers and device libraries that ordinary HIP needs.

A lock records the digest of the SDK's folder. So `_LAYOUT` must always give the same folder for the
same packages, or old objects could not be rebuilt.
"""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import debian
from krepro.formats.paths import stays_inside
from krepro.storage.file_lock import holding
from krepro.storage.files import remove, write_tree
from krepro.toolchain import debian_mirror, libraries
from krepro.toolchain.debian_mirror import DownloadError
from krepro.toolchain.environment import toolchains_folder

KEY = "hip_sdk"  # under `toolchain`

# The toolchain's clang cannot read the bitcode of a later LLVM, nor use another version's headers.
_DEVICE_LIBRARIES = "rocm-device-libs-22"
_ROCM_PACKAGES = (_DEVICE_LIBRARIES, "libamdhip64-dev")
_OPTIONAL_ROCM_PACKAGES = (
    "librocprim-dev libhipcub-dev librocwmma-dev libhipblas-dev libhipblas-common-dev".split()
)
_OTHER_PACKAGES = ("libclang-common-22-dev", "libstdc++-15-dev", "libc6-dev", "linux-libc-dev")
_SUITES = ("testing", "experimental", "stable")  # in the order of preference

# For each folder of a package that matters, its place in the SDK. The first match counts.
_LAYOUT = {
    r"usr/lib/llvm-\d+/lib/clang/\d+/(lib/)?amdgcn/bitcode/": "bitcode/",
    r"usr/lib/llvm-\d+/lib/clang/\d+/include/": "clang/",
    r"usr/include/(x86_64-linux-gnu/)?c\+\+/\d+/": "c++/",
    r"usr/include/(?=hip|roc)": "rocm/",
    r"usr/lib/linux/uapi/x86/": "libc/",
    r"usr/include/(x86_64-linux-gnu/)?": "libc/",
}


def resolve() -> dict[str, str]:
    """Return the digest of each package that the SDK needs today, by its path on the mirror.

    ROCm's packages come from the suite that has its device libraries, where that suite has them, so
    that their versions fit together.
    """
    mirror = debian_mirror.find_mirror()
    required = {*_ROCM_PACKAGES, *_OTHER_PACKAGES}
    chosen: dict[str, debian.Package] = {}
    for suite in _SUITES:
        offered = _read_index(mirror, suite)
        is_the_suite_of_rocm = _DEVICE_LIBRARIES in offered and _DEVICE_LIBRARIES not in chosen
        for name in offered.keys() & {*required, *_OPTIONAL_ROCM_PACKAGES}:
            if name not in chosen or (is_the_suite_of_rocm and name not in _OTHER_PACKAGES):
                chosen[name] = offered[name]
        if required <= chosen.keys():
            return {package.path: package.sha256 for package in chosen.values()}
    raise KreproError(
        f"{mirror}: has no package {min(required - chosen.keys())} in {', '.join(_SUITES)}; "
        f"upgrade krepro, or set {debian_mirror.VARIABLE} to an earlier snapshot of Debian's archive"
    )


def install(packages: Mapping[str, str]) -> str:
    """Download and unpack packages into the folder of the toolchains, and return the SDK's digest."""
    mirror = debian_mirror.find_mirror()
    files: dict[str, bytes] = {}
    for path, expected in sorted(packages.items()):
        content = debian_mirror.download(mirror, path)
        if sha256(content) != expected:
            raise DownloadError(f"{mirror}/{path}: does not have the digest {expected}")
        try:
            files |= _select_files(content)
        except FormatError as error:
            raise DownloadError(f"{mirror}/{path}: {error}") from None

    parent = toolchains_folder()
    with holding(parent / f"{KEY}.lock"), tempfile.TemporaryDirectory(dir=parent) as staging:
        staged = Path(staging, KEY)
        write_tree(staged, files)
        digest = libraries.digest_of_path(staged)
        if not libraries.is_intact(digest):
            remove(libraries.installed_folder(digest))
            staged.rename(libraries.installed_folder(digest))
    return digest


def _read_index(mirror: str, suite: str) -> dict[str, debian.Package]:
    path = f"dists/{suite}/main/binary-amd64/Packages.xz"
    try:
        return debian.read_index(debian_mirror.download(mirror, path))
    except FormatError as error:
        raise DownloadError(f"{mirror}/{path}: {error}") from None


def _select_files(package: bytes) -> dict[str, bytes]:
    """Return the files of a package that belong to the SDK, by their paths in it."""
    files = {}
    for path, content in debian.files_in(package):
        for pattern, folder in _LAYOUT.items():
            if (prefix := re.match(pattern, path)) and stays_inside(path):
                files[folder + path[prefix.end() :]] = content
                break
    return files
