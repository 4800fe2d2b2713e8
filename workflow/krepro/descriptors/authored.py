"""Pack descriptors that were written elsewhere, changing only what upstream's packer changes.

It changes each `arch` and each kernel's source, and moves a kernel's provenance to the sidecar.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.descriptors.base import Content, Description, Entry, Stored, packed_source
from krepro.descriptors.ids import key_for
from krepro.errors import CheckFailedError
from krepro.formats import json_text, sidecar
from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_links import (
    Descriptor,
    matching_arch_entry,
    model_of,
    reached_from,
    sources_of,
)
from krepro.formats.descriptor_rules import kind_of
from krepro.model.authored import Authored, AuthoredKernel
from krepro.model.folder import MANIFEST
from krepro.model.op import Op
from krepro.model.shard_layout import MARKER, sidecar_path
from krepro.model.workspace import Workspace

_UKD_ORDER = ("id", "name", "kernel_source", "sources", "metadata", "priority", "version", "arch")


@dataclass(frozen=True)
class _Shipped:
    """An authored kernel as it ships in one shard."""

    kernel: AuthoredKernel
    arch: str  # the shard's architecture, or the generic target through which the pack serves it
    entries: list[Entry]  # one for each launch


class AuthoredDescription(Description):
    """The description of an op with `descriptors.authored`."""

    def __init__(self, workspace: Workspace, op: Op, form: Authored) -> None:
        super().__init__(workspace, op)
        self._form = form
        self._objects: dict[str, Stored] = {}  # by authored path
        for target in self.locks:
            naming = self._naming(target)
            for built in self.objects(target):
                self._objects[naming.authored_path(built.file)] = self._stored(target, built)

    def entries(self, arch: str, targets: Sequence[str]) -> list[Entry]:
        """Return the archive entries, with one entry for an object that several kernels name."""
        distinct = {}
        for shipped in self._shipped(arch, targets):
            for entry in shipped.entries:
                distinct[entry.archive, entry.key] = entry
        return list(distinct.values())

    def packed_files(self, arch: str, targets: Sequence[str]) -> dict[str, bytes]:
        by_pack: dict[str, list[_Shipped]] = {}
        for shipped in self._shipped(arch, targets):
            by_pack.setdefault(shipped.kernel.pack.path, []).append(shipped)
        files: dict[str, bytes] = {}
        for kernels in by_pack.values():
            files |= _pack_files(kernels)
            files |= self._referenced_files(kernels[0].kernel.pack)
        if by_pack:
            files |= self._unreferenced_files(arch)
        return files

    def authored_files(self, targets: Sequence[str]) -> list[tuple[str, Content]]:
        """Return the files as they were adopted, without the packs whose objects are left out."""
        objects = {
            path: stored
            for path, stored in self._objects.items()
            if stored.folder.target in targets
        }
        left_out = set()
        for kernel in self._form.kernels:
            if not objects.keys() >= set(kernel.objects):
                left_out |= {kernel.pack.path, kernel.ukd.path}
        other_targets = set(self.op.targets) - set(targets)
        files: list[tuple[str, Content]] = []
        for path, content in self._form.files.items():
            if path not in left_out and _target_of(path) not in other_targets:
                files.append((path, content))
        return [*files, *objects.items()]

    def _shipped(self, arch: str, targets: Sequence[str]) -> list[_Shipped]:
        """Return the kernels that these targets put into a shard.

        They are in upstream's order, in which the kernels with files of their own come last.
        """
        shipped = []
        for kernel in sorted(self._form.kernels, key=lambda each: each.ukd.path != each.pack.path):
            served_as = matching_arch_entry(kernel.arches, arch)
            if served_as is None:
                continue
            entries = []
            for path in kernel.objects:
                if path not in self._objects:
                    raise CheckFailedError(
                        f"{self._form.folder}/{kernel.ukd.path}: names {path}, which no folder "
                        "of the op holds; adopt the op again"
                    )
                entries.append(Entry(self._archive(served_as), key_for(path), self._objects[path]))
            if all(entry.stored.folder.target in targets for entry in entries):
                shipped.append(_Shipped(kernel, served_as, entries))
        return shipped

    def _referenced_files(self, pack: Descriptor) -> dict[str, bytes]:
        """Return the descriptors and models that a pack refers to, except its kernels."""
        paths = []
        for descriptor in reached_from(pack, self._form.index):
            if descriptor.kind != "ukd":
                paths += [descriptor.path, model_of(descriptor)]
        return {path: self._form.files[path] for path in paths if path and path in self._form.files}

    def _unreferenced_files(self, arch: str) -> dict[str, bytes]:
        """Return the op's notice, and the files that ship although no pack refers to them.

        A loader may find such a file by its folder, even a scorer. Manifests and notes on the source
        do not ship.
        """
        referenced: set[str] = set()
        for pack in self._form.packs:
            referenced.update(self._referenced_files(pack))
        files = {}
        for path, content in self._form.files.items():
            is_build_note = posixpath.basename(path) == MANIFEST or path.endswith(".SOURCE.md")
            target = _target_of(path)
            is_for_another_shard = target is not None and arch not in TARGETS[target].members
            is_unreferenced = path not in referenced and kind_of(path) in (None, "uhd")
            if is_unreferenced and not (is_build_note or is_for_another_shard):
                files[path] = content
        if self.op.notice:
            notice_path = f"{self.op.producer.shard_folder}/{self.op.name}/NOTICE"
            files[notice_path] = self.op.notice.encode()
        return files


def _target_of(path: str) -> str | None:
    """Return the first folder in a path that is named after a target, if any."""
    return next((folder for folder in path.split("/")[:-1] if folder in TARGETS), None)


def _pack_files(kernels: list[_Shipped]) -> dict[str, bytes]:
    """Return the packed files of one pack, and of its kernels that have files of their own."""
    pack = kernels[0].kernel.pack
    files: dict[str, bytes] = {}
    items: list[Json | str] = []
    sidecar_entries: Json = {}
    by_id = {shipped.kernel.ukd.link.id: shipped for shipped in kernels}
    # An item is either a kernel's descriptor, or the id of a descriptor in a file of its own.
    for item in pack.body["kernelDescriptors"]:
        kernel_id = item if isinstance(item, str) else item["id"]
        shipped = by_id.get(kernel_id.lower())
        if shipped is None:
            continue
        ukd, sidecar_entry = _packed_kernel(shipped)
        if isinstance(item, str):
            items.append(item)
            files |= _with_sidecar(shipped.kernel.ukd.path, ukd, None, sidecar_entry)
        else:
            items.append(ukd)
            sidecar_entries |= sidecar_entry
    head = {key: value for key, value in pack.body.items() if key != "kernelDescriptors"}
    kdp = head | {"arch": [kernels[0].arch], "kernelDescriptors": items}
    return files | _with_sidecar(pack.path, kdp, pack.body["id"], sidecar_entries)


def _packed_kernel(shipped: _Shipped) -> tuple[Json, Json]:
    """Return a kernel's packed descriptor, and its entry in the sidecar."""
    authored = shipped.kernel.ukd
    sources = []
    origins = []
    for path, entry, source in zip(
        shipped.kernel.objects, shipped.entries, sources_of(authored), strict=True
    ):
        built = entry.stored.built
        kernel = next((each for each in built.kernels if each.symbol == source["symbol"]), None)
        if kernel is None:
            raise CheckFailedError(
                f"{entry.stored.folder.op_path}: {path} has no kernel {source['symbol']}; "
                f"correct that in the authored {authored.path}"
            )
        sources.append(packed_source(authored.path, entry, kernel))
        origins.append({"file": path, "sha256": built.sha256, "symbol": kernel.symbol})

    body: Json = authored.body | {"arch": [shipped.arch]}
    stated = body.pop("provenance", None)
    provenance: Json = dict(stated) if isinstance(stated, dict) else {}
    provenance["origin_kind"] = "hsaco"
    if "sources" in body:
        provenance["sources"] = dict(zip(body["sources"], origins, strict=True))
        body["sources"] = dict(zip(body["sources"], sources, strict=True))
        if float(body["version"]) == 1:
            body["version"] = "1.1"
    else:
        provenance |= origins[0]
        body["kernel_source"] = sources[0]
    ukd = {key: body[key] for key in _UKD_ORDER if key in body} | body
    digest = sha256(json_text.compact(ukd, sort_keys=True))
    return ukd, {ukd["id"]: {"ukd_sha256": digest, "provenance": provenance}}


def _with_sidecar(path: str, body: Json, pack_id: str | None, entries: Json) -> dict[str, bytes]:
    """Return a packed descriptor's file, with its sidecar and the marker of its folder."""
    provenance = {"version": "1.0", "kdp_id": pack_id, "entries": entries}
    return {
        path: json_text.compact(body) + b"\n",
        sidecar_path(path): sidecar.write(json_text.compact(provenance, sort_keys=True)),
        posixpath.join(posixpath.dirname(path), MARKER): b"",
    }
