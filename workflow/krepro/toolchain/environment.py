"""Install a toolchain from its requirements, and prove that its files have not changed since."""

import base64
import csv
import functools
import hashlib
import json
import os
import platform
import subprocess
import sys
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.repairs import command
from krepro.storage.files import remove, user_folder, write_atomically
from krepro.storage.mutex import holding
from krepro.toolchain.requirements import Requirements

_INVENTORY = "krepro-files-v1.json"
_PIP_INSTALL = "install --require-hashes --no-deps --only-binary :all: --no-input --quiet".split()
# A compile does not see these, so they need no hashing: Zig's own library of some 15,000 files, and
# what `venv` brings along from the host's Python, unless the requirements pin it too.
_ZIGS_LIBRARY = "ziglang/lib"
_FROM_VENV = {"pip": ("pip",), "setuptools": ("setuptools", "pkg_resources")}
_REDIRECTIONS = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PYTHONPATH", "PYTHONHOME")


def toolchains_folder() -> Path:
    return user_folder("KREPRO_TOOLCHAIN_DIR", "toolchains")


class Toolchain:
    """A Python environment with the compilers, named after the digest of its requirements."""

    def __init__(self, requirements: Requirements) -> None:
        self.requirements = requirements
        self.folder = toolchains_folder() / requirements.sha256[:16]
        self.python = self.folder / "bin" / "python"
        self._verified_packages: set[str] = set()

    @functools.cached_property
    def python_version(self) -> str:
        """Such as `python3.11`. It is empty if the toolchain is not installed."""
        return next((path.parent.name for path in self.folder.glob("lib/*/site-packages")), "")

    @property
    def unpinned_packages(self) -> tuple[str, ...]:
        """The folders in site-packages that are hidden from a compile."""
        folders = [_ZIGS_LIBRARY]
        for name, its_folders in _FROM_VENV.items():
            if name not in self.requirements.versions:
                folders += its_folders
        return tuple(folders)

    def require_packages(self, names: Collection[str]) -> None:
        """Refuse a change to packages that `require` had left out, and a compile then used."""
        if not self._verified_packages.issuperset(names):
            self.require()
            self._verified_packages.update(names)

    def require(self, *, unused_packages: Collection[str] = (), commit: str | None = None) -> None:
        """Refuse a toolchain that is missing or changed. Reads every file that a compile may use."""
        fault = self._fault(unused_packages)
        if fault:
            revision = ("--rev", commit) if commit else ()
            raise KreproError(
                f"{fault}; run `{command('krepro', 'toolchain', 'install', *revision)}`"
            )

    def install(self) -> bool:
        """Make the environment, unless a sound one exists. Returns whether it had to."""
        if self._fault(()) is None:
            return False
        if sys.platform != "linux":
            raise KreproError(self._no_wheel("compiling needs Linux"))
        with holding(self.folder.with_suffix(".lock")):
            if self._fault(()) is None:
                return False
            remove(self.folder)
            try:
                self._create()
            except BaseException:
                remove(self.folder)
                raise
        return True

    def _create(self) -> None:
        self._run([sys.executable, "-P", "-m", "venv", str(self.folder)])
        file = self.folder / "requirements.txt"
        file.write_text(self.requirements.text)
        self._run(
            [str(self.python), "-P", "-m", "pip", *_PIP_INSTALL, "--no-compile", "-r", str(file)]
        )
        (packages,) = self.folder.glob("lib/python*/site-packages")
        # Some packages ship files that are not meant to compile, so the status says nothing.
        compile_all = ["-m", "compileall", "-qq", "-j0", "-x", "/(ziglang|tests)/", str(packages)]
        subprocess.run([self.python, *compile_all], check=False)
        # pip has checked each wheel against its hash, so the digests that a wheel lists can be trusted.
        inventory = {}
        unused = tuple(f"{folder}/" for folder in (*self.unpinned_packages, ".."))
        for listing in sorted(packages.glob("*.dist-info/RECORD")):
            for name, digest, _ in csv.reader(listing.read_text().splitlines()):
                if digest.startswith("sha256=") and not name.startswith(unused):
                    sha256 = base64.urlsafe_b64decode(digest.removeprefix("sha256=") + "=")
                    inventory[name] = sha256.hex()
        for name in list(_added_files(str(packages), "", inventory, self.unpinned_packages)):
            inventory[name] = _sha256(packages / name) or ""  # its wheel lists no digest for it
        document = {"packages": str(packages.relative_to(self.folder)), "files": inventory}
        write_atomically(self.folder / _INVENTORY, json.dumps(document).encode())

    def _run(self, words: list[str]) -> None:
        environment = {key: value for key, value in os.environ.items() if key not in _REDIRECTIONS}
        done = subprocess.run(
            words,
            env=environment,
            cwd=self.requirements.folder
            if self.requirements.folder.is_dir()
            else self.folder.parent,
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode == 0:
            return
        lines = (done.stdout + done.stderr).splitlines()
        said = [line for line in lines if not line.startswith("WARNING: Location")][-12:]
        unmatched = next((line for line in said if "No matching distribution" in line), None)
        if unmatched and not any("connection" in line.lower() for line in lines):
            raise KreproError(self._no_wheel(f"no wheel of {unmatched.split()[-1]} was found"))
        raise KreproError(
            f"{self.requirements.path}: the toolchain could not be installed:\n  "
            + "\n  ".join(said)
        )

    def _no_wheel(self, cause: str) -> str:
        host = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
        return (
            f"{self.requirements.path}: {cause} (this host: {host}). FlyDSL ships wheels for x86-64 Linux. "
            "Regenerate there; here, `dvc pull` and `dvc repro` need no toolchain"
        )

    def _fault(self, unused_packages: Collection[str]) -> str | None:
        try:
            inventory = json.loads((self.folder / _INVENTORY).read_bytes())
            packages = self.folder / inventory["packages"]
            files = inventory["files"]
        except (OSError, ValueError, KeyError, TypeError):
            return f"the toolchain of {self.requirements.path} is not installed in {self.folder}"
        if not self.python.exists():
            return f"{self.python}: the Python that made this toolchain is gone"
        shares: dict[str, list[str]] = {}
        for name in files:
            shares.setdefault(name.partition("/")[0], []).append(name)

        def first_changed(names: list[str]) -> str | None:
            return next((name for name in names if _sha256(packages / name) != files[name]), None)

        skipped = {*self.unpinned_packages, *unused_packages}
        if added := next(_added_files(str(packages), "", files, skipped), None):
            return f"{packages / added}: is no file that {self.requirements.path} installed"
        with ThreadPoolExecutor() as pool:
            used = [names for package, names in shares.items() if package not in unused_packages]
            changed = next(filter(None, pool.map(first_changed, used)), None)
        if changed is None:
            return None
        return (
            f"{packages / changed}: differs from the file that {self.requirements.path} installed"
        )


def _added_files(
    packages: str, folder: str, installed: Collection[str], skipped: Collection[str]
) -> Iterator[str]:
    """Yield the files that no wheel brought. One `.pth` file among them could change any compile."""
    with os.scandir(f"{packages}/{folder}") as listing:
        entries = list(listing)
    for entry in entries:
        name = folder + entry.name
        if name in skipped or name in installed or name.endswith(("__pycache__", "-info/RECORD")):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _added_files(packages, f"{name}/", installed, skipped)
        else:
            yield name


def _sha256(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
