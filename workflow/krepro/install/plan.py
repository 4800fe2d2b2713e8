"""Work out what an install would change in one shard.

A file's path is relative to the packed shard. Its place is where it is installed, relative to
`arch_content`.
"""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common.digests import sha256
from krepro.common.inputs import parents
from krepro.descriptors.own_archive import archive_name
from krepro.errors import FormatError
from krepro.formats import descriptor_rules
from krepro.formats.descriptor_links import Descriptor, model_of, reached_from
from krepro.install.ownership import EarlierInstalls
from krepro.model import shard_layout
from krepro.model.folder import Folder
from krepro.model.shipping import OwnArchive
from krepro.model.workspace import Workspace
from krepro.shards.receipts import InstalledFile, Receipt
from krepro.storage.files import list_files, read_if_present


@dataclass
class ShardPlan:
    """The changes that an install makes to one shard, and the files that prevent them."""

    shard: Path
    earlier: EarlierInstalls
    receipt: Receipt
    write: dict[str, Path] = field(default_factory=dict)  # the packed file for each place
    remove: set[str] = field(default_factory=set)
    in_the_way: list[str] = field(default_factory=list)  # the places of foreign files


def plan_shard(
    workspace: Workspace,
    folders: Sequence[Folder],
    files: dict[str, Path],
    shard: Path,
    earlier: EarlierInstalls,
    identity: str | None,
) -> ShardPlan:
    """Return the plan for installing the packed `files` into `shard`.

    With no files, the plan removes this workspace's files from the shard.
    """
    arch_content = shard.parents[1]
    ops = tuple(dict.fromkeys(folder.op_path for folder in folders))
    relocated = relocated_archives(workspace, ops, shard.name)
    plan = ShardPlan(shard, earlier, Receipt(identity, ops, {}))
    for path, source in files.items():
        place = relocated.get(path, _place_prefix(shard) + path)
        destination = arch_content / place
        content = source.read_bytes()
        is_own = place in earlier.own_places
        is_identical = not destination.is_symlink() and read_if_present(destination) == content
        # A file in another workspace's receipt belongs to that workspace even while it is missing.
        is_foreign = place in earlier.other_places or (os.path.lexists(destination) and not is_own)
        if is_foreign and not is_identical:
            plan.in_the_way.append(place)
        elif not is_identical:
            plan.write[place] = source
            plan.in_the_way += [each for each in parents(place) if (arch_content / each).is_file()]
        is_shared = is_identical and not is_own
        plan.receipt.files[path] = InstalledFile(place, sha256(content), is_shared)

    places = {file.place for file in plan.receipt.files.values()}
    if _holds_only_our_bytes(plan, places):
        for path, file in plan.receipt.files.items():
            plan.receipt.files[path] = replace(file, is_shared=False)
    plan.remove = earlier.own_places - places - earlier.other_places
    if plan.remove:
        plan.remove -= _needed_by_other_packers(shard, earlier)
    return plan


def _place_prefix(shard: Path) -> str:
    return f"{shard_layout.PROVIDER}/{shard.name}/"


def _holds_only_our_bytes(plan: ShardPlan, places: set[str]) -> bool:
    """Return whether a shard with no receipt holds some or all of the files to install, and no other.

    No other packer has a part in such a shard, so its files are not shared with one.
    """
    if plan.earlier.has_any_receipt or plan.in_the_way:
        return False
    present = list_files(plan.shard, _place_prefix(plan.shard)).keys()
    return bool(present) and present <= places


def relocated_archives(workspace: Workspace, ops: Sequence[str], arch: str) -> dict[str, str]:
    """Return the place of each archive that `archive.install_to` moves out of the shard, by path."""
    places = {}
    for op_path in ops:
        form = workspace.ops[op_path].form
        if isinstance(form, OwnArchive) and form.install_to:
            path = archive_name(form, arch).path
            places[path] = f"{form.install_to}/{arch}/{path.removeprefix('kpack/')}"
    return places


def _needed_by_other_packers(shard: Path, earlier: EarlierInstalls) -> set[str]:
    """Return the places of the descriptors and models that other packers' packs refer to.

    Another packer may have found one of this workspace's descriptors installed, and rely on it.
    """
    descriptors = []
    for place, entry in list_files(shard, _place_prefix(shard)).items():
        if kind := descriptor_rules.kind_of(place):
            with contextlib.suppress(FormatError):
                body = descriptor_rules.read(read_if_present(entry.path) or b"", kind)
                descriptors.append(Descriptor(place, kind, body))
    foreign = [each for each in descriptors if each.path not in earlier.own_places]
    # Where two descriptors have the same id, the foreign one wins.
    index = {descriptor.link: descriptor for descriptor in (*descriptors, *foreign)}

    needed = set()
    for pack in foreign:
        if pack.kind == "kdp":
            for descriptor in reached_from(pack, index):
                needed.add(descriptor.path)
                if model := model_of(descriptor):
                    needed.add(model)
    return needed
