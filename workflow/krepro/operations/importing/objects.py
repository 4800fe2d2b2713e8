"""Track a tree of prebuilt code objects as an op that has no source."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import bundle, code_object, custom_config
from krepro.formats.amdgpu import TARGETS
from krepro.formats.code_object import CodeObject
from krepro.formats.paths import stays_inside
from krepro.model import op as op_file
from krepro.model.contract import load_faults
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.operations.displace import displace
from krepro.operations.importing.credit import Credit, op_files
from krepro.operations.merging import add_merge_rules
from krepro.operations.regenerate.imported import as_imported, recorded_digests
from krepro.operations.regenerate.swap import NewFolder, exclusive, swap
from krepro.storage.files import list_files, write_atomically
from krepro.toolchain.recipes import recipe_for

ROOT = "external"
_SUFFIXES = (".co", ".hsaco")


@dataclass
class Imported:
    """What an import took, and what it did not."""

    op: str
    objects: dict[str, int] = field(default_factory=dict)  # by target
    passed_over: int = 0
    warnings: list[str] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Found:
    path: str
    content: bytes
    code: CodeObject


def import_objects(
    workspace: Workspace, tree: Path, name: str, credit: Credit, *, replace: bool
) -> Imported:
    if not op_file.NAME.fullmatch(name):
        raise KreproError(f"--op: {name!r} must be up to 100 letters, digits and `_.-`")
    if ROOT not in workspace.params.roots:
        raise KreproError(f"params.yaml: add {ROOT} to `roots`, as imported ops go there")
    if not tree.is_dir():
        raise KreproError(f"{tree}: is not a folder")
    result = Imported(f"{ROOT}/{name}")
    found: dict[str, dict[str, _Found]] = {}  # by target and path
    for each in _objects(tree, result):
        found.setdefault(each.code.target.name, {})[each.path] = each
        result.warnings += [f"{each.path}: {oddity}" for oddity in _oddities(each.code)]
    if not found:
        said = "".join(f"\n  {warning}" for warning in result.warnings[:10])
        raise KreproError(f"{tree}: holds no usable {' or '.join(_SUFFIXES)} file{said}")
    result.objects = {target: len(found[target]) for target in sorted(found)}

    files = op_files(workspace, result.op, list(result.objects), tree, credit)
    result.warnings += files.warnings

    def read_as_it_will_be(path: str) -> bytes | None:
        return files.texts[path].content if path in files.texts else workspace.read(path)

    op = op_file.read(result.op, workspace.params, read_as_it_will_be)
    with exclusive(workspace.root) as result.displaced:
        now = Workspace(workspace.root)
        before = _recorded_files(now, result.op)
        dropped = []
        for folder, names in before.items():
            dropped += [
                f"{folder.target}/{name}" for name in names - found.get(folder.target, {}).keys()
            ]
        if dropped and not replace:
            raise KreproError(
                f"{result.op}: holds {min(dropped)} and {len(dropped) - 1} more that {tree} does not; "
                "choose another --op, or add --replace to drop them"
            )
        add_merge_rules(workspace.root)
        for path, text in files.texts.items():
            if text.loses_text:
                displace(workspace.root, workspace.root / path, path)
                result.displaced.append(path)
            write_atomically(workspace.root / path, text.content)
        new = [_new_folder(now, op, target, found[target]) for target in sorted(found)]
        removed = [folder for folder in before if folder.target not in found]
        result.displaced += swap(now, new, removed)
    return result


def _new_folder(workspace: Workspace, op: Op, target: str, found: dict[str, _Found]) -> NewFolder:
    objects = {path: as_imported(path, each.content, each.code) for path, each in found.items()}
    code = {path: each.content for path, each in found.items()}
    return NewFolder(op, target, recipe_for(workspace, op), objects, code)


def _objects(tree: Path, result: Imported) -> Iterator[_Found]:
    for path, entry in list_files(tree).items():
        if not path.lower().endswith(_SUFFIXES):
            if not path.startswith(".git/"):
                result.passed_over += 1
            continue
        try:
            objects = _objects_in(path, entry)
        except FormatError as error:
            result.passed_over += 1
            result.warnings.append(f"{path}: passed over, as it {error}")
            continue
        if len(objects) > 1:
            result.warnings.append(
                f"{path}: is a bundle of {len(objects)} targets, each stored by itself"
            )
        yield from objects


def _objects_in(path: str, entry: os.DirEntry[str]) -> list[_Found]:
    if not stays_inside(path):
        raise FormatError("has a name that not every system can store")
    if not entry.is_file() or entry.stat().st_size > code_object.LARGEST_OBJECT:
        raise FormatError("is no regular file, or is larger than hipDNN accepts")
    content = Path(entry).read_bytes()
    items = bundle.device_objects(content)
    if len(items) < 2:  # hipDNN loads a bundle of one target as it is
        items = [content]
    objects = [_Found(path, item, code_object.read(item)) for item in items]
    if not all(each.code.loadable for each in objects):
        raise FormatError("exports no kernel, so nothing could be launched from it")
    if len({each.code.target for each in objects}) < len(objects):
        raise FormatError("is a bundle with two objects for one processor")
    return objects


def _oddities(code: CodeObject) -> Iterator[str]:
    yield from load_faults(code, code.target.name)
    yield from custom_config.faults(code)
    if len(code.kernels) > 1:
        yield f"holds {len(code.kernels)} kernels, and its descriptor names only the first"
    for kernel in code.kernels:
        if any(each.offset + each.size > kernel.kernarg_segment_size for each in kernel.arguments):
            yield f"the arguments of {kernel.symbol} run past its {kernel.kernarg_segment_size}-byte segment"


def _recorded_files(workspace: Workspace, op_path: str) -> dict[Folder, set[str]]:
    names = {path.name.partition(".")[0] for path in (workspace.root / op_path).glob("gfx*.*")}
    recorded = {}
    for target in sorted(names & TARGETS.keys()):
        folder = Folder(op_path, target)
        files = set(recorded_digests(workspace, folder))
        if files or workspace.read(folder.lock):
            recorded[folder] = files
    return recorded
