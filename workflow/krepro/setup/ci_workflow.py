"""Generate a GitHub Actions workflow for a workspace, with the files that it installs krepro from.

krepro is on no package index, so the workspace gets a wheel of the running installation. The wheel
also pins the version of krepro that CI uses.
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
_CI_FOLDER = "ci"
_REQUIREMENTS = ("bootstrap.lock", "pipeline.lock", "s3.lock")


def generate_ci_files(root: Path, prefix: str) -> dict[Path, bytes]:
    """Return the content of the workflow, its requirements and krepro's wheel, by path.

    `prefix` is the workspace's path in its git repository. It is empty or ends with a slash.
    """
    if "${{" in prefix:
        raise KreproError(f"{root}: GitHub would take its name for an expression; rename it")
    checkout = root.parents[prefix.count("/") - 1] if prefix else root
    workflow_name = "-".join(["krepro", *re.findall(r"[A-Za-z0-9_]+", prefix)])
    quoted_path = json.dumps(prefix.rstrip("/") or ".", ensure_ascii=False)
    template = (bundled.ROOT / _TEMPLATE).read_text(encoding="utf-8")
    workflow = template.replace('WORKSPACE: "."', f"WORKSPACE: {quoted_path}")
    files = {checkout / f".github/workflows/{workflow_name}.yml": workflow.encode()}
    for name in _REQUIREMENTS:
        files[root / _CI_FOLDER / name] = (bundled.ROOT / "workflow/envs" / name).read_bytes()
    files[root / _CI_FOLDER / f"krepro-{__version__}-py3-none-any.whl"] = build_wheel()
    return files


def build_wheel() -> bytes:
    """Return a wheel of the running installation. One installation always gives the same bytes."""
    files = _read_files(bundled.PACKAGE, "krepro")
    for path in bundled.PATHS:
        files |= _read_files(bundled.ROOT / path, f"krepro/_bundled/{path}")
    dist_info = f"krepro-{__version__}.dist-info"
    installed = importlib.metadata.distribution("krepro")
    for name in ("METADATA", "entry_points.txt"):
        files[f"{dist_info}/{name}"] = (installed.read_text(name) or "").encode()
    files[f"{dist_info}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: krepro\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record_lines = [
        f"{name},sha256={_record_digest(content)},{len(content)}\n"
        for name, content in sorted(files.items())
    ]
    record_lines.append(f"{dist_info}/RECORD,,\n")
    files[f"{dist_info}/RECORD"] = "".join(record_lines).encode()

    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return wheel.getvalue()


def _read_files(source: Path, name_in_wheel: str) -> dict[str, bytes]:
    """Return the content of a file, or of every file below a folder, by its path in the wheel."""
    if source.is_file():
        return {name_in_wheel: source.read_bytes()}
    entries = list_files(source, f"{name_in_wheel}/").items()
    return {path: Path(entry).read_bytes() for path, entry in entries if "__pycache__" not in path}


def _record_digest(content: bytes) -> str:
    """Return a SHA-256 as a wheel's RECORD spells it: in URL-safe base64 without padding."""
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
