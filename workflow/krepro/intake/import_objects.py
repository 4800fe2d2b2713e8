"""Import a tree of prebuilt code objects as an op that has no source."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import bundle, code_object, custom_config
from krepro.formats.amdgpu import format_features, loads_on_every_gpu
from krepro.formats.code_object import CodeObject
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
from krepro.model.workspace import Workspace
from krepro.storage.source_tree import (
    OBJECT_SUFFIXES,
    NotFetchedError,
    find_name_collision,
    list_tree,
    read_source_file,
)


@dataclass
class Imported:
    """The result of an import. The field names are keys of the JSON output."""

    op: str
    objects: dict[str, int] = field(default_factory=dict)  # the number of objects, by target
    passed_over: int = 0  # the number of files that were not imported
    warnings: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)


def import_objects(
    workspace: Workspace, tree: Path, name: str, credit: Attribution, *, replace: bool
) -> Imported:
    """Copy the code objects below `tree` into the op `external/<name>`, and record its folders.

    Unless `replace` is set, it is an error if the op holds an object that the tree lacks.
    """
    if not op_file.NAME.fullmatch(name):
        raise KreproError(f"--op: {name!r} must be up to 100 letters, digits and `_.-`")
    require_importable(workspace, tree)
    result = Imported(f"{EXTERNAL_ROOT}/{name}")
    objects: dict[str, dict[str, Prebuilt]] = {}  # by target, and then by path
    unusable: dict[str, str] = {}  # the error of each unusable object, by path
    for path, prebuilt in _read_objects(tree, result, unusable):
        objects.setdefault(prebuilt.code.target.name, {})[path] = prebuilt
        problems = [*_find_problems(prebuilt.code), *_find_wrong_labels(prebuilt.content)]
        result.warnings += [f"{path}: {problem}" for problem in problems]
    if not objects:
        details = "".join(f"\n  {warning}" for warning in result.warnings[:10])
        raise KreproError(f"{tree}: holds no usable {' or '.join(OBJECT_SUFFIXES)} file{details}")
    for paths in objects.values():
        if collision := find_name_collision(paths):
            raise KreproError(
                f"{tree}: Windows and macOS take {' and '.join(collision)} for one file; rename one"
            )
    result.objects = {target: len(objects[target]) for target in sorted(objects)}

    files = plan_op_files(workspace, result.op, {"targets": list(result.objects)}, tree, credit)
    result.warnings += files.warnings
    incoming = IncomingOp(workspace, result.op, objects, files.texts)
    if isinstance(incoming.op.form, Authored):
        raise KreproError(
            f"{result.op}: has authored descriptors; use `krepro adopt`, or another --op"
        )
    for folder, file in incoming.list_dropped_objects():
        if file in unusable:
            raise KreproError(
                f"{tree / file}: {unusable[file]}, but {folder.path} holds a valid object of that "
                "name; fix or remove the broken file"
            )
    if not replace:
        incoming.require_nothing_dropped(tree)
    result.quarantined = write_ops([incoming])
    return result


def _read_objects(
    tree: Path, result: Imported, unusable: dict[str, str]
) -> Iterator[tuple[str, Prebuilt]]:
    """Yield each usable object below `tree` with its path. A bundle may yield several.

    Skipped files are counted in `result`. An unusable object also gets a warning there, and an
    entry in `unusable`.
    """
    for path, file in list_tree(tree).items():
        # A broken link gets a warning whatever its name, since it may stand for a folder of objects.
        if not path.lower().endswith(OBJECT_SUFFIXES) and file.exists():
            result.passed_over += 1
            continue
        try:
            parts = _split_by_processor(bundle.decompressed(read_source_file(path, file)))
        except NotFetchedError as error:
            raise KreproError(f"{file}: {error}") from None
        except FormatError as error:
            parts = []
            unusable[path] = str(error)
            result.warnings.append(f"{path}: skipped, as it {error}")
        if len(parts) > 1:
            result.warnings.append(
                f"{path}: is a bundle of {len(parts)} targets, which are stored separately"
            )

        is_imported = False
        for content in parts:
            try:
                prebuilt = parse_prebuilt(content)
            except FormatError as error:
                unusable[path] = str(error)
                subject = "one of its targets is " if len(parts) > 1 else ""
                result.warnings.append(f"{path}: {subject}skipped, as it {error}")
            else:
                is_imported = True
                yield path, prebuilt
        if not is_imported:
            result.passed_over += 1


def _split_by_processor(content: bytes) -> list[bytes]:
    """Split a bundle into one file for each processor, and return any other content as it is.

    A processor's variants for xnack or sramecc stay together in a bundle, from which HIP picks one.
    """
    if not content.startswith(bundle.MAGIC):
        return [content]
    items = bundle.read(content)
    groups: dict[object, list[bundle.Item]] = {}
    for item in items:
        if item.is_amdgpu:
            try:
                processor: object = code_object.read(item.content).target
            except FormatError:
                processor = item.triple
            groups.setdefault(processor, []).append(item)
    if len(groups) < 2:  # hipDNN loads a bundle for one processor as it is.
        return [content]
    hosts = [item for item in items if item.triple.startswith(b"host-")]
    parts = []
    for group in groups.values():
        if len(group) == 1:
            parts.append(group[0].content)
        else:
            parts.append(bundle.write([*hosts, *group]))
    return parts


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
