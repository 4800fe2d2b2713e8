"""Import prebuilt code objects, from a tree or from the files that hold them, as an op with no source."""

import urllib.parse
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from krepro.errors import FormatError, KreproError
from krepro.formats import bundle, code_object, custom_config
from krepro.formats.amdgpu import format_features, loads_on_every_gpu
from krepro.formats.code_object import CodeObject
from krepro.formats.file_kinds import FileKind
from krepro.formats.paths import stays_inside
from krepro.intake.attribution import Attribution, plan_op_files
from krepro.intake.incoming_op import (
    EXTERNAL_ROOT,
    IncomingOp,
    Prebuilt,
    parse_prebuilt,
    require_importable,
    write_ops,
)
from krepro.model import op as op_file
from krepro.model.authored import Authored
from krepro.model.contract import find_load_errors
from krepro.model.inner_code import Placement, Unread
from krepro.model.left_out import LeftOut
from krepro.model.workspace import Workspace
from krepro.storage.containers import find_files_with_code, read_code_or_raise
from krepro.storage.source_tree import OBJECT_SUFFIXES, find_name_collision, list_tree

MAX_IMPORT_BYTES = 8 << 30  # The objects are all in memory until they are swapped in.
_RESERVED_NAMES = (".git", ".dvc", ".hg")  # DVC would leave such a folder out.


@dataclass
class Imported:
    """The result of an import. The field names are keys of the JSON output."""

    op: str
    objects: dict[str, int] = field(default_factory=dict)  # the number of objects, by target
    passed_over: int = 0  # the number of files that were not imported
    skipped: int = 0  # the number of objects and containers that could not be, each with a warning
    not_selected: int = 0
    without_kernels: int = 0
    warnings: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)


def import_objects(
    workspace: Workspace,
    tree: Path,
    name: str,
    credit: Attribution,
    *,
    replace: bool,
    arches: Sequence[str] = (),
) -> Imported:
    """Copy the code objects of a folder or a file into the op `external/<name>`, and record them.

    Unless `replace` is set, it is an error if the op holds an object or a kernel that the tree lacks.
    `arches`, if any, selects the objects that run on them.
    """
    if not op_file.NAME.fullmatch(name):
        raise KreproError(f"--op: {name!r} must be up to 100 letters, digits and `_.-`")
    require_importable(workspace, tree, may_be_file=True)
    result = Imported(f"{EXTERNAL_ROOT}/{name}")
    found = _Collector(arches)
    found.read_tree(tree)
    objects = found.objects
    result.warnings = found.warnings
    result.passed_over, result.skipped = found.left_out.other_files, len(found.unusable)
    result.not_selected = found.left_out.not_selected
    result.without_kernels = found.left_out.without_kernels
    if not objects:
        selection = " for those targets" if arches else ""
        details = "".join(f"\n  {warning}" for warning in result.warnings[:10])
        raise KreproError(f"{tree}: holds no usable code object{selection}{details}")
    for paths in objects.values():
        _require_distinct(tree, paths)
    result.objects = {target: len(objects[target]) for target in sorted(objects)}

    contents = [one.content for of_target in objects.values() for one in of_target.values()]
    keys = {"targets": list(result.objects)}
    files = plan_op_files(workspace, result.op, keys, tree, credit, contents)
    result.warnings += files.warnings
    incoming = IncomingOp(workspace, result.op, objects, files.texts)
    if isinstance(incoming.op.form, Authored):
        raise KreproError(
            f"{result.op}: has authored descriptors; use `krepro adopt`, or another --op"
        )
    for folder, file in incoming.list_dropped_objects():
        if broken := found.explain_absence(file):
            raise KreproError(
                f"{tree}: {broken}, but {folder.path} holds a valid object {file}; "
                "fix or remove the broken file"
            )
    if not replace:
        incoming.require_nothing_dropped(tree, arches)
    result.quarantined = write_ops([incoming])
    return result


class _Unusable(NamedTuple):
    """A part of the tree that may hold an object, and that cannot be imported."""

    name: str
    cause: str
    stem: str  # the start of the paths that its objects would have had


