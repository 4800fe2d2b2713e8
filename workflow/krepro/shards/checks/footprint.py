"""The files that show whether some folders have been packed into a shard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.common.digests import sha256
from krepro.descriptors.base import Entry
from krepro.errors import FormatError
from krepro.formats import kpack
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.shards.contents import archive_entries, descriptor_files
from krepro.storage.files import read_if_present


@dataclass(frozen=True)
class Footprint:
    """All that some folders put into a shard, except the archive that ops share."""

    files: dict[str, bytes]
    own_archives: dict[str, list[Entry]]  # the entries of each archive, by its path

    @property
    def paths(self) -> set[str]:
        """The paths of all these files, relative to the shard."""
        return self.files.keys() | self.own_archives.keys()


def footprint_of(workspace: Workspace, arch: str, folders: Sequence[Folder]) -> Footprint:
    """Return the footprint of these folders in one shard. No object is read."""
    own_archives = {}
    for archive, entries in archive_entries(workspace, arch, folders).items():
        if not archive.has_descriptors:
            own_archives[archive.path] = entries
    return Footprint(descriptor_files(workspace, arch, folders), own_archives)


def has_matching_file(footprint: Footprint, files: Mapping[str, Path]) -> bool:
    """Return whether any of a shard's files has the bytes that the footprint has at that path."""
    for path in footprint.files.keys() & files.keys():
        if read_if_present(files[path]) == footprint.files[path]:
            return True
    for path in footprint.own_archives.keys() & files.keys():
        if _holds_objects(files[path], footprint.own_archives[path]):
            return True
    return False


def _holds_objects(file: Path, entries: list[Entry]) -> bool:
    """Return whether an archive holds each of these objects, with its recorded digest."""
    try:
        archive = kpack.read(read_if_present(file) or b"")
        for entry in entries:
            packed = archive.entries.get((entry.key, entry.archive.arch))
            if packed is None or sha256(archive.extract(packed)) != entry.stored.built.sha256:
                return False
    except FormatError:
        return False
    return True
