"""Track a tree of prebuilt code objects as an op that has no source."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.errors import FormatError, KreproError
from krepro.formats import bundle, code_object, custom_config
from krepro.formats.amdgpu import features_in_words, suit_every_gpu
from krepro.formats.code_object import CodeObject
from krepro.intake.attribution import Attribution, op_files
from krepro.intake.incoming_op import ROOT, IncomingOp, Prebuilt, prebuilt_from, require_room, write
from krepro.intake.source_tree import (
    OBJECT_SUFFIXES,
    NotFetchedError,
    content_of,
    files_in,
    twins_among,
)
from krepro.model import op as op_file
from krepro.model.authored import Authored
from krepro.model.contract import load_faults
from krepro.model.workspace import Workspace


@dataclass
class Imported:
    """What an import took, and what it did not."""

    op: str
    objects: dict[str, int] = field(default_factory=dict)  # by target
    passed_over: int = 0
    warnings: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)


def import_objects(
    workspace: Workspace, tree: Path, name: str, credit: Attribution, *, replace: bool
) -> Imported:
    if not op_file.NAME.fullmatch(name):
        raise KreproError(f"--op: {name!r} must be up to 100 letters, digits and `_.-`")
    require_room(workspace, tree)
    result = Imported(f"{ROOT}/{name}")
    found: dict[str, dict[str, Prebuilt]] = {}  # by target and path
    unusable: dict[str, str] = {}  # why, by path
    for path, each in _objects(tree, result, unusable):
        found.setdefault(each.code.target.name, {})[path] = each
        oddities = [*_oddities(each.code), *_false_labels(each.content)]
        result.warnings += [f"{path}: {oddity}" for oddity in oddities]
    if not found:
        said = "".join(f"\n  {warning}" for warning in result.warnings[:10])
        raise KreproError(f"{tree}: holds no usable {' or '.join(OBJECT_SUFFIXES)} file{said}")
    for paths in found.values():
        if twins := twins_among(paths):
            raise KreproError(
                f"{tree}: Windows and macOS take {' and '.join(twins)} for one file; rename one"
            )
    result.objects = {target: len(found[target]) for target in sorted(found)}

    files = op_files(workspace, result.op, {"targets": list(result.objects)}, tree, credit)
    result.warnings += files.warnings
    arrival = IncomingOp(workspace, result.op, found, files.texts)
    if isinstance(arrival.op.form, Authored):
        raise KreproError(
            f"{result.op}: has authored descriptors; use `krepro adopt`, or another --op"
        )
    for folder, file in arrival.dropped():
        if file in unusable:
            raise KreproError(
                f"{tree / file}: {unusable[file]}, but {folder.path} holds a sound one; mend or remove it"
            )
    if not replace:
        arrival.require_nothing_dropped(tree)
    result.quarantined = write([arrival])
    return result


def _objects(
    tree: Path, result: Imported, unusable: dict[str, str]
) -> Iterator[tuple[str, Prebuilt]]:
    for path, file in files_in(tree).items():
        if not path.lower().endswith(OBJECT_SUFFIXES) and file.exists():
            result.passed_over += 1
            continue
        try:
            parts = _by_processor(bundle.decompressed(content_of(path, file)))
        except NotFetchedError as error:
            raise KreproError(f"{file}: {error}") from None
        except FormatError as error:
            parts = []
            unusable[path] = str(error)
            result.warnings.append(f"{path}: passed over, as it {error}")
        if len(parts) > 1:
            result.warnings.append(
                f"{path}: is a bundle of {len(parts)} targets, each stored by itself"
            )

        is_taken = False
        for content in parts:
            try:
                yield path, prebuilt_from(content)
                is_taken = True
            except FormatError as error:
                unusable[path] = str(error)
                part = "one of its targets " if len(parts) > 1 else ""
                result.warnings.append(f"{path}: {part}passed over, as it {error}")
        if not is_taken:
            result.passed_over += 1


def _by_processor(content: bytes) -> list[bytes]:
    """A processor's variants for xnack or sramecc stay in one bundle, from which HIP picks."""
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
    if len(groups) < 2:  # hipDNN loads a bundle of one processor as it is
        return [content]
    hosts = [item for item in items if item.triple.startswith(b"host-")]
    return [
        bundle.write([*hosts, *group]) if len(group) > 1 else group[0].content
        for group in groups.values()
    ]


def _false_labels(content: bytes) -> Iterator[str]:
    """HIP picks from a bundle by its labels."""
    items = bundle.read(content) if content.startswith(bundle.MAGIC) else []
    for item in items:
        if item.is_amdgpu:
            code = code_object.read(item.content)
            target = ":".join([code.target.name, *code.features])
            if not item.triple.endswith(f"-{target}".encode()):
                yield f"labels an object for {target} as {item.triple.decode(errors='replace')}"


def _oddities(code: CodeObject) -> Iterator[str]:
    yield from load_faults(code, code.target.name)
    yield from custom_config.faults(code)
    if not suit_every_gpu(code.features):
        yield f"loads only on a GPU that is set to {features_in_words(code.features)}"
    if len(code.kernels) > 1:
        yield f"holds {len(code.kernels)} kernels, and its descriptor names only one"
    for kernel in code.kernels:
        if any(each.offset + each.size > kernel.kernarg_segment_size for each in kernel.arguments):
            yield f"the arguments of {kernel.symbol} run past its {kernel.kernarg_segment_size}-byte segment"
