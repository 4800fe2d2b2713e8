"""Pack rebuilt objects into a shard, and compare it with the shard or archive that the user gave."""

from pathlib import Path

from krepro.errors import CheckFailedError
from krepro.formats import kpack
from krepro.formats.amdgpu import members_of
from krepro.model import shard_layout
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.provenance.artifact import Artifact
from krepro.provenance.commit_choice import CommitChoice
from krepro.provenance.mismatch import KEPT_FILES, Mismatch, file_mismatch
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import Copy
from krepro.provenance.trace import Shipping
from krepro.shards import receipts
from krepro.shards.contents import archive_entries, build_shards, descriptor_files
from krepro.shards.unpack import open_archive
from krepro.storage.files import read_if_present, tree_differences, write_tree
from krepro.workspace.selection import Selection


def ships_same_way(artifact: Artifact, copy: Copy, choice: CommitChoice) -> bool:
    """Return whether a commit would give the descriptors of the given shard.

    Commits with the same objects can differ in priorities, in the heuristic dialect, or in tuning.
    An archive alone has no descriptors, so the commit only has to ship all of its objects.
    """
    path = artifact.path
    assert path is not None
    if not path.is_dir():
        shipping = Shipping()
        return all(shipping.includes(copy.ops.get(hit.folder.op_path), hit) for hit in choice.hits)
    files = descriptor_files(copy, _architecture_of(path), _folders_in_packing_order(choice.hits))
    for name, content in files.items():
        if name.endswith(".json") and read_if_present(path / name) != content:
            return False
    return True


def repack(
    workspace: Workspace, artifact: Artifact, copy: Workspace, hits: list[Hit]
) -> tuple[bytes | dict[str, bytes], list[Mismatch]]:
    """Pack the rebuilt objects in `copy`, and return the output and its differences.

    The output is a shard's files by path, or one archive if the artifact is only an archive.
    """
    path = artifact.path
    assert path is not None
    arch = _architecture_of(path)
    folders = _folders_in_packing_order(hits)
    archives = archive_entries(copy, arch, folders)
    for entries in archives.values():
        for entry in entries:
            if not (copy.root / entry.stored.folder.path / entry.stored.built.file).exists():
                raise CheckFailedError(
                    f"{path}: cannot be rebuilt, as no commit packs exactly these objects for {arch}"
                )
    (shard,) = build_shards(copy, Selection({arch: folders}, []))
    mismatches = []

    def add_mismatch(name: str, expected: bytes | None, cause: str) -> None:
        """Record that a file differs, and save both versions for the user to compare."""
        rebuilt = shard.files.get(name)
        kept = {}
        for side, content in (("expected", expected), ("rebuilt", rebuilt)):
            if content is not None:
                kept[f"{KEPT_FILES}/{arch}/{side}/{name}"] = content
        write_tree(workspace.root, kept)
        mismatches.append(file_mismatch(f"{arch}/{name}", expected, rebuilt, cause, kept))

    if path.is_dir():
        for name, difference in tree_differences(path, shard.files):
            if not _is_expected_difference(artifact, name, difference):
                add_mismatch(name, read_if_present(path / name), f"is {difference}")
        return shard.files, mismatches

    # Compare with the archive of the same group, or with the first archive if none has that group.
    group = open_archive(path).table.get("group_name")
    name = min(archives, key=lambda archive: archive.group != group).path
    given = path.read_bytes()
    if given != shard.files[name]:
        packers = f"libzstd {kpack.ZSTD_VERSION} and krepro"
        add_mismatch(name, given, f"holds the same objects, but was not packed as {packers} do")
    return shard.files[name], mismatches


def _architecture_of(path: Path) -> str:
    """Return the architecture of a shard, given its folder or one of its archives."""
    if path.is_dir():
        return path.resolve().name
    _, target = next(iter(open_archive(path).entries))
    return min(members_of([target]))


def _folders_in_packing_order(hits: list[Hit]) -> list[Folder]:
    return list(dict.fromkeys(hit.folder for hit in hits))


def _is_expected_difference(artifact: Artifact, name: str, difference: str) -> bool:
    """Return whether installing a shard explains why one of its files differs from a fresh pack."""
    if difference == "missing" and name.endswith(shard_layout.SIDECAR_SUFFIX):
        return True  # Sidecar files are never installed.
    return receipts.is_receipt(name) or name in artifact.other_packers_files
