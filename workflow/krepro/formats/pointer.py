"""Read and write DVC's pointer to a folder, and the listing of files whose MD5 the pointer holds.

Specification: https://dvc.org/doc/user-guide/project-structure/dvc-files
"""

import hashlib
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import yaml_text
from krepro.formats.json_text import member
from krepro.formats.paths import stays_inside
from krepro.formats.text import both_sides, decode, our_side

DEFAULT_REMOTE = "ingestor"
_MD5 = re.compile(r"[0-9a-f]{32}")
_NOT_PUSHED = re.compile(rb"\bpush['\"]?: *['\"]?(false|no|off)\b", re.IGNORECASE)
_MANAGED_KEYS = ("md5", "size", "nfiles", "hash", "path", "remote")
_ANNOTATIONS = ("desc", "type", "labels", "meta", "push", "persist", "cache")
_REMOTE_LINE = re.compile(rb"^[ -]+remote: *(['\"]?[\w.-]+['\"]?) *\r?$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Contents:
    """The values by which DVC identifies the content of a folder."""

    md5: str  # the listing's MD5, with `.dir` appended
    size: int
    nfiles: int


@dataclass(frozen=True, slots=True)
class Pointer:
    """A `.dvc` file, which names a folder, identifies its content and names its remote."""

    path: str
    contents: Contents
    remote: str | None
    is_pushed: bool = True  # DVC's `push`

    def to_bytes(self) -> bytes:
        """Return the file's text, with only the keys that ROCm's own fetcher reads.

        The keys are spelt and ordered as DVC writes them.
        """
        lines = [
            "outs:",
            f"- md5: {self.contents.md5}",
            f"  size: {self.contents.size}",
            f"  nfiles: {self.contents.nfiles}",
            "  hash: md5",
            f"  path: {self.path}",
        ]
        if self.remote:
            is_plain_string = yaml_text.scalar(self.remote) == self.remote
            lines.append(f"  remote: {self.remote if is_plain_string else repr(self.remote)}")
        if not self.is_pushed:
            lines.append("  push: false")
        return ("\n".join(lines) + "\n").encode()

    def to_bytes_replacing(self, old: bytes) -> bytes:
        """Return the file's text, keeping the comments and annotations of the `old` pointer."""
        old = our_side(old)
        try:
            if read(old).to_bytes() == old:
                return self.to_bytes()
        except FormatError:
            return self.to_bytes()
        from ruamel.yaml import YAML  # It preserves comments, and DVC writes pointers with it.

        yaml = YAML()
        document = yaml.load(decode(old, self.path))
        document["outs"][0].update(yaml.load(self.to_bytes())["outs"][0])
        text = io.BytesIO()
        yaml.dump(document, text)
        return text.getvalue()


def md5(content: bytes) -> str:
    """Return the MD5 of some bytes, in hexadecimal."""
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def listing(md5_by_path: Mapping[str, str]) -> bytes:
    """Return a folder's listing, byte for byte as DVC writes it."""
    entries = [{"md5": md5_by_path[path], "relpath": path} for path in sorted(md5_by_path)]
    return json.dumps(entries, sort_keys=True).encode()


def contents_of(md5_by_path: Mapping[str, str], size: int) -> Contents:
    """Return the `Contents` of a folder that has these files and this total size."""
    return Contents(md5(listing(md5_by_path)) + ".dir", size, len(md5_by_path))


def read_listing(content: bytes) -> dict[str, str]:
    """Parse a listing, and return the MD5 of each file by its path."""
    try:
        entries = json.loads(content)
        files = {member(item, "relpath", str): member(item, "md5", str) for item in entries}
    except (ValueError, TypeError, RecursionError):
        raise FormatError("is not a DVC listing") from None
    if not all(stays_inside(path) and _MD5.fullmatch(digest) for path, digest in files.items()):
        raise FormatError("lists a path that leaves its folder, or a malformed MD5")
    return files


def read_contents(fields: object) -> Contents:
    """Return the `Contents` in a mapping with the keys `md5`, `size` and `nfiles`."""
    digest = member(fields, "md5", str)
    if not (digest.endswith(".dir") and _MD5.fullmatch(digest.removesuffix(".dir"))):
        raise FormatError("lacks a valid 'md5'")
    return Contents(digest, member(fields, "size", int), member(fields, "nfiles", int))


def read(content: bytes) -> Pointer:
    """Parse and validate a pointer to one folder."""
    outs = member(yaml_text.read(content, "line").plain(), "outs", list)
    if len(outs) != 1:
        raise FormatError("must have exactly one item in 'outs'")
    path = member(outs[0], "path", str)
    if not stays_inside(path):
        raise FormatError(f"has the path {path!r}, which leaves its folder")
    if outs[0].get("hash") != "md5":
        raise FormatError("lacks `hash: md5`")
    remote = member(outs[0], "remote", str) if "remote" in outs[0] else None
    return Pointer(path, read_contents(outs[0]), remote, not is_push_disabled(content))


def remote_of(content: bytes, default: str = DEFAULT_REMOTE) -> str:
    """Return the remote that a pointer names, even if a merge has left it unreadable."""
    try:
        return read(content).remote or default
    except FormatError:
        match = _REMOTE_LINE.search(content)
        return match[1].decode().strip("'\"") if match else default


def is_push_disabled(content: bytes) -> bool:
    """Return whether a pointer says `push: false`, on either side of a merge conflict."""
    if not _NOT_PUSHED.search(content):
        return False
    # The match may be in a comment, so parse the pointer. If that fails, trust the match.
    outs = []
    for side in both_sides(content):
        outs += _read_outs(side)
    return not outs or any(_is_false(out.get("push")) for out in outs)


def unsupported_key(content: bytes) -> str | None:
    """Return a key of the pointer that krepro can neither honour nor keep, or None."""
    outs = _read_outs(our_side(content))
    if not outs:
        return None
    if _is_false(outs[0].get("cache")):
        return "cache: false"
    for key in outs[0]:
        if key not in _MANAGED_KEYS and key not in _ANNOTATIONS:
            return key
    return None


def _read_outs(content: bytes) -> list[Json]:
    """Return the mappings under `outs`, or an empty list if the pointer cannot be parsed."""
    try:
        outs = member(yaml_text.read(content, "line").plain(), "outs", list)
    except FormatError:
        return []
    return [out for out in outs if isinstance(out, dict)]


def _is_false(value: object) -> bool:
    return str(value).lower() in ("false", "no", "off")
