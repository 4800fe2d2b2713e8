"""A workflow for GitHub Actions, with all that it needs to install krepro.

krepro is on no package index, so the workspace gets a wheel of this very installation. That also
fixes the version by which CI judges.
"""

import base64
import hashlib
import importlib.metadata
import io
import json
import re
import zipfile
from pathlib import Path

from krepro import __version__, bundled
from krepro.errors import KreproError
from krepro.storage.files import list_files

_TEMPLATE = "examples/ci/krepro.yml"
_PLACE = "ci"
_REQUIREMENTS = ("bootstrap.lock", "pipeline.lock")


def ci_files(root: Path, prefix: str) -> dict[Path, bytes]:
    """`prefix` is the workspace's place in its repository."""
    if "${{" in prefix:
        raise KreproError(f"{root}: GitHub would take its name for an expression; rename it")
    top = root.parents[prefix.count("/") - 1] if prefix else root
    name = "-".join(["krepro", *re.findall(r"[A-Za-z0-9_]+", prefix)])
    workflow = (bundled.ROOT / _TEMPLATE).read_text(encoding="utf-8")
    workflow = workflow.replace(
        'WORKSPACE: "."', f"WORKSPACE: {json.dumps(prefix.rstrip('/') or '.', ensure_ascii=False)}"
    )
    files = {top / f".github/workflows/{name}.yml": workflow.encode()}
    for each in _REQUIREMENTS:
        files[root / _PLACE / each] = (bundled.ROOT / "workflow/envs" / each).read_bytes()
    files[root / _PLACE / f"krepro-{__version__}-py3-none-any.whl"] = wheel()
    return files


def wheel() -> bytes:
    """The same installation always gives the same bytes."""
    files = _files_below(bundled.PACKAGE, "krepro")
    for path in bundled.PATHS:
        files |= _files_below(bundled.ROOT / path, f"krepro/_bundled/{path}")
    info = f"krepro-{__version__}.dist-info"
    installed = importlib.metadata.distribution("krepro")
    for name in ("METADATA", "entry_points.txt"):
        files[f"{info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{info}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: krepro\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    lines = [
        f"{name},sha256={_digest(content)},{len(content)}\n"
        for name, content in sorted(files.items())
    ]
    files[f"{info}/RECORD"] = "".join([*lines, f"{info}/RECORD,,\n"]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _files_below(place: Path, name: str) -> dict[str, bytes]:
    if place.is_file():
        return {name: place.read_bytes()}
    found = list_files(place, f"{name}/").items()
    return {path: Path(entry).read_bytes() for path, entry in found if "__pycache__" not in path}


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
