"""Find upstream's own `rocm_kpack`, and read each archive with it as a second opinion.

No other module, and no CMake file, decides where `rocm_kpack` is.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.errors import FormatError, KreproError
from krepro.formats import kpack
from krepro.storage.files import cache_folder

_DIR = "HIPKERNELPROVIDER_KPACK_PYTHON_DIR"
_DEPRECATED_DIR = "ROCKE_KPACK_PYTHON_DIR"
_ALLOW_FETCH = "HIPKERNELPROVIDER_KPACK_ALLOW_FETCH"
_REPOSITORY = "HIPKERNELPROVIDER_KPACK_GIT_REPO"
_REF = "HIPKERNELPROVIDER_KPACK_GIT_REF"
_DEFAULT_REPOSITORY = "https://github.com/ROCm/rocm-systems.git"
# Where a checkout may have the module: as in rocm-systems, as in rocm-kpack, or at its top.
_SUBFOLDERS = ("shared/kpack/python", "python", ".")
_MODULE = "rocm_kpack/kpack.py"
_TRUE = ("1", "on", "yes", "true", "y")
_FALSE = ("", "0", "off", "no", "false", "n")


@dataclass(frozen=True)
class Source:
    """Where to get `rocm_kpack`. With neither a folder nor a commit, only krepro's reader is used."""

    folder: Path | None = None
    commit: str | None = None
    notes: list[str] = field(default_factory=list)


def read_settings() -> Source:
    """Return the source that the environment variables name, without reaching the network."""
    for variable in (_DIR, _DEPRECATED_DIR):
        if value := os.environ.get(variable):
            if not Path(value, _MODULE).is_file():
                raise KreproError(f"{variable}: {value} has no {_MODULE}; correct it or unset it")
            notes = [f"{_DEPRECATED_DIR} is deprecated; set {_DIR}"] if variable != _DIR else []
            return Source(Path(value).absolute(), notes=notes)
    allowed = os.environ.get(_ALLOW_FETCH, "").lower()
    if allowed not in _TRUE + _FALSE:
        raise KreproError(f"{_ALLOW_FETCH}: must be ON or OFF, not {allowed!r}")
    if allowed in _FALSE:
        return Source()
    commit = os.environ.get(_REF, "").lower()
    if not re.fullmatch(r"[0-9a-f]{40}", commit):
        raise KreproError(
            f"{_REF}: must be a full commit id of 40 digits, not {commit!r}; "
            "a branch or a tag could move"
        )
    return Source(commit=commit)


def locate(source: Source) -> Path | None:
    """Return the folder that holds `rocm_kpack`, after fetching and verifying a commit if needed."""
    if source.commit is None:
        return source.folder
    checkout = cache_folder() / "rocm_kpack" / source.commit
    if not checkout.exists():
        _fetch(os.environ.get(_REPOSITORY) or _DEFAULT_REPOSITORY, source.commit, checkout)
    is_that_commit = _git(checkout, "rev-parse", "HEAD") == source.commit
    if not is_that_commit or _git(checkout, "status", "--porcelain"):
        raise KreproError(
            f"{checkout}: is not the commit {source.commit}; delete it, and check {_REF}"
        )
    for subfolder in _SUBFOLDERS:
        if (checkout / subfolder / _MODULE).is_file():
            return checkout / subfolder
    raise KreproError(f"{_REF}: the commit {source.commit} has no {_MODULE}; correct it")


def find_disagreements(folder: Path, archives: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each archive that the `rocm_kpack` in `folder` reads differently, with a message.

    That reader runs in a process of its own, with this Python's packages and no others.
    """
    script = Path(__file__).with_name("upstream_probe.py")
    done = subprocess.run(
        [sys.executable, "-B", "-P", script, folder, *archives], capture_output=True, text=True
    )
    if done.returncode:
        lines = done.stderr.strip().splitlines()
        cause = lines[-1] if lines else "it crashed"
        raise KreproError(f"{folder}: rocm_kpack cannot be used: {cause}")
    answers = json.loads(done.stdout.splitlines()[-1])
    for path, answer in zip(archives, answers, strict=True):
        try:
            archive = kpack.read(path.read_bytes())
            expected = [
                [*key, sha256(archive.extract(entry))] for key, entry in archive.entries.items()
            ]
        except FormatError:
            continue  # the built-in check has reported it
        if answer != expected:
            cause = answer if isinstance(answer, str) else "other entries or bytes"
            yield path, f"upstream's rocm_kpack reads it differently: {cause}"


def _fetch(repository: str, commit: str, checkout: Path) -> None:
    """Create a sparse checkout of one commit. It appears at `checkout` only once it is complete."""
    checkout.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=checkout.parent, ignore_cleanup_errors=True) as scratch:
        staging = Path(scratch, "checkout")
        staging.mkdir()
        _git(staging, "init", "--quiet")
        _git(staging, "remote", "add", "--", "origin", repository)
        _git(staging, "sparse-checkout", "set", *_SUBFOLDERS[:2], "rocm_kpack")
        _git(staging, "fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", commit)
        _git(staging, "checkout", "--quiet", "FETCH_HEAD")
        staging.rename(checkout)


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise KreproError(
            f"`git {arguments[0]}` of kpack failed: {done.stderr.strip()}; check {_REPOSITORY} and {_REF}"
        )
    return done.stdout.strip()
