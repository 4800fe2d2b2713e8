"""Which architectures the final stages serve, and so which folders they need."""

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
    """The shards that a narrowing asks for."""

    shards: dict[str, list[Folder]]  # by concrete architecture
    dormant: list[str]  # ops with nothing for these architectures
    asked: Filters = EVERYTHING  # with every target as its architectures
    may_be_empty: bool = False  # as in a build that switches every op off

    @property
    def folders(self) -> list[Folder]:
        return sorted({folder for folders in self.shards.values() for folder in folders})

    @property
    def flags(self) -> list[str]:
        """The words that make a command select the same."""
        return self.asked.flags


def select(workspace: Workspace, filters: Filters = EVERYTHING) -> Selection:
    """A shard holds all that runs on its architecture, so `targets` and `arches` are one here."""
    asked = architectures([*filters.targets, *filters.arches])
    wanted = asked or architectures(workspace.params.architectures)
    of_any_target = replace(filters, targets=(), arches=())
    shards: dict[str, list[Folder]] = {}
    active = set()
    for folder in of_any_target.possibly_none_among(workspace):
        for arch in workspace.ops[folder.op_path].architectures(folder.target):
            if not wanted or arch in wanted:
                shards.setdefault(arch, []).append(folder)
                active.add(folder.op_path)
    enabled = replace(of_any_target, without=()).possibly_none_among(workspace)
    dormant = [
        path for path in dict.fromkeys(each.op_path for each in enabled) if path not in active
    ]
    return Selection(dict(sorted(shards.items())), dormant, replace(of_any_target, arches=asked))


def shards_with(workspace: Workspace, folders: Iterable[Folder]) -> Selection:
    """Return the shards that these folders go into, with no other folder in them."""
    shards: dict[str, list[Folder]] = {}
    for folder in folders:
        for arch in workspace.ops[folder.op_path].architectures(folder.target):
            shards.setdefault(arch, []).append(folder)
    return Selection(dict(sorted(shards.items())), [])


def unselected(workspace: Workspace, selection: Selection) -> list[Folder]:
    """What a verdict on this selection does not cover."""
    selected = set(selection.folders)
    return [folder for folder in workspace.folders() if folder not in selected]


def nothing_selected(selection: Selection) -> list[Finding]:
    """A check must never pass on nothing."""
    if selection.shards:
        return []
    message = "no op has anything for the selected architectures and producers"
    return [
        Finding(Code.NOTHING_TO_CHECK, params.FILE, message, Advice("add an op, or select more"))
    ]
