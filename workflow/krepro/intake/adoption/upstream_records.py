"""Check upstream's manifests and DVC pointers against the files that they describe."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.kernel import Kernel
from krepro.errors import FormatError
from krepro.formats import json_text, pointer, yaml_text
from krepro.formats.amdgpu import processor_of
from krepro.formats.json_text import member
from krepro.formats.paths import stays_inside
from krepro.formats.text import decode
from krepro.intake.incoming_op import Prebuilt
from krepro.storage.files import read_if_present
from krepro.storage.source_tree import list_tree

_MANIFEST_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """Upstream's `manifest.json`, which describes the objects in its folder."""

    folder: str
    target: str
    toolchain: Json
    instances: dict[str, Json]  # each object's entry, by its path from the descriptor root

    def find_faults(self, objects: Mapping[str, Prebuilt]) -> Iterator[str]:
        """Yield a message for each object that is missing, unlisted, or not as it is listed."""
        for path, instance in self.instances.items():
            if path not in objects:
                yield f"lists {instance['file']}, which is not there"
            elif fault := self._compare_object(instance, objects[path]):
                yield f"{instance['file']} {fault}"
        for path in objects:
            if path.startswith(f"{self.folder}/") and path not in self.instances:
                yield f"does not list {path.removeprefix(self.folder + '/')}"

    def _compare_object(self, instance: Json, prebuilt: Prebuilt) -> str | None:
        """Return the first way in which an object differs from its entry, or None."""
        if instance["sha256"].lower() != sha256(prebuilt.content):
            return "does not have the SHA-256 that the manifest lists"
        if instance.get("bytes", len(prebuilt.content)) != len(prebuilt.content):
            return "does not have the size that the manifest lists"
        if "symbol" in instance:
            kernel = prebuilt.code.kernel(instance["symbol"])
            if kernel is None:
                return f"has no kernel {instance['symbol']}"
            if key := _find_wrong_key(instance, kernel):
                return f"does not have the {key} that the manifest lists"
        if prebuilt.code.target.name != self.target:
            return f"is built for {prebuilt.code.target.name}, not {self.target}"
        return None


def _find_wrong_key(instance: Json, kernel: Kernel) -> str | None:
    """Return the first key of a manifest's entry that disagrees with the kernel, or None."""
    for key in ("kernarg_segment_size", "lds_bytes", "vgprs"):
        if key in instance and instance[key] != getattr(kernel, key):
            return key
    if arguments := member(instance, "args", list | None):
        listed = [(member(item, "size", int), member(item, "offset", int)) for item in arguments]
        actual = [(argument.size, argument.offset) for argument in kernel.arguments]
        if listed != actual:
            return "args"
    return None


def read_manifest(path: str, content: bytes) -> Manifest:
    """Parse upstream's manifest, and raise FormatError if it is malformed or too new."""
    document = json_text.read_object(decode(content, path).encode())
    version = member(document, "manifest_version", int)
    if version > _MANIFEST_VERSION:
        raise FormatError(f"is of version {version}, and this krepro reads {_MANIFEST_VERSION}")
    folder = posixpath.dirname(path)
    instances: dict[str, Json] = {}
    for instance in member(document, "instances", list):
        member(instance, "sha256", str)
        file = posixpath.normpath(f"{folder}/{member(instance, 'file', str)}")
        if instances.setdefault(file, instance) != instance:
            raise FormatError(f"lists {instance['file']} twice")
    toolchain = member(document, "toolchain", dict | None) or {}
    return Manifest(folder, processor_of(member(document, "arch", str)), toolchain, instances)


def check_pointer(file: Path) -> str | None:
    """Check that a DVC pointer's data is present and unchanged, and return the pointer's remote.

    A failed check raises FormatError.
    """
    outs = member(yaml_text.read(read_if_present(file) or b"", "line").plain(), "outs", list)
    remote = None
    for out in outs:
        path = member(out, "path", str)
        if not stays_inside(path):
            raise FormatError(f"has the path {path!r}, which leaves its folder")
        data = file.parent / path
        if not data.exists():
            raise FormatError(f"has not been pulled; run `dvc pull {file.name}` there")
        # A pointer with no `hash` key comes from DVC 2, which hashed text files differently.
        if out.get("hash") == "md5" and _compute_dvc_md5(data) != str(out.get("md5")):
            raise FormatError(
                f"names other files than {path} holds; run `dvc checkout` or `dvc add` there"
            )
        remote = member(out, "remote", str | None)
    return remote


def _compute_dvc_md5(data: Path) -> str:
    """Return the hash that DVC gives a file or a folder."""
    if not data.is_dir():
        return pointer.md5(read_if_present(data) or b"")
    files = list_tree(data)
    md5s = {name: pointer.md5(read_if_present(path) or b"") for name, path in files.items()}
    return pointer.contents_of(md5s, 0).md5