@dataclass
class _Collector:
    """The usable objects of a tree or a file, and what is to be said of the rest."""

    arches: Sequence[str]
    objects: dict[str, dict[str, Prebuilt]] = field(default_factory=dict)  # by target, then by path
    unusable: list[_Unusable] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    left_out: LeftOut = field(default_factory=LeftOut)
    _bytes: int = 0

    def read_tree(self, tree: Path) -> None:
        """Collect the objects of a file, or of all files below a folder."""
        if not tree.is_dir():
            # The file's name is left out of the paths, as it usually holds the release's version.
            self._read_file(tree, tree.name, prefix="")
            return
        files = list_tree(tree)
        for path, kind in find_files_with_code(files, self.left_out).items():
            is_object = kind in (FileKind.CODE_OBJECT, FileKind.BUNDLE)
            if is_object and not path.lower().endswith(OBJECT_SUFFIXES):
                # In a build's folder, such a file is usually a step on the way to an object.
                cause = "is GPU code with another suffix than .co or .hsaco"
                self._skip(path, f"{cause}; rename it, or import it by itself", path)
            elif not stays_inside(path):
                self._skip(path, "has a name that not every system can store", path)
                self.left_out.other_files += 1
            elif not self._read_file(files[path], path, prefix=path):
                self.left_out.other_files += 1

    def explain_absence(self, path: str) -> str | None:
        """Return the unusable part that would have held the object with this path, if any."""
        for name, cause, stem in self.unusable:
            if not stem or path in (stem, _with_suffix(stem)) or path.startswith(f"{stem}/"):
                return f"{name} {cause}"
        return None

    def _read_file(self, file: Path, shown: str, *, prefix: str) -> bool:
        """Collect a file's objects. Return False if it has parts, and none of them is usable."""
        outcomes = set()
        split_places = set()
        for found in read_code_or_raise(file, self.left_out, self.arches):
            if isinstance(found, Unread):
                # Damage to one bundle hides the later ones too, so its whole container is in doubt.
                place = found.file if found.is_damaged else found.name
                self._skip(_join(shown, found.name), found.explanation, _stored_path(prefix, place))
                outcomes.add(False)
                continue
            path = _with_suffix(_stored_path(prefix, found.place) or _stored_path("", shown))
            is_split = found.processors > 1 and found.placement is Placement.NAMED
            if is_split and path not in split_places:
                split_places.add(path)
                self.warnings.append(
                    f"{path}: is a bundle of {found.processors} targets, which are stored separately"
                )
            try:
                self._add(file, path, parse_prebuilt(found.content))
                outcomes.add(True)
            except FormatError as error:
                self._skip(_join(shown, found.variants[0].name), str(error), path)
                outcomes.add(False)
        return outcomes != {False}

    def _add(self, file: Path, path: str, prebuilt: Prebuilt) -> None:
        if not stays_inside(path):
            raise FormatError("has a name that not every system can store")
        self._bytes += len(prebuilt.content)
        if self._bytes > MAX_IMPORT_BYTES:
            raise KreproError(
                f"{file}: takes this import past {MAX_IMPORT_BYTES >> 30} GiB of objects; "
                "select fewer with --targets, or import the files into several ops"
            )
        of_target = self.objects.setdefault(prebuilt.code.target.name, {})
        if path in of_target:
            raise KreproError(f"{file}: gives a second object the path {path}; rename one of them")
        of_target[path] = prebuilt
        problems = [*_find_problems(prebuilt.code), *_find_wrong_labels(prebuilt.content)]
        self.warnings += [f"{path}: {problem}" for problem in problems]

    def _skip(self, name: str, cause: str, stem: str) -> None:
        self.unusable.append(_Unusable(name, cause, stem))
        self.warnings.append(f"{name}: skipped, as it {cause}")


def _join(*parts: str) -> str:
    return "/".join(filter(None, parts))


def _stored_path(prefix: str, place: str) -> str:
    """Return a path for an object within a file, with `%` escapes where its name is no safe path."""
    parts = []
    for part in filter(None, place.split("/")):
        is_safe = stays_inside(part) and not part.lower().startswith(_RESERVED_NAMES)
        parts.append(part if is_safe else urllib.parse.quote(part, safe="+").replace(".", "%2E"))
    return _join(prefix, *parts)


def _with_suffix(path: str) -> str:
    return path if path.lower().endswith(OBJECT_SUFFIXES) else f"{path}.co"


def _require_distinct(tree: Path, paths: Collection[str]) -> None:
    """Raise if two objects of one target could not be stored side by side."""
    if collision := find_name_collision(paths):
        raise KreproError(
            f"{tree}: Windows and macOS take {' and '.join(collision)} for one file; rename one"
        )
    folders = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    if both := folders.intersection(paths):
        raise KreproError(f"{tree}: {min(both)} would be both an object and a folder; rename one")


def _find_wrong_labels(content: bytes) -> Iterator[str]:
    """Yield a warning for each object in a bundle whose label is not its real target.

    HIP picks an object from a bundle by its label.
    """
    if not content.startswith(bundle.MAGIC):
        return
    for item in bundle.read(content):
        if item.is_amdgpu:
            code = code_object.read(item.content)
            target = ":".join([code.target.name, *code.features])
            if not item.triple.endswith(f"-{target}".encode()):
                yield f"labels an object for {target} as {item.triple.decode(errors='replace')}"


def _find_problems(code: CodeObject) -> Iterator[str]:
    """Yield a warning for each problem of an object that does not prevent its import."""
    yield from find_load_errors(code, code.target.name)
    yield from custom_config.find_problems(code)
    if not loads_on_every_gpu(code.features):
        yield f"loads only on a GPU that is set to {format_features(code.features)}"
    if len(code.kernels) > 1:
        yield f"holds {len(code.kernels)} kernels, and its descriptor names only one"
    for kernel in code.kernels:
        segment_size = kernel.kernarg_segment_size
        if any(argument.offset + argument.size > segment_size for argument in kernel.arguments):
            yield f"the arguments of {kernel.symbol} run past its {segment_size}-byte segment"
