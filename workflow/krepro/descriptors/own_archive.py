"""An op that ships as an archive of its own, which the provider opens by name."""

from collections.abc import Iterator, Sequence

from krepro.descriptors.base import Description, Entry, Stored
from krepro.model.op import Op
from krepro.model.shard_layout import ArchiveName
from krepro.model.shipping import OwnArchive
from krepro.model.workspace import Workspace


class ArchiveDescription(Description):
    """Objects keyed by their paths, and no descriptor."""

    def __init__(self, workspace: Workspace, op: Op, form: OwnArchive) -> None:
        super().__init__(workspace, op)
        self._form = form

    def entries(self, arch: str, targets: Sequence[str]) -> Iterator[Entry]:
        archive = archive_of(self._form, arch)
        for target in targets:
            naming = self._naming(target)
            for built in self.objects(target):
                yield Entry(archive, naming.key(built.file), self._stored(target, built))

    def packed_files(self, arch: str, targets: Sequence[str]) -> dict[str, bytes]:
        if not self.op.notice:
            return {}
        return {f"{self.op.producer.shard_folder}/{self.op.name}/NOTICE": self.op.notice.encode()}

    def authored_files(self, targets: Sequence[str]) -> Iterator[tuple[str, bytes | Stored]]:
        return iter(())


def archive_of(form: OwnArchive, arch: str) -> ArchiveName:
    return ArchiveName(form.name, form.group, arch, has_descriptors=False)
