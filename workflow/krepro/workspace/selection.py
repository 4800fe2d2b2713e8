"""Select the architectures that the final stages serve, and the folders that each shard needs."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

from krepro.model import params
from krepro.model.filters import EVERYTHING, Filters, architectures
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace


@dataclass(frozen=True)
class Selection:
    """The shards that a command's filters select."""

    shards: dict[str, list[Folder]]  # each shard's folders, by concrete architecture
    dormant: list[str]  # the ops that have nothing for these architectures
    asked: Filters = EVERYTHING  # the filters, with each target replaced by its architectures
    may_be_empty: bool = False  # true for a build that may switch every op off

    @property
    def folders(self) -> list[Folder]:
        """The folders of all selected shards, sorted and without duplicates."""
        return sorted(set(itertools.chain.from_iterable(self.shards.values())))

    @property
    def flags(self) -> list[str]:
        """The command-line flags that select the same shards."""
        return self.asked.flags


def select(workspace: Workspace, filters: Filters = EVERYTHING) -> Selection:
    """Return the shards that the filters select, by default for the architectures in params.yaml.

    A shard holds everything that runs on its architecture, so the `targets` and `arches` filters
    mean the same here.
    """
    requested = architectures([*filters.targets, *filters.arches])
    wanted = requested or architectures(workspace.params.architectures)
    any_target = replace(filters, targets=(), arches=())
    shards: dict[str, list[Folder]] = {}
    active_ops = set()
    for folder in any_target.matching_folders(workspace):
        for arch in workspace.ops[folder.op_path].architectures(folder.target):
            if not wanted or arch in wanted:
                shards.setdefault(arch, []).append(folder)
                active_ops.add(folder.op_path)
    enabled_folders = replace(any_target, without=()).matching_folders(workspace)
    enabled_ops = dict.fromkeys(folder.op_path for folder in enabled_folders)
    dormant = [path for path in enabled_ops if path not in active_ops]
    return Selection(dict(sorted(shards.items())), dormant, replace(any_target, arches=requested))


def select_shards_of(workspace: Workspace, folders: Iterable[Folder]) -> Selection:
    """Return the shards that these folders go into, with no other folder in them."""
    shards: dict[str, list[Folder]] = {}
    for folder in folders:
        for arch in workspace.ops[folder.op_path].architectures(folder.target):
            shards.setdefault(arch, []).append(folder)
    return Selection(dict(sorted(shards.items())), [])


def unselected_folders(workspace: Workspace, selection: Selection) -> list[Folder]:
    """Return the workspace's folders that are outside a selection, and so go unchecked."""
    selected = set(selection.folders)
    return [folder for folder in workspace.folders() if folder not in selected]


def check_selection_not_empty(selection: Selection) -> list[Finding]:
    """Return an error finding if a selection is empty, so that a check of nothing never passes."""
    if selection.shards:
        return []
    message = "no op has anything for the selected architectures and producers"
    advice = Advice("add an op, or select more")
    return [Finding(Code.NOTHING_TO_CHECK, params.FILE, message, advice)]
