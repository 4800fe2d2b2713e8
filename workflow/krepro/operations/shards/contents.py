"""What one architecture's shard holds. Pack writes it, and check-shards compares with it."""

import functools
import operator
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.common.digests import sha256
from krepro.formats import json_text, sidecar
from krepro.model.folder import Folder
from krepro.operations.shards.describe import Description, Entry, kernel_descriptor
from krepro.operations.shards.layout import MARKER, archive_path, sidecar_path

# A blank in a template. It is random, so that no text of a user's can be taken for it.
_BLANK = os.urandom(8).hex()
_BLANK_BYTES = _BLANK.encode()


@dataclass
class Contents:
    files: dict[str, bytes] = field(default_factory=dict)  # all but the archive
    entries: list[tuple[Folder, Entry]] = field(default_factory=list)  # in the archive's order


def contents_of(arch: str, folders: list[Folder], descriptions: dict[str, Description]) -> Contents:
    contents = Contents()
    for folder in folders:
        description = descriptions[folder.op_path]
        contents.files |= description.shared_files
        contents.files.update(_packed(arch, description, folder.target))
        contents.entries += [(folder, entry) for entry in description.entries(folder.target)]
    return contents


def _packed(arch: str, description: Description, target: str) -> Iterator[tuple[str, bytes]]:
    path, name = description.pack_path(target), arch.encode()
    pack, kernels, provenance = _templates(description, target)
    digests = (sha256(kernel.replace(_BLANK_BYTES, name)).encode() for kernel in kernels)
    yield path, pack.replace(_BLANK_BYTES, name) + b"\n"
    yield (
        sidecar_path(path),
        sidecar.write(b"".join(map(operator.add, provenance, [*digests, b""]))),
    )
    yield f"{path.rpartition('/')[0]}/{MARKER}", b""


@functools.lru_cache(maxsize=64)
def _templates(description: Description, target: str) -> tuple[bytes, list[bytes], list[bytes]]:
    """A generic target's shards differ only in one name, so its JSON is made once.

    Gives the KDP, each UKD in the form that is hashed, and the sidecar cut at each of those hashes.
    """
    library = "../" * description.pack_path(target).count("/") + archive_path(_BLANK)
    signature = functools.cache(lambda arguments: [argument.to_json() for argument in arguments])
    entries, kernels = description.entries(target), {}
    for entry in entries:
        first = entry.built.kernels[0]
        source = {
            "kind": "kpack",
            "library": library,
            "toc_key": entry.toc_key,
            "symbol": first.symbol,
            "sha256": entry.built.sha256,
            "signature": signature(first.arguments),
        }
        kernels[entry.id] = kernel_descriptor(entry, source, [_BLANK])
    pack = description.pack_header(target, [_BLANK]) | {"kernelDescriptors": list(kernels.values())}
    origins = {
        entry.id: {"ukd_sha256": _BLANK, "provenance": entry.provenance} for entry in entries
    }
    provenance = {"version": "1.0", "kdp_id": pack["id"], "entries": origins}
    return (
        json_text.compact(pack),
        [json_text.compact(kernels[key], sort_keys=True) for key in sorted(kernels)],
        json_text.compact(provenance, sort_keys=True).split(_BLANK_BYTES),
    )
