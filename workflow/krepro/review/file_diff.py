"""Compare two code objects that belong to no workspace, for `krepro diff FILE FILE`."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from krepro.common.digests import sha256
from krepro.disassembly.changes import ObjectCodeDiff, compare_code
from krepro.errors import FormatError
from krepro.formats import bundle, code_object
from krepro.formats.file_kinds import HEAD_BYTES, FileKind, kind_of
from krepro.model.inner_code import ProcessorCode
from krepro.model.left_out import LeftOut
from krepro.model.lock import BuiltObject
from krepro.model.measures import Measures, measure_object
from krepro.provenance.change_causes import interface_changes
from krepro.provenance.regressions import Assessment
from krepro.storage.containers import read_code_or_raise
from krepro.storage.source_tree import read_object_file
from krepro.toolchain.llvm_process import LlvmProcess


@dataclass(frozen=True)
class ObjectFile:
    """A file that holds a code object."""

    path: str
    content: bytes
    target: str
    built: BuiltObject  # as a lock would record it, with no row and no launch

    @property
    def measures(self) -> Measures:
        """Its registers, memory, spills and occupancy."""
        return measure_object(self.built, self.target)


@dataclass(frozen=True)
class FileDiff:
    """The differences between two files."""

    old: ObjectFile
    new: ObjectFile
    abi: str
    assessment: Assessment
    code: ObjectCodeDiff


def is_container(path: str) -> bool:
    """Return whether a file is more than one code object, or one processor's bundle of variants."""
    if not Path(path).is_file():
        return False
    with open(path, "rb") as file:
        kind = kind_of(file.read(HEAD_BYTES))
    if kind is not FileKind.BUNDLE:
        return kind not in (FileKind.CODE_OBJECT, FileKind.OTHER)
    parts = list(itertools.islice(read_code_or_raise(Path(path), LeftOut()), 2))
    return not (len(parts) == 1 and isinstance(parts[0], ProcessorCode) and not parts[0].place)


def diff_files(old_path: str, new_path: str) -> FileDiff:
    """Compare the resources, the ABI and the instructions of two files."""
    old, new = _read(old_path), _read(new_path)
    abi = "; ".join(interface_changes(old.built, new.built))
    assessment = Assessment()
    assessment.add(new_path, old.built, new.built, (old.target, new.target), abi)
    try:
        with LlvmProcess() as process:
            code = compare_code(process, old.content, new.content, None)
    except FormatError as error:
        raise FormatError(f"{old_path} or {new_path}: {error}") from None
    return FileDiff(old, new, abi, assessment, code)


def _read(path: str) -> ObjectFile:
    try:
        content = read_object_file(Path(path))
        parsed = code_object.read(bundle.decompressed(content))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    return ObjectFile(path, content, parsed.target.name, record_of(path, content, parsed))


def record_of(name: str, content: bytes, parsed: code_object.CodeObject) -> BuiltObject:
    """Return an object as a lock would record it, with no row and no launch."""
    return BuiltObject(
        name=name,
        file=name,
        sha256=sha256(content),
        size=len(content),
        priority=0,
        row={},
        spec={},
        ir_sha256=None,
        inputs=frozenset(),
        kernels=parsed.kernels,
        features=parsed.features,
    )
