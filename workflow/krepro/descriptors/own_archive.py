"""Describe an op that ships as an archive of its own, which the provider opens by name."""

from collections.abc import Sequence

from krepro.descriptors.base import Content, Description, Entry
from krepro.model.op import Op
from krepro.model.shard_layout import ArchiveName
from krepro.model.shipping import OwnArchive
from krepro.model.workspace import Workspace


class ArchiveDescription(Description):
    """The description of an op with `archive`: objects keyed by their paths, and no descriptor."""

    def __init__(self, workspace: Workspace, op: Op, form: OwnArchive) -> None:
        super().__init__(workspace, op)
        self._form = form

    def entries(self, arch: str, targets: Sequence[str]) -> list[Entry]:
        archive = archive_name(self._form, arch)
        entries = []
        for target in targets:
            naming = self._naming(target)
            for built in self.objects(target):
                entries.append(Entry(archive, naming.key(built.file), self._stored(target, built)))
        return entries

    def packed_files(self, arch: str, targets: Sequence[str]) -> dict[str, bytes]:
        if not self.op.notice:
            return {}
        return {f"{self.op.producer.shard_folder}/{self.op.name}/NOTICE": self.op.notice.encode()}

    def authored_files(self, targets: Sequence[str]) -> list[tuple[str, Content]]:
        return []


def archive_name(form: OwnArchive, arch: str) -> ArchiveName:
    """Return the name of an op's own archive in one shard."""
    return ArchiveName(form.name, form.group, arch, has_descriptors=False)
