"""Compare two code objects that belong to no workspace, for `krepro diff FILE FILE`."""

from dataclasses import dataclass
from pathlib import Path

from krepro.common.digests import sha256
from krepro.disassembly.changes import ObjectCodeDiff, compare_code
from krepro.errors import FormatError, KreproError
from krepro.formats import bundle, code_object, kpack
from krepro.model.lock import BuiltObject
from krepro.model.measures import Measures, measure_object
from krepro.provenance.change_causes import interface_changes
from krepro.provenance.regressions import Assessment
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
        if content.startswith(kpack.MAGIC):
            raise KreproError(
                f"{path}: is an archive; take an object out of it with `krepro kpack extract`"
            )
        parsed = code_object.read(bundle.decompressed(content))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
    built = BuiltObject(
        name=path,
        file=path,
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
    return ObjectFile(path, content, parsed.target.name, built)
