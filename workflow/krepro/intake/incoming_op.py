"""Put prebuilt objects, and the files that describe them, into the workspace as an op."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import code_object
from krepro.formats.amdgpu import TARGETS
from krepro.formats.code_object import CodeObject
from krepro.intake.attribution import NewText
from krepro.model import op as op_file
from krepro.model.folder import Folder
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.regen.imported_folders import as_imported, recorded_digests
from krepro.regen.swap import NewFolder, exclusive, swap
from krepro.storage.checkout import Checkout
from krepro.storage.files import write_atomically
from krepro.toolchain.recipes import recipe_for
from krepro.workspace.merges import add_merge_rules
from krepro.workspace.quarantine import move_to_quarantine

ROOT = "external"


@dataclass(frozen=True)
class Prebuilt:
    """A code object's bytes, and what they say."""

    content: bytes
    code: CodeObject


def prebuilt_from(content: bytes) -> Prebuilt:
    code = code_object.read(content)
    if not code.loadable:
        raise FormatError("exports no kernel, so nothing could be launched from it")
    return Prebuilt(content, code)


def require_room(workspace: Workspace, tree: Path) -> None:
    if ROOT not in workspace.params.roots:
        raise KreproError(f"params.yaml: add {ROOT} to `roots`, as prebuilt ops go there")
    if not tree.is_dir():
        raise KreproError(f"{tree}: is not a folder")


class IncomingOp:
    """An op as it is about to be. Nothing is written until `write`.

    `objects` is by target and file. Of `texts`, which is by path, one that is None has to go.
    """

    def __init__(
        self,
        workspace: Workspace,
        op_path: str,
        objects: Mapping[str, Mapping[str, Prebuilt]],
        texts: Mapping[str, NewText | None],
        remotes: Mapping[str, str] | None = None,
    ) -> None:
        self.workspace = workspace
        self.objects = objects
        self.texts = texts
        self._remotes = remotes or {}
        self.op = op_file.read(op_path, workspace.params, self)

    def read(self, path: str) -> bytes | None:
        if path not in self.texts:
            return self.workspace.read(path)
        text = self.texts[path]
        return text.content if text else None

    def files_in(self, folder: str) -> list[str]:
        paths = {f"{folder}/{name}" for name in self.workspace.files_in(folder)} | self.texts.keys()
        inside = (
            path for path in paths if path.startswith(f"{folder}/") and self.texts.get(path, True)
        )
        return sorted(path.removeprefix(f"{folder}/") for path in inside)

    def dropped(self) -> list[tuple[Folder, str]]:
        """The objects that the op holds now, and then would not."""
        return [
            (folder, file)
            for folder, files in self.recorded().items()
            for file in sorted(files - self.objects.get(folder.target, {}).keys())
        ]

    def require_nothing_dropped(self, tree: Path) -> None:
        if dropped := self.dropped():
            folder, file = dropped[0]
            raise KreproError(
                f"{self.op.path}: holds {folder.target}/{file} and {len(dropped) - 1} more "
                f"that {tree} does not; choose another --op, or add --replace to drop them"
            )

    def recorded(self) -> dict[Folder, set[str]]:
        """The files of each folder that the op has now."""
        names = {
            path.name.partition(".")[0]
            for path in (self.workspace.root / self.op.path).glob("gfx*.*")
        }
        recorded = {}
        for target in sorted(names & TARGETS.keys()):
            folder = Folder(self.op.path, target)
            files = set(recorded_digests(self.workspace, folder))
            if files or self.workspace.read(folder.lock):
                recorded[folder] = files
        return recorded

    def new_folders(self) -> list[NewFolder]:
        recipe = recipe_for(self.workspace, self.op)
        folders = []
        for target, found in sorted(self.objects.items()):
            built = {
                file: as_imported(self.op, file, each.content, each.code)
                for file, each in found.items()
            }
            code = {file: each.content for file, each in found.items()}
            folders.append(
                NewFolder(self.op, target, recipe, built, code, self._remotes.get(target))
            )
        return folders


def write(arrivals: Sequence[IncomingOp]) -> list[str]:
    """Returns the files that were displaced."""
    root = arrivals[0].workspace.root
    written = [path for arrival in arrivals for path, text in arrival.texts.items() if text]
    if ignored := Checkout(root).ignored(written):
        raise KreproError(
            f"{min(ignored)}: git would ignore it, so a clone would lack it; remove the rule that "
            f"`{command('git', 'check-ignore', '-v', '--no-index', min(ignored))}` names"
        )
    judged = [arrival.dropped() for arrival in arrivals]
    with exclusive(root) as quarantined:
        if [arrival.dropped() for arrival in arrivals] != judged:
            raise KreproError("another run has changed these ops meanwhile; run the command again")
        add_merge_rules(root)
        new = []
        removed = []
        for arrival in arrivals:
            new += arrival.new_folders()
            removed += [
                folder for folder in arrival.recorded() if folder.target not in arrival.objects
            ]
            for path, text in arrival.texts.items():
                if text is None or text.loses_text:
                    move_to_quarantine(root, root / path, path)
                    quarantined.append(path)
                if text:
                    write_atomically(root / path, text.content)
        return quarantined + swap(Workspace(root), new, removed)
