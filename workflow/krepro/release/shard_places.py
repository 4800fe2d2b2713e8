"""Work out where a release's tarball has each file of a packed shard."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from krepro.descriptors.base import Entry
from krepro.install.plan import relocated_archives
from krepro.model import shard_layout
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.release import layout
from krepro.shards.contents import archive_entries


@dataclass(frozen=True)
class ShardPlaces:
    """The places that an install gives to the files of one shard."""

    arch: str
    entries: list[Entry]  # of all its archives
    relocated: dict[str, str]  # the places of the archives that lie outside the shard, by path

    @classmethod
    def of(cls, workspace: Workspace, arch: str, folders: Sequence[Folder]) -> "ShardPlaces":
        """Return the places for the shard that holds these folders."""
        archives = archive_entries(workspace, arch, folders)
        ops = [folder.op_path for folder in folders]
        entries = [entry for in_archive in archives.values() for entry in in_archive]
        return cls(arch, entries, relocated_archives(workspace, ops, arch))

    def place(self, path: str) -> str:
        """Return the place of the file that has this path in the packed shard."""
        return self.relocated.get(path, f"{shard_layout.PROVIDER}/{self.arch}/{path}")

    def members(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield each member of the tarball in order, as its name and its path in the packed shard.

        Sidecar files are left out, as they are never installed.
        """
        for path in sorted(paths, key=self.place):
            if not path.endswith(shard_layout.SIDECAR_SUFFIX):
                yield layout.CONTENT + self.place(path), path
