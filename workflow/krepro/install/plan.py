"""Work out what an install would change in one shard. Places are from `arch_content`."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.common.inputs import parents
from krepro.descriptors.own_archive import archive_of
from krepro.errors import FormatError
from krepro.formats import descriptor_rules
from krepro.formats.descriptor_links import Descriptor, model_of, reached_from
from krepro.install.ownership import Earlier
from krepro.model import shard_layout
from krepro.model.folder import Folder
from krepro.model.shipping import OwnArchive
from krepro.model.workspace import Workspace
from krepro.shards.receipts import Installed, Receipt
from krepro.storage.files import list_files, read_if_present


@dataclass
class ShardPlan:
    """One shard's changes."""

    shard: Path
    earlier: Earlier
    receipt: Receipt
    sources: dict[str, Path] = field(default_factory=dict)  # by place: the files to write
    removed: set[str] = field(default_factory=set)
    in_the_way: list[str] = field(default_factory=list)  # others' files


def plan_shard(
    workspace: Workspace,
    folders: Sequence[Folder],
    files: dict[str, Path],
    shard: Path,
    earlier: Earlier,
    identity: str | None,
) -> ShardPlan:
    """`files` are those of the packed shard. With none, it is the plan to take ours out."""
    content = shard.parents[1]
    ops = tuple(dict.fromkeys(folder.op_path for folder in folders))
    moved = dict(_moved_archives(workspace, ops, shard.name))
    plan = ShardPlan(shard, earlier, Receipt(identity, ops, {}))
    for path, source in files.items():
        place = moved.get(path, f"{shard_layout.PROVIDER}/{shard.name}/{path}")
        new = source.read_bytes()
        is_ours = place in earlier.places
        is_there = not (content / place).is_symlink() and read_if_present(content / place) == new
        # A file that another's receipt lists is theirs, even while it is missing.
        is_anothers = place in earlier.of_others or (
            os.path.lexists(content / place) and not is_ours
        )
        if is_anothers and not is_there:
            plan.in_the_way.append(place)
        elif not is_there:
            plan.sources[place] = source
            plan.in_the_way += (each for each in parents(place) if (content / each).is_file())
        plan.receipt.files[path] = Installed(place, sha256(new), is_shared=is_there and not is_ours)

    staying = {each.place for each in plan.receipt.files.values()} | earlier.of_others
    plan.removed = earlier.places - staying
    if plan.removed:
        plan.removed -= _reached_by_others(shard, earlier)
    return plan


def _moved_archives(
    workspace: Workspace, ops: Sequence[str], arch: str
) -> Iterator[tuple[str, str]]:
    for op_path in ops:
        form = workspace.ops[op_path].form
        if isinstance(form, OwnArchive) and form.install_to:
            path = archive_of(form, arch).path
            yield path, f"{form.install_to}/{arch}/{path.removeprefix('kpack/')}"


def _reached_by_others(shard: Path, earlier: Earlier) -> set[str]:
    """Another packer may have found one of our descriptors in place, and rely on it."""
    descriptors = []
    for place, entry in list_files(shard, f"{shard_layout.PROVIDER}/{shard.name}/").items():
        if kind := descriptor_rules.kind_of(place):
            with contextlib.suppress(FormatError):
                descriptors.append(
                    Descriptor(
                        place, kind, descriptor_rules.read(read_if_present(entry.path) or b"", kind)
                    )
                )
    theirs = [each for each in descriptors if each.path not in earlier.places]
    index = {each.link: each for each in (*descriptors, *theirs)}
    reached = [
        other for each in theirs if each.kind == "kdp" for other in reached_from(each, index)
    ]
    return {path for each in reached for path in (each.path, model_of(each)) if path}
