"""Bring a shard or a descriptor root up to date: `plan_update` compares, and `apply_update` acts."""

import contextlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from krepro.common.inputs import parents
from krepro.descriptors.base import Content, InParts, Stored, digest_of_content
from krepro.errors import KreproError
from krepro.model.workspace import Workspace
from krepro.shards.foreign_files import hash_files, unlisted_files
from krepro.shards.output_folder import Ledger, OutputFolder, extend_ledger
from krepro.shards.outputs import display_path, read_verified_object
from krepro.storage.files import make_folders, remove, swap_in, write_atomically, write_file
from krepro.workspace.quarantine import move_to_quarantine


@dataclass(frozen=True)
class UpdatePlan:
    """What an update does with each file. All paths are relative to the output folder."""

    output: OutputFolder
    shard: str  # the subfolder to update, or "" for the whole output folder
    files: dict[str, Content]  # krepro's files after the update: those to write and to keep
    digests: dict[str, str]  # the digests of `files`
    write: list[str]  # files that are missing or have other bytes
    keep: list[str]  # files that have the right bytes already
    remove: list[str]  # krepro's files that are no longer wanted
    quarantine: list[str]  # foreign files that move to the quarantine
    leave: list[str]  # foreign files that stay in a user's folder
    removes_folder: bool  # nothing remains in the shard, so its folder goes too

    @property
    def has_changes(self) -> bool:
        """Whether the update writes or removes anything of krepro's."""
        return bool(self.write or self.remove or self.removes_folder)


def plan_update(
    output: OutputFolder, ledger: Ledger, files: Mapping[str, Content], shard: str = ""
) -> UpdatePlan:
    """Compare the wanted files with those on disk, and return the plan. Nothing is changed.

    The keys of `files` are relative to the shard, if one is named. With no files, the plan removes
    the shard. A foreign file moves to the quarantine if it is in a default folder, or if a wanted
    file has its path.
    """
    prefix = f"{shard}/" if shard else ""
    wanted = {prefix + path: content for path, content in files.items()}
    digests = {path: digest_of_content(content) for path, content in wanted.items()}
    on_disk = hash_files(output.root, shard)
    unlisted = set(unlisted_files(on_disk, ledger))

    keep, obsolete, quarantine, leave = [], [], [], []
    for path, digest in on_disk.items():
        if path in wanted and digest == digests[path]:
            keep.append(path)
        elif path not in unlisted:
            if path not in wanted:
                obsolete.append(path)
        elif path in wanted or output.is_default:
            quarantine.append(path)
        else:
            leave.append(path)
    _require_room_for_folders(output, wanted, leave)

    is_a_folder = shard not in on_disk and (output.root / shard).exists()
    return UpdatePlan(
        output=output,
        shard=shard,
        files=wanted,
        digests=digests,
        write=[path for path in wanted if on_disk.get(path) != digests[path]],
        keep=keep,
        remove=obsolete,
        quarantine=quarantine,
        leave=leave,
        removes_folder=is_a_folder and not wanted and not leave,
    )


def _require_room_for_folders(
    output: OutputFolder, wanted: Iterable[str], foreign: list[str]
) -> None:
    """Refuse a foreign file where a folder is needed, since a write could go through a link."""
    if not foreign:
        return
    folders: set[str] = set()
    for path in wanted:
        folders.update(parents(path))
    if in_the_way := folders.intersection(foreign):
        raise KreproError(
            f"{output.root / min(in_the_way)}: is a file or a link, "
            "but krepro needs to create a folder there; move it away"
        )


def apply_update(workspace: Workspace, plan: UpdatePlan) -> list[str]:
    """Carry out a plan, and return the paths of the files that moved to the quarantine."""
    root = plan.output.root
    quarantined = []
    for path in plan.quarantine:
        quarantined.append(quarantine_file(workspace, root / path))
    if plan.write:
        # The ledger comes first, so that the next run knows these files if this one is interrupted.
        extend_ledger(plan.output, {path: plan.digests[path] for path in plan.write})
    if plan.has_changes and plan.leave:
        _update_file_by_file(workspace, plan)
    elif plan.has_changes:
        _replace_folder(workspace, plan)
    remove_empty_parents(root, plan.quarantine)
    return quarantined


def quarantine_file(workspace: Workspace, file: Path) -> str:
    """Move a foreign file to the quarantine, and return its path as messages show it."""
    path = display_path(workspace, file)
    move_to_quarantine(workspace.root, file, path)
    return path


def _update_file_by_file(workspace: Workspace, plan: UpdatePlan) -> None:
    """Update a folder that has foreign files, which rules out replacing it as a whole."""
    root = plan.output.root
    for path in plan.remove:
        (root / path).unlink()
    remove_empty_parents(root, plan.remove)
    for path in plan.write:
        write_atomically(root / path, _bytes_of(workspace, plan.files[path]))


def _replace_folder(workspace: Workspace, plan: UpdatePlan) -> None:
    """Replace or remove the whole folder in one step, so that no reader sees half of it."""
    root = plan.output.root.resolve()
    # The staging folder is outside the root, or the loader would walk into it.
    staging = root.with_name(".krepro-partial")
    remove(staging)
    try:
        if plan.removes_folder:
            (root / plan.shard).rename(staging)
        else:
            files = {
                path.removeprefix(f"{plan.shard}/"): content for path, content in plan.files.items()
            }
            make_folders(staging, files)
            for name, content in files.items():
                write_file(f"{staging}/{name}", _bytes_of(workspace, content))
            swap_in(staging, root / plan.shard)
    finally:
        remove(staging)


def _bytes_of(workspace: Workspace, content: Content) -> bytes | InParts:
    return read_verified_object(workspace, content) if isinstance(content, Stored) else content


def remove_empty_parents(root: Path, paths: Iterable[str]) -> None:
    """Remove the folders below `root` that held these files, if they are empty."""
    for path in paths:
        for parent in parents(path):
            with contextlib.suppress(OSError):
                (root / parent).rmdir()
