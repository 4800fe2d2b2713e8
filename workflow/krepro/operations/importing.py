"""Track a tree of prebuilt code objects as an op that has no source."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import bundle, code_object, custom_config, yaml_edit, yaml_text
from krepro.formats.amdgpu import TARGETS
from krepro.formats.code_object import CodeObject
from krepro.formats.paths import stays_inside
from krepro.model import op as op_file
from krepro.model.contract import load_faults
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.workspace import Workspace
from krepro.operations.displace import displace
from krepro.operations.merging import add_merge_rules
from krepro.operations.regenerate.imported import describe, recorded_digests
from krepro.operations.regenerate.swap import NewFolder, exclusive, swap
from krepro.producers import recipe_for
from krepro.storage.files import list_files, read_if_present, write_atomically
from krepro.storage.git import Git, repository_of

ROOT = "external"
_SUFFIXES = (".co", ".hsaco")
_NOTICE = "NOTICE"
_FOUND_ORIGIN = re.compile(r" at [0-9a-f]{40,64}, \S+$")  # as `_origin` writes one
_LICENCE_FILE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)(\.(txt|md))?", re.IGNORECASE)


@dataclass
class Imported:
    op: str
    objects: dict[str, int] = field(default_factory=dict)  # by target
    passed_over: int = 0
    warnings: list[str] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Credit:
    """What the user said. Whatever is None is looked for beside the files."""

    origin: str | None = None
    license: str | None = None
    notice: Path | None = None


@dataclass(frozen=True)
class _NewText:
    content: bytes
    loses_text: bool  # of the file that is there, which is therefore displaced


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
    found: dict[str, dict[str, tuple[BuiltObject, bytes]]] = {}
    for path, content, code in _objects(tree, result):
        built = describe(path, content, code)
        found.setdefault(code.target.name, {})[path] = (built, content)
        result.warnings += [f"{path}: {oddity}" for oddity in _oddities(code)]
    if not found:
        said = "".join(f"\n  {warning}" for warning in result.warnings[:10])
        raise KreproError(f"{tree}: holds no usable {' or '.join(_SUFFIXES)} file{said}")
    result.objects = {target: len(objects) for target, objects in sorted(found.items())}

    texts = _op_files(workspace, tree, credit, result)
    contents = {path: text.content for path, text in texts.items()}
    op = op_file.read(
        result.op, workspace.params, lambda path: contents.get(path) or workspace.read(path)
    )
    with exclusive(workspace.root) as result.displaced:
        now = Workspace(workspace.root)
        before = _recorded_files(now, result.op)
        dropped = [
            f"{f.target}/{file}"
            for f, files in before.items()
            for file in files - found.get(f.target, {}).keys()
        ]
        if dropped and not replace:
            raise KreproError(
                f"{result.op}: holds {min(dropped)} and {len(dropped) - 1} more that {tree} does not; "
                "choose another --op, or add --replace to drop them"
            )
        add_merge_rules(workspace.root)
        for path, text in texts.items():
            if text.loses_text:
                displace(workspace.root, workspace.root / path, path)
                result.displaced.append(path)
            write_atomically(workspace.root / path, text.content)
        new = [
            NewFolder(
                op,
                target,
                recipe_for(now, op),
                {path: built for path, (built, _) in objects.items()},
                {path: content for path, (_, content) in objects.items()},
            )
            for target, objects in sorted(found.items())
        ]
        result.displaced += swap(
            now, new, [folder for folder in before if folder.target not in found]
        )
    return result


def _objects(tree: Path, result: Imported) -> Iterator[tuple[str, bytes, CodeObject]]:
    for path, entry in list_files(tree).items():
        if not path.lower().endswith(_SUFFIXES):
            result.passed_over += not path.startswith(".git/")
            continue
        try:
            if not stays_inside(path):
                raise FormatError("has a name that not every system can store")
            if not entry.is_file() or entry.stat().st_size > code_object.LARGEST_OBJECT:
                raise FormatError("is no regular file, or is larger than hipDNN accepts")
            content = Path(entry).read_bytes()
            items = bundle.device_objects(content)
            # hipDNN loads a bundle of one target as it is. One of several has to be taken apart.
            codes = [
                (item, code_object.read(item)) for item in (items if len(items) > 1 else [content])
            ]
            if not all(code.loadable for _, code in codes):
                raise FormatError("exports no kernel, so nothing could be launched from it")
            if len({code.target for _, code in codes}) < len(codes):
                raise FormatError("is a bundle with two objects for one processor")
        except FormatError as error:
            result.passed_over += 1
            result.warnings.append(f"{path}: passed over, as it {error}")
            continue
        if len(codes) > 1:
            result.warnings.append(
                f"{path}: is a bundle of {len(codes)} targets, each stored by itself"
            )
        yield from ((path, item, code) for item, code in codes)


def _oddities(code: CodeObject) -> Iterator[str]:
    yield from load_faults(code, code.target.name)
    yield from custom_config.faults(code)
    if len(code.kernels) > 1:
        yield f"holds {len(code.kernels)} kernels, and its descriptor names only the first"
    for kernel in code.kernels:
        if any(each.offset + each.size > kernel.kernarg_segment_size for each in kernel.arguments):
            yield f"the arguments of {kernel.symbol} run past its {kernel.kernarg_segment_size}-byte segment"


def _recorded_files(workspace: Workspace, op_path: str) -> dict[Folder, set[str]]:
    names = (path.name.partition(".")[0] for path in (workspace.root / op_path).glob("gfx*.*"))
    folders = (Folder(op_path, name) for name in sorted(TARGETS.keys() & set(names)))
    recorded = {folder: set(recorded_digests(workspace, folder)) for folder in folders}
    return {f: files for f, files in recorded.items() if files or workspace.read(f.lock)}


def _op_files(
    workspace: Workspace, tree: Path, credit: Credit, result: Imported
) -> dict[str, _NewText]:
    """The op's `op.yaml` and notice, where they have to change."""
    file = f"{result.op}/{op_file.FILE}"
    content = workspace.read(file)
    old = {"producer": "prebuilt"} if content is None else yaml_text.read(content, file).plain()
    if not isinstance(old, dict) or old.get("producer") != "prebuilt":
        raise KreproError(f"{file}: is an op that is built from source; choose another --op")
    notice = credit.notice.read_bytes() if credit.notice else _licence_text(tree, workspace.root)
    is_mit = notice is not None and b"Permission is hereby granted, free of charge" in notice
    values = {
        "targets": list(result.objects),
        "origin": credit.origin
        or _origin(tree, workspace.root)
        or old.get("origin")
        or tree.resolve().name,
        "license": credit.license or old.get("license") or ("MIT" if is_mit else "NOASSERTION"),
    }
    if values["license"] == "NOASSERTION":
        result.warnings.append(f"no licence is known; give --license and --notice, or edit {file}")
    texts = {}
    if notice:
        name = _NOTICE if credit.notice else old.get("notice", _NOTICE)
        path = f"{result.op}/{name}"
        values["notice"], present = name, workspace.read(path)
        if present is None or (credit.notice and present != notice):
            texts[path] = _NewText(notice, loses_text=present is not None)
        elif present != notice:
            result.warnings.append(
                f"{path}: is kept, but differs from the licence beside {tree}; --notice replaces it"
            )
    if changed := {key: value for key, value in values.items() if old.get(key) != value}:
        edited = yaml_edit.with_values(content or b"producer: prebuilt\n", changed)
        is_unasked = "origin" in changed and "origin" in old and not credit.origin
        loses_origin = is_unasked and not _FOUND_ORIGIN.search(str(old["origin"]))
        texts[file] = _NewText(edited.content, edited.loses_comments or loses_origin)
    return texts


def _own_repository(tree: Path, workspace_root: Path) -> Path | None:
    """The checkout that the files come from, unless it is the workspace's own."""
    top = repository_of(tree.resolve())
    return None if top is None or workspace_root.is_relative_to(top) else top


def _licence_text(tree: Path, workspace_root: Path) -> bytes | None:
    for folder in filter(None, (tree, _own_repository(tree, workspace_root))):
        files = [path for path in sorted(folder.iterdir()) if _LICENCE_FILE.fullmatch(path.name)]
        if text := b"\n".join(filter(None, map(read_if_present, files))):
            return text
    return None


def _origin(tree: Path, workspace_root: Path) -> str | None:
    top = _own_repository(tree, workspace_root)
    git = Git(tree)
    try:
        commit = git.head() if top else None
    except KreproError as error:
        raise KreproError(f"{error}\nOr say where the objects come from, with --origin.") from None
    if top is None or commit is None:
        return None
    return f"{git.public_url() or top.name} at {commit}, {(git.prefix or './').rstrip('/')}"
