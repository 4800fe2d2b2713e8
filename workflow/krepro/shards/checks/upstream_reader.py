"""A second opinion on each archive, from upstream's own `rocm_kpack`. It is found only here."""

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
_PLACES = ("shared/kpack/python", "python", ".")  # in rocm-systems, in rocm-kpack, or at the top
_MODULE = "rocm_kpack/kpack.py"
_TRUE = ("1", "on", "yes", "true", "y")
_FALSE = ("", "0", "off", "no", "false", "n")


@dataclass(frozen=True)
class Source:
    """Where `rocm_kpack` is. With neither a folder nor a commit, krepro's reader stands alone."""

    folder: Path | None = None
    commit: str | None = None
    notes: list[str] = field(default_factory=list)


def source() -> Source:
    """Reads the settings, and reaches no network."""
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
            f"{_REF}: must be a full commit id of 40 digits, not {commit!r}, which could move"
        )
    return Source(commit=commit)


def locate(found: Source) -> Path | None:
    if found.commit is None:
        return found.folder
    checkout = cache_folder() / "rocm_kpack" / found.commit
    if not checkout.exists():
        _fetch(os.environ.get(_REPOSITORY) or _DEFAULT_REPOSITORY, found.commit, checkout)
    is_that_commit = _git(checkout, "rev-parse", "HEAD") == found.commit
    if not is_that_commit or _git(checkout, "status", "--porcelain"):
        raise KreproError(
            f"{checkout}: is not the commit {found.commit}; delete it, and check {_REF}"
        )
    for place in _PLACES:
        if (checkout / place / _MODULE).is_file():
            return checkout / place
    raise KreproError(f"{_REF}: the commit {found.commit} has no {_MODULE}; correct it")


def disagreements(folder: Path, archives: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """It runs in a process of its own, with this Python's packages and no others."""
    script = Path(__file__).with_name("upstream_probe.py")
    done = subprocess.run(
        [sys.executable, "-B", "-P", script, folder, *archives], capture_output=True, text=True
    )
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or ["it crashed"])[-1]
        raise KreproError(f"{folder}: rocm_kpack cannot be used: {cause}")
    for path, theirs in zip(archives, json.loads(done.stdout.splitlines()[-1]), strict=True):
        try:
            archive = kpack.read(path.read_bytes())
            ours = [
                [*key, sha256(archive.extract(entry))] for key, entry in archive.entries.items()
            ]
        except FormatError:
            continue  # the built-in check has reported it
        if theirs != ours:
            cause = theirs if isinstance(theirs, str) else "other entries or bytes"
            yield path, f"upstream's rocm_kpack reads it differently: {cause}"


def _fetch(repository: str, commit: str, checkout: Path) -> None:
    checkout.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=checkout.parent, ignore_cleanup_errors=True) as scratch:
        aside = Path(scratch, "checkout")
        aside.mkdir()
        _git(aside, "init", "--quiet")
        _git(aside, "remote", "add", "--", "origin", repository)
        _git(aside, "sparse-checkout", "set", *_PLACES[:2], "rocm_kpack")
        _git(aside, "fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", commit)
        _git(aside, "checkout", "--quiet", "FETCH_HEAD")
        aside.rename(checkout)


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise KreproError(
            f"`git {arguments[0]}` of kpack failed: {done.stderr.strip()}; check {_REPOSITORY} and {_REF}"
        )
    return done.stdout.strip()
