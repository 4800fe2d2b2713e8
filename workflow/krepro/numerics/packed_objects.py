"""Extract objects from a packed shard, using the archive and the key that their descriptors give."""

import functools
from collections.abc import Sequence
from pathlib import Path

from krepro.common.digests import sha256
from krepro.descriptors.describe import describe
from krepro.errors import CheckFailedError, FormatError
from krepro.formats import kpack
from krepro.formats.descriptor_links import matching_arch_entry
from krepro.model import shard_layout
from krepro.model.workspace import Workspace
from krepro.numerics.subjects import Subject
from krepro.shards.outputs import display_path
from krepro.storage.files import read_if_present


def read_from_shard(
    workspace: Workspace, prefix: Path, arch: str, subjects: Sequence[Subject]
) -> dict[Subject, bytes]:
    """Return the bytes that the shard of `arch` holds for each object.

    An object that does not ship is left out. Raises CheckFailedError if the shard's descriptors or
    objects do not match the locks.
    """
    shard = shard_layout.loader_root(prefix) / arch
    wanted = {(subject.folder, subject.built.name): subject for subject in subjects}
    folders = dict.fromkeys(subject.folder for subject in subjects)

    def shard_error(path: str, cause: str) -> CheckFailedError:
        return CheckFailedError(
            f"{display_path(workspace, shard / path)}: {cause}; run `krepro pack`"
        )

    @functools.cache
    def read_archive(path: str) -> kpack.Archive:
        return kpack.read(read_if_present(shard / path) or b"")

    contents = {}
    for description, targets in describe(workspace, folders).items():
        for path, expected in description.packed_files(arch, targets).items():
            if path.endswith(".json") and read_if_present(shard / path) != expected:
                raise shard_error(path, "is missing, or does not match the locks")
        for entry in description.entries(arch, targets):
            subject = wanted.get((entry.stored.folder, entry.stored.built.name))
            if subject is None:
                continue
            archive_path = entry.archive.path
            try:
                content = _extract(read_archive(archive_path), entry.key, arch)
            except FormatError as error:
                raise shard_error(archive_path, str(error)) from None
            if sha256(content) != subject.built.sha256:
                raise shard_error(archive_path, f"does not hold the recorded {subject.built.name}")
            contents[subject] = content
    return contents


def _extract(archive: kpack.Archive, key: str, arch: str) -> bytes:
    """Return the object that a GPU of `arch` would load for a key, or empty bytes if there is none."""
    entry_arch = matching_arch_entry(archive.arches, arch) or arch
    entry = archive.entries.get((key, entry_arch))
    return archive.extract(entry) if entry else b""
