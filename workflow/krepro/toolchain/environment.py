"""Install a toolchain from its requirements, and verify that its files have not changed since."""

import base64
import csv
import functools
import hashlib
import json
import os
import platform
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.repairs import command
from krepro.storage.file_lock import holding
from krepro.storage.files import remove, user_folder, write_atomically
from krepro.toolchain.requirements import Requirements

_INVENTORY = "krepro-files-v1.json"  # lists the digest of every installed file
_PIP_INSTALL = "install --require-hashes --no-deps --only-binary :all: --no-input --quiet".split()
# These folders are hidden from a compile, so they need no hashing: Zig's standard library of some
# 15,000 files, and the packages that `venv` copies from the host, unless the requirements pin them.
_ZIG_LIBRARY = "ziglang/lib"
_VENV_PACKAGES = {"pip": ("pip",), "setuptools": ("setuptools", "pkg_resources")}
# These variables would make pip install into, or Python import from, another place.
_UNSAFE_VARIABLES = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PYTHONPATH", "PYTHONHOME")


def toolchains_folder() -> Path:
    """Return the folder in which this user's toolchains are installed."""
    return user_folder("KREPRO_TOOLCHAIN_DIR", "toolchains")


def install_command(commit: str | None) -> str:
    """Return the command that installs the toolchains of a commit, or of the working tree."""
    revision = ("--rev", commit) if commit else ()
    return str(command("krepro", "toolchain", "install", *revision))


