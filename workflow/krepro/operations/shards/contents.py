"""What one architecture's shard holds. Pack writes it, and check-shards compares with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.formats import json_text, sidecar
from krepro.formats.sha256sums import sha256
from krepro.model.folder import Folder
from krepro.operations.shards.describe import Description, Entry, kernel_descriptor
from krepro.operations.shards.layout import MARKER, archive_path, sidecar_path


@dataclass
class Contents:
    files: dict[str, bytes] = field(default_factory=dict)  # all but the archive
    entries: list[tuple[Folder, Entry]] = field(default_factory=list)  # in the archive's order


def contents_of(arch: str, folders: list[Folder], descriptions: dict[str, Description]) -> Contents:
    contents = Contents()
    for folder in folders:
        description = descriptions[folder.op_path]
        contents.files |= description.shared_files()
        contents.files.update(_packed(arch, description, folder.target))
        contents.entries += [(folder, entry) for entry in description.entries(folder.target)]
    return contents


def _packed(arch: str, description: Description, target: str) -> Iterator[tuple[str, bytes]]:
    path = description.pack_path(target)
    library = "../" * path.count("/") + archive_path(arch)
    kernels, provenance = [], {}
    signatures: dict[object, object] = {}
    for entry in description.entries(target):
        first = entry.built.kernels[0]
        if first.arguments not in signatures:
            signatures[first.arguments] = [argument.to_json() for argument in first.arguments]
        source = {
            "kind": "kpack",
            "library": library,
            "toc_key": entry.toc_key,
            "symbol": first.symbol,
            "sha256": entry.built.sha256,
            "signature": signatures[first.arguments],
        }
        kernels.append(kernel_descriptor(entry, source, [arch]))
        provenance[entry.id] = {
            "ukd_sha256": sha256(json_text.compact(kernels[-1], sort_keys=True)),
            "provenance": entry.provenance,
        }
    pack = description.pack_header(target, [arch]) | {"kernelDescriptors": kernels}
    yield path, json_text.compact(pack) + b"\n"
    yield (
        sidecar_path(path),
        sidecar.write({"version": "1.0", "kdp_id": pack["id"], "entries": provenance}),
    )
    yield f"{path.rpartition('/')[0]}/{MARKER}", b""
