"""Pack descriptors that were written elsewhere, changing only what upstream's packer changes.

That is each `arch`, each kernel's source, and a kernel's provenance, which goes to the sidecar.
"""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.descriptors.base import Description, Entry, Stored, packed_source
from krepro.descriptors.ids import key_for
from krepro.errors import CheckFailedError
from krepro.formats import json_text, sidecar
from krepro.formats.amdgpu import TARGETS
from krepro.formats.descriptor_links import (
    Descriptor,
    entry_serving,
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
    """A kernel in one shard."""

    kernel: AuthoredKernel
    arch: str  # the shard's, or the generic target by which its pack serves that
    entries: list[Entry]  # one for each launch


class AuthoredDescription(Description):
    """An op with `descriptors.authored`."""

    def __init__(self, workspace: Workspace, op: Op, form: Authored) -> None:
        super().__init__(workspace, op)
        self._form = form
        self._objects: dict[str, Stored] = {}  # by authored path
        for target in self.locks:
            naming = self._naming(target)
            for built in self.objects(target):
                self._objects[naming.authored_path(built.file)] = self._stored(target, built)

    def entries(self, arch: str, targets: Sequence[str]) -> Iterator[Entry]:
        """An object that several kernels name is one entry."""
        distinct = {}
        for shipped in self._shipped(arch, targets):
            for entry in shipped.entries:
                distinct[entry.archive, entry.key] = entry
        return iter(distinct.values())

    def packed_files(self, arch: str, targets: Sequence[str]) -> dict[str, bytes]:
        by_pack: dict[str, list[_Shipped]] = {}
        for shipped in self._shipped(arch, targets):
            by_pack.setdefault(shipped.kernel.pack.path, []).append(shipped)
        files: dict[str, bytes] = {}
        for kernels in by_pack.values():
            files |= _packed(kernels)
            files |= self._reached_from(kernels[0].kernel.pack)
        if by_pack:
            files |= self._other_files(arch)
        return files

    def authored_files(self, targets: Sequence[str]) -> Iterator[tuple[str, bytes | Stored]]:
        """All as it was adopted, less the packs whose objects are left out."""
        objects = {
            path: each for path, each in self._objects.items() if each.folder.target in targets
        }
        left_out = set()
        for kernel in self._form.kernels:
            if not objects.keys() >= set(kernel.objects):
                left_out |= {kernel.pack.path, kernel.ukd.path}
        for path, content in self._form.files.items():
            if path not in left_out and _target_of(path) not in set(self.op.targets) - set(targets):
                yield path, content
        yield from objects.items()

    def _shipped(self, arch: str, targets: Sequence[str]) -> Iterator[_Shipped]:
        """In upstream's order, with the kernels that have files of their own last."""
        for kernel in sorted(self._form.kernels, key=lambda each: each.ukd.path != each.pack.path):
            served_as = entry_serving(kernel.arches, arch)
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
                yield _Shipped(kernel, served_as, entries)

    def _reached_from(self, pack: Descriptor) -> dict[str, bytes]:
        paths = []
        for each in reached_from(pack, self._form.index):
            if each.kind != "ukd":
                paths += [each.path, model_of(each)]
        return {path: self._form.files[path] for path in paths if path and path in self._form.files}

    def _other_files(self, arch: str) -> dict[str, bytes]:
        """What no pack reaches may be needed too, even a scorer: a loader may find it by its folder."""
        reached = {path for pack in self._form.packs for path in self._reached_from(pack)}
        files = {}
        for path, content in self._form.files.items():
            is_about_making = posixpath.basename(path) == MANIFEST or path.endswith(".SOURCE.md")
            target = _target_of(path)
            is_for_another_shard = target is not None and arch not in TARGETS[target].members
            is_loose = path not in reached and kind_of(path) in (None, "uhd")
            if is_loose and not (is_about_making or is_for_another_shard):
                files[path] = content
        if self.op.notice:
            files[f"{self.op.producer.shard_folder}/{self.op.name}/NOTICE"] = (
                self.op.notice.encode()
            )
        return files


def _target_of(path: str) -> str | None:
    return next((folder for folder in path.split("/")[:-1] if folder in TARGETS), None)


def _packed(kernels: list[_Shipped]) -> dict[str, bytes]:
    """The files of one pack, and those of its kernels that have their own."""
    pack = kernels[0].kernel.pack
    files: dict[str, bytes] = {}
    items: list[Json | str] = []
    sidecar_entries: Json = {}
    in_order = {each.kernel.ukd.link.id: position for position, each in enumerate(kernels)}
    for item in pack.body["kernelDescriptors"]:
        position = in_order.get((item if isinstance(item, str) else item["id"]).lower())
        if position is None:
            continue
        ukd, sidecar_entry = _packed_kernel(kernels[position])
        if isinstance(item, str):
            items.append(item)
            files |= _with_sidecar(kernels[position].kernel.ukd.path, ukd, None, sidecar_entry)
        else:
            items.append(ukd)
            sidecar_entries |= sidecar_entry
    head = {key: value for key, value in pack.body.items() if key != "kernelDescriptors"}
    kdp = head | {"arch": [kernels[0].arch], "kernelDescriptors": items}
    return files | _with_sidecar(pack.path, kdp, pack.body["id"], sidecar_entries)


def _packed_kernel(shipped: _Shipped) -> tuple[Json, Json]:
    """Its descriptor, and its entry in the sidecar."""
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
    provenance = {**(stated if isinstance(stated, dict) else {}), "origin_kind": "hsaco"}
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
    provenance = {"version": "1.0", "kdp_id": pack_id, "entries": entries}
    return {
        path: json_text.compact(body) + b"\n",
        sidecar_path(path): sidecar.write(json_text.compact(provenance, sort_keys=True)),
        posixpath.join(posixpath.dirname(path), MARKER): b"",
    }