class Toolchain:
    """A Python environment with the compilers, named after the digest of its requirements."""

    def __init__(self, requirements: Requirements) -> None:
        self.requirements = requirements
        self.folder = toolchains_folder() / requirements.sha256[:16]
        self.python = self.folder / "bin" / "python"
        self._verified_packages: set[str] = set()

    @functools.cached_property
    def python_version(self) -> str:
        """The toolchain's Python version, such as `python3.11`, or "" if it is not installed."""
        return next((path.parent.name for path in self.folder.glob("lib/*/site-packages")), "")

    @property
    def unpinned_packages(self) -> tuple[str, ...]:
        """The folders in site-packages that are hidden from a compile."""
        folders = [_ZIG_LIBRARY]
        for name, package_folders in _VENV_PACKAGES.items():
            if name not in self.requirements.versions:
                folders += package_folders
        return tuple(folders)

    def require_packages(self, names: Collection[str]) -> None:
        """Verify packages that a compile has used, although `require` had skipped them as unused."""
        if not self._verified_packages.issuperset(names):
            self.require()
            self._verified_packages.update(names)

    def require(self, *, unused_packages: Collection[str] = (), commit: str | None = None) -> None:
        """Raise KreproError if the toolchain is not installed, or if any of its files has changed.

        This hashes every file that a compile may use, except those of `unused_packages`. If the
        toolchain belongs to an earlier `commit`, the suggested repair names that commit.
        """
        problem = self._find_problem(unused_packages)
        if problem:
            raise KreproError(f"{problem}; run `{install_command(commit)}`")

    def install(self) -> bool:
        """Create the environment unless an intact one exists, and return whether it was created."""
        if self._find_problem() is None:
            return False
        if sys.platform != "linux":
            raise self._unsupported_host_error("compiling needs Linux")
        with holding(self.folder.with_suffix(".lock")):
            # Another process may have installed the toolchain while this one waited.
            if self._find_problem() is None:
                return False
            remove(self.folder)
            try:
                self._create()
            except BaseException:
                remove(self.folder)
                raise
        return True

    def _create(self) -> None:
        """Create the virtual environment, install the packages, and write the inventory."""
        self._run_installer([sys.executable, "-P", "-m", "venv", str(self.folder)])
        file = self.folder / "requirements.txt"
        file.write_text(self.requirements.text)
        self._run_installer(
            [str(self.python), "-P", "-m", "pip", *_PIP_INSTALL, "--no-compile", "-r", str(file)]
        )
        (packages,) = self.folder.glob("lib/python*/site-packages")
        # Some packages ship files that are not meant to compile, so the exit status is ignored.
        compile_all = ["-m", "compileall", "-qq", "-j0", "-x", "/(ziglang|tests)/", str(packages)]
        subprocess.run([self.python, *compile_all], check=False)
        document = {
            "packages": str(packages.relative_to(self.folder)),
            "files": self._collect_digests(packages),
        }
        write_atomically(self.folder / _INVENTORY, json.dumps(document).encode())

    def _collect_digests(self, packages: Path) -> dict[str, str]:
        """Return the digest of each installed file that a compile can see, by its relative path.

        pip has checked each wheel against its hash, so the digests in a wheel's RECORD can be
        trusted. Only the files for which RECORD has no digest are hashed here.
        """
        digests = {}
        hidden_prefixes = tuple(f"{folder}/" for folder in (*self.unpinned_packages, ".."))
        for record in sorted(packages.glob("*.dist-info/RECORD")):
            for name, digest, _ in csv.reader(record.read_text().splitlines()):
                if digest.startswith("sha256=") and not name.startswith(hidden_prefixes):
                    sha256 = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
                    digests[name] = sha256.hex()
        for name in list(_unlisted_files(str(packages), "", digests, self.unpinned_packages)):
            digests[name] = _hash_file(packages / name) or ""
        return digests

    def _run_installer(self, arguments: list[str]) -> None:
        """Run venv or pip, and raise KreproError with the end of its output if it fails."""
        environment = {
            name: value for name, value in os.environ.items() if name not in _UNSAFE_VARIABLES
        }
        # A relative `--find-links` starts from the folder of the requirements, if that still exists.
        folder = self.requirements.folder
        if not folder.is_dir():
            folder = self.folder.parent
        process = subprocess.run(
            arguments, env=environment, cwd=folder, capture_output=True, text=True, check=False
        )
        if process.returncode == 0:
            return

        lines = (process.stdout + process.stderr).splitlines()
        tail = [line for line in lines if not line.startswith("WARNING: Location")][-12:]
        no_match = next((line for line in tail if "No matching distribution" in line), None)
        is_network_error = any("connection" in line.lower() for line in lines)
        if no_match and not is_network_error:
            raise self._unsupported_host_error(f"no wheel of {no_match.split()[-1]} was found")
        output = "\n  ".join(tail)
        raise KreproError(
            f"{self.requirements.path}: the toolchain could not be installed:\n  {output}"
        )

    def _unsupported_host_error(self, cause: str) -> KreproError:
        host = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
        return KreproError(
            f"{self.requirements.path}: {cause} (this host: {host}). FlyDSL ships wheels for x86-64 Linux. "
            "Regenerate there; here, `dvc pull` and `dvc repro` need no toolchain"
        )

    def _find_problem(self, unused_packages: Collection[str] = ()) -> str | None:
        """Return why the installed toolchain cannot be used, or None if it is intact."""
        requirements = self.requirements.path
        try:
            inventory = json.loads((self.folder / _INVENTORY).read_bytes())
            packages = self.folder / inventory["packages"]
            digests = inventory["files"]
        except (OSError, ValueError, KeyError, TypeError):
            return f"the toolchain of {requirements} is not installed in {self.folder}"
        if not self.python.exists():
            return f"{self.python}: the Python that created this toolchain no longer exists"
        skipped = {*self.unpinned_packages, *unused_packages}
        if added := next(_unlisted_files(str(packages), "", digests, skipped), None):
            return (
                f"{packages / added}: was added after the toolchain of {requirements} was installed"
            )
        if changed := _find_changed_file(packages, digests, unused_packages):
            return f"{packages / changed}: differs from the file that {requirements} installed"
        return None


def _find_changed_file(
    packages: Path, digests: Mapping[str, str], unused_packages: Collection[str]
) -> str | None:
    """Return a file that is missing or has another digest, or None. Packages are hashed in parallel."""
    files_by_package: dict[str, list[str]] = {}
    for name in digests:
        package = name.partition("/")[0]
        if package not in unused_packages:
            files_by_package.setdefault(package, []).append(name)

    def first_changed(names: list[str]) -> str | None:
        return next((name for name in names if _hash_file(packages / name) != digests[name]), None)

    with ThreadPoolExecutor() as pool:
        for changed in pool.map(first_changed, files_by_package.values()):
            if changed:
                return changed
    return None


def _unlisted_files(
    packages: str, folder: str, listed: Collection[str], skipped: Collection[str]
) -> Iterator[str]:
    """Yield the files under a folder of site-packages that are neither listed nor skipped.

    Such files matter because a single `.pth` file could change any compile. `folder` is relative to
    `packages`, and is empty or ends with a slash.
    """
    with os.scandir(f"{packages}/{folder}") as listing:
        entries = list(listing)
    for entry in entries:
        name = folder + entry.name
        if name in skipped or name in listed or name.endswith(("__pycache__", "-info/RECORD")):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _unlisted_files(packages, f"{name}/", listed, skipped)
        else:
            yield name


def _hash_file(path: Path) -> str | None:
    """Return a file's SHA-256, or None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
