"""Hold upstream's manifests and DVC pointers to the files that they describe."""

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
from krepro.intake.source_tree import files_in
from krepro.storage.files import read_if_present

_MANIFEST_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    """What upstream's `manifest.json` says of the objects beside it."""

    folder: str
    target: str
    toolchain: Json
    instances: dict[str, Json]  # by the object's path from the root

    def faults(self, objects: Mapping[str, Prebuilt]) -> Iterator[str]:
        for path, instance in self.instances.items():
            if path not in objects:
                yield f"lists {instance['file']}, which is not there"
            elif fault := self._fault_of(instance, objects[path]):
                yield f"{instance['file']} {fault}"
        for path in objects:
            if path.startswith(f"{self.folder}/") and path not in self.instances:
                yield f"does not list {path.removeprefix(self.folder + '/')}"

    def _fault_of(self, instance: Json, found: Prebuilt) -> str | None:
        if instance["sha256"].lower() != sha256(found.content):
            return "does not have the SHA-256 that it lists"
        if instance.get("bytes", len(found.content)) != len(found.content):
            return "does not have the size that it lists"
        if "symbol" in instance:
            kernel = found.code.kernel(instance["symbol"])
            if kernel is None:
                return f"has no kernel {instance['symbol']}"
            if key := _untrue_key(instance, kernel):
                return f"does not have the {key} that it lists"
        if found.code.target.name != self.target:
            return f"is built for {found.code.target.name}, not {self.target}"
        return None


def _untrue_key(instance: Json, kernel: Kernel) -> str | None:
    for key in ("kernarg_segment_size", "lds_bytes", "vgprs"):
        if instance.get(key, getattr(kernel, key)) != getattr(kernel, key):
            return key
    if arguments := member(instance, "args", list | None):
        listed = [(member(each, "size", int), member(each, "offset", int)) for each in arguments]
        if listed != [(each.size, each.offset) for each in kernel.arguments]:
            return "args"
    return None


def read_manifest(path: str, content: bytes) -> Manifest:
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
    """Returns its remote. Raises FormatError unless its data is there, and is what it names."""
    outs = member(yaml_text.read(read_if_present(file) or b"", "line").plain(), "outs", list)
    remote = None
    for out in outs:
        path = member(out, "path", str)
        if not stays_inside(path):
            raise FormatError(f"has the path {path!r}, which leaves its folder")
        data = file.parent / path
        if not data.exists():
            raise FormatError(f"has not been pulled; run `dvc pull {file.name}` there")
        # Without that key, it is of DVC 2, which hashed text in another way.
        if out.get("hash") == "md5" and _md5_of(data) != str(out.get("md5")):
            raise FormatError(
                f"names other files than {path} holds; run `dvc checkout` or `dvc add` there"
            )
        remote = member(out, "remote", str | None)
    return remote


def _md5_of(data: Path) -> str:
    if not data.is_dir():
        return pointer.md5(read_if_present(data) or b"")
    md5s = {
        name: pointer.md5(read_if_present(path) or b"") for name, path in files_in(data).items()
    }
    return pointer.contents_of(md5s, 0).md5
