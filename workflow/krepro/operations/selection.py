"""Which architectures the final stages serve, and so which folders they need."""

from collections.abc import Iterable
from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS, processor_of
from krepro.model import params
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.repairs import Advice
from krepro.model.spelling import split_names, suggest
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS


@dataclass(frozen=True)
class Selection:
    """The shards that `--arch`, `--producer` and `--without` ask for."""

    shards: dict[str, list[Folder]]  # by concrete architecture
    dormant: list[str]  # ops with nothing for these architectures
    arch_flags: tuple[str, ...] = ()  # as asked for on the command line
    producer_flags: tuple[str, ...] = ()
    without_flags: tuple[str, ...] = ()

    @property
    def folders(self) -> list[Folder]:
        return sorted({folder for folders in self.shards.values() for folder in folders})

    @property
    def flags(self) -> list[str]:
        """The words that make a command select the same."""
        named = {
            "--arch": self.arch_flags,
            "--producer": self.producer_flags,
            "--without": self.without_flags,
        }
        words = []
        for flag, names in named.items():
            if names:
                words += [flag, ",".join(names)]
        return words


def architectures(words: Iterable[str]) -> tuple[str, ...]:
    """Concrete names from lists such as `gfx942:xnack-;GFX11-generic`."""
    found: set[str] = set()
    for word in split_names(*words):
        name = processor_of(word)
        if name not in TARGETS:
            raise KreproError(f"unknown architecture {word!r}; {suggest(name, TARGETS)}")
        found.update(TARGETS[name].members)
    return tuple(sorted(found))


def select(
    workspace: Workspace,
    arches: Iterable[str] = (),
    producers: Iterable[str] = (),
    without: Iterable[str] = (),
) -> Selection:
    asked = architectures(arches)
    wanted = asked or architectures(workspace.params.architectures)
    enabled = tuple(name.lower() for name in split_names(*producers))
    for name in enabled:
        if name not in PRODUCERS:
            raise KreproError(f"unknown producer {name!r}; {suggest(name, PRODUCERS)}")
    left_out = tuple(split_names(*without))
    known = {folder.path for folder in workspace.folders()}
    for name in left_out:
        if name not in known:
            raise KreproError(f"--without: unknown folder {name!r}; {suggest(name, known)}")

    ops = [op.path for op in workspace.ops.values() if not enabled or op.producer.name in enabled]
    shards: dict[str, list[Folder]] = {}
    active = set()
    for folder in workspace.folders():
        if folder.op_path not in ops or folder.path in left_out:
            continue
        for arch in workspace.ops[folder.op_path].architectures(folder.target):
            if not wanted or arch in wanted:
                shards.setdefault(arch, []).append(folder)
                active.add(folder.op_path)
    dormant = [path for path in ops if path not in active]
    return Selection(dict(sorted(shards.items())), dormant, asked, enabled, left_out)


def nothing_selected(selection: Selection) -> list[Finding]:
    """A check must never pass on nothing."""
    if selection.shards:
        return []
    message = "no op has anything for the selected architectures and producers"
    return [
        Finding(Code.NOTHING_TO_CHECK, params.FILE, message, Advice("add an op, or select more"))
    ]
