"""Which architectures the final stages serve, and so which folders they need."""

from collections.abc import Iterable
from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.model.params import split_names
from krepro.model.schema import suggest
from krepro.model.workspace import Workspace
from krepro.producers import PRODUCERS


@dataclass(frozen=True)
class Selection:
    shards: dict[str, list[Folder]]  # by concrete architecture
    dormant: list[str]  # ops with nothing for these architectures
    arch_flags: tuple[str, ...] = ()  # as asked for on the command line
    producer_flags: tuple[str, ...] = ()
    without_flags: tuple[str, ...] = ()

    @property
    def folders(self) -> list[Folder]:
        return sorted({folder for folders in self.shards.values() for folder in folders})

    @property
    def flags(self) -> str:
        """What to append to a command so that it selects the same."""
        named = {
            "--arch": self.arch_flags,
            "--producer": self.producer_flags,
            "--without": self.without_flags,
        }
        return "".join(f" {flag} {','.join(names)}" for flag, names in named.items() if names)


def architectures(words: Iterable[str]) -> tuple[str, ...]:
    """Concrete names from lists such as `gfx942:xnack-;GFX11-generic`."""
    found: list[str] = []
    for word in split_names(" ".join(words)):
        name = word.lower().partition(":")[0].partition("-xnack")[0]
        if name not in TARGETS:
            raise KreproError(f"unknown architecture {word!r}; {suggest(name, TARGETS)}")
        found += TARGETS[name].members
    return tuple(sorted(set(found)))


def select(
    workspace: Workspace,
    arches: Iterable[str] = (),
    producers: Iterable[str] = (),
    without: Iterable[str] = (),
) -> Selection:
    asked = architectures(arches)
    wanted = asked or architectures(workspace.params.architectures)
    enabled = tuple(split_names(" ".join(producers).lower()))
    for name in enabled:
        if name not in PRODUCERS:
            raise KreproError(f"unknown producer {name!r}; {suggest(name, PRODUCERS)}")
    ops = [op for op in workspace.ops.values() if not enabled or op.producer in enabled]
    left_out = tuple(split_names(" ".join(without)))
    known = {folder.path for folder in workspace.folders()}
    for name in set(left_out) - known:
        raise KreproError(f"--without: unknown folder {name!r}; {suggest(name, known)}")
    shards: dict[str, list[Folder]] = {}
    for op in ops:
        for target in op.targets:
            for arch in TARGETS[target].members:
                if (not wanted or arch in wanted) and f"{op.path}/{target}" not in left_out:
                    shards.setdefault(arch, []).append(Folder(op.path, target))
    active = {folder.op_path for folders in shards.values() for folder in folders}
    dormant = [op.path for op in ops if op.path not in active]
    return Selection(dict(sorted(shards.items())), dormant, asked, enabled, left_out)
