"""Take objects out of a packed shard, by the archive and the key that their descriptors give."""

import functools
from collections.abc import Sequence
from pathlib import Path

from krepro.common.digests import sha256
from krepro.descriptors.describe import describe
from krepro.errors import CheckFailedError, FormatError
from krepro.formats import kpack
from krepro.formats.descriptor_links import entry_serving
from krepro.model import shard_layout
from krepro.model.workspace import Workspace
from krepro.numerics.subjects import Subject
from krepro.shards.outputs import shown
from krepro.storage.files import read_if_present


def from_the_shard(
    workspace: Workspace, prefix: Path, arch: str, subjects: Sequence[Subject]
) -> dict[Subject, bytes]:
    """An object that does not ship is left out. A shard that is not what the locks give is refused."""
    shard = shard_layout.loader_root(prefix) / arch
    wanted = {(subject.folder, subject.built.name): subject for subject in subjects}

    def unfit(path: str, cause: str) -> CheckFailedError:
        return CheckFailedError(f"{shown(workspace, shard / path)}: {cause}; run `krepro pack`")

    @functools.cache
    def archive_at(path: str) -> kpack.Archive:
        return kpack.read(read_if_present(shard / path) or b"")

    codes = {}
    for description, targets in describe(
        workspace, dict.fromkeys(each.folder for each in subjects)
    ).items():
        for path, content in description.packed_files(arch, targets).items():
            if path.endswith(".json") and read_if_present(shard / path) != content:
                raise unfit(path, "is missing, or is not what the locks give")
        for entry in description.entries(arch, targets):
            subject = wanted.get((entry.stored.folder, entry.stored.built.name))
            if subject is None:
                continue
            try:
                archive = archive_at(entry.archive.path)
                found = archive.entries.get(
                    (entry.key, entry_serving(archive.arches, arch) or arch)
                )
                codes[subject] = archive.extract(found) if found else b""
            except FormatError as error:
                raise unfit(entry.archive.path, str(error)) from None
            if sha256(codes[subject]) != subject.built.sha256:
                raise unfit(entry.archive.path, f"does not hold the recorded {subject.built.name}")
    return codes
