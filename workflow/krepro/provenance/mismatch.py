"""Compare a rebuilt file with the expected one, and describe how they differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.digests import sha256
from krepro.common.responses import Compiled
from krepro.disassembly.changes import compare_code
from krepro.errors import FormatError, KreproError
from krepro.formats import code_object
from krepro.formats.comparison import object_differences, register_differences
from krepro.model import old_formats
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.provenance.change_causes import launch_changes
from krepro.provenance.search import Hit
from krepro.storage.files import write_atomically
from krepro.toolchain.llvm_process import LlvmProcess
from krepro.workspace.stored_objects import find_stored_object

KEPT_FILES = "build/rebuild"  # where both versions of a file that differs are saved
_LINES_SHOWN = 16  # for each function


@dataclass
class Mismatch:
    """A file that was rebuilt differently. The field names are JSON keys."""

    label: str
    expected_sha256: str
    rebuilt_sha256: str
    differences: list[str]
    kept: list[str] = field(default_factory=list)  # the paths at which both versions were saved


def find_byte_mismatch(
    workspace: Workspace, hit: Hit, compiled: Compiled, given: bytes | None = None
) -> Mismatch | None:
    """Return how a rebuilt object's bytes differ from the expected ones, or None if they do not.

    The expected bytes are `given`, or else the ones with the recorded digest. If they differ,
    both versions are saved under `build/rebuild`.
    """
    expected_sha256 = hit.built.sha256 if given is None else sha256(given)
    rebuilt = compiled.code
    if sha256(rebuilt) == expected_sha256:
        return None
    built = hit.built
    expected = given or find_stored_object(
        workspace, hit.folder, built.file, built.sha256, search=True
    )
    if expected is None:
        differences = list(_differences_from_lock(built, rebuilt))
    else:
        differences = list(differences_between(expected, rebuilt))
    kept = keep_both(workspace.root, hit.label, expected, rebuilt)
    return Mismatch(hit.label, expected_sha256, sha256(rebuilt), differences, kept)


def find_launch_mismatch(op: Op, hit: Hit, compiled: Compiled) -> Mismatch | None:
    """Return how the launches of an object with unchanged bytes differ from the lock, or None."""
    built = hit.built
    try:
        launches = op.contract.launches(
            built.kernels, compiled.launches, compiled.spec, hit.folder.target
        )
        differences = list(launch_changes(built.launches, launches))
        if launches == built.launches or not old_formats.records_launches(hit.lock):
            return None
    except FormatError as error:
        differences = [str(error)]
    lines = ["its bytes are the same, but not its launch", *differences]
    return Mismatch(hit.label, built.sha256, built.sha256, lines)


def file_mismatch(
    label: str, expected: bytes | None, rebuilt: bytes | None, cause: str, kept: Iterable[str] = ()
) -> Mismatch:
    """Return the mismatch of two versions of a file. A missing version has an empty digest."""
    expected_sha256 = "" if expected is None else sha256(expected)
    rebuilt_sha256 = "" if rebuilt is None else sha256(rebuilt)
    return Mismatch(label, expected_sha256, rebuilt_sha256, [cause], list(kept))


def keep_both(root: Path, label: str, expected: bytes | None, rebuilt: bytes) -> list[str]:
    """Save the expected and the rebuilt object under `build/rebuild`, and return their paths."""
    paths = []
    for name, content in (("expected", expected), ("rebuilt", rebuilt)):
        if content is not None:
            path = f"{KEPT_FILES}/{label}/{name}.hsaco"
            write_atomically(root / path, content)
            paths.append(path)
    return paths


def differences_between(expected: bytes, rebuilt: bytes) -> Iterator[str]:
    """Yield lines that describe how two objects differ in sections, metadata and instructions."""
    yield from object_differences(expected, rebuilt)
    yield from _instruction_differences(expected, rebuilt)


def _differences_from_lock(built: BuiltObject, rebuilt: bytes) -> Iterator[str]:
    """Yield the differences that the lock alone can show, when the stored object is not here."""
    yield f"size: {built.size} -> {len(rebuilt)} bytes; pull the stored object to see more"
    try:
        rebuilt_kernels = {kernel.symbol: kernel for kernel in code_object.read(rebuilt).kernels}
        for recorded in built.kernels:
            rebuilt_kernel = rebuilt_kernels.get(recorded.symbol, recorded)
            before, after = old_formats.comparable_kernels(recorded, rebuilt_kernel)
            yield from register_differences([before], [after])
    except FormatError as error:
        yield f"the rebuilt file {error}"


def _instruction_differences(expected: bytes, rebuilt: bytes) -> Iterator[str]:
    """Yield the first instructions that differ in each function."""
    try:
        with LlvmProcess() as process:
            change = compare_code(process, expected, rebuilt, _LINES_SHOWN)
    except KreproError as error:
        yield f"the instructions could not be compared: {error}"
        return
    for function in change.functions:
        yield f"instructions of {function.name}: {function.change}"
        for line in function.lines:
            yield f"  {line}"
