"""Compile recorded objects again in a copy, with no cache, and explain any difference."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common import confinement
from krepro.common.answers import Compiled, Failed, Skipped
from krepro.common.digests import sha256
from krepro.common.orders import Row
from krepro.errors import CouldNotCheckError, FormatError
from krepro.formats import code_object
from krepro.formats.comparison import first_difference, object_differences, register_differences
from krepro.history.change_causes import launch_changes
from krepro.history.revisions import History
from krepro.history.search import Hit
from krepro.history.temporary_copy import Copy
from krepro.model import old_formats
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.storage.files import write_atomically
from krepro.toolchain import disassembler
from krepro.toolchain.batches import in_parallel
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.recipes import require_known
from krepro.toolchain.setup import Setup, require_unchanged, setup_for
from krepro.workspace.stored_objects import stored_object

KEPT = "build/rebuild"
_INSTRUCTIONS_SHOWN = 12


@dataclass(frozen=True)
class Conditions:
    """How the compiles run. None of it may change a byte."""

    jobs: int | None = None  # how many at a time; by default one for each core
    environment: Mapping[str, str] = field(default_factory=dict)
    umask: int = -1
    is_trusted: bool = False  # the user accepts that a commit's code runs unconfined


@dataclass
class Mismatch:
    """A file that came out differently."""

    label: str
    expected_sha256: str
    rebuilt_sha256: str
    differences: list[str]
    kept: list[str] = field(default_factory=list)  # where both versions now are


@dataclass(frozen=True)
class Unchecked:
    """An object that could not be compiled, so that nothing is known of its bytes."""

    label: str
    cause: str


def sandbox_for(copy: Copy, *, is_trusted: bool) -> Path | None:
    """Return the folder to confine a commit's code to. The working tree's is the user's own."""
    if copy.commit is None or is_trusted:
        return None
    if obstacle := confinement.obstacle():
        raise CouldNotCheckError(
            f"the sources of {copy.commit[:12]} are code, and {obstacle}, so nothing would keep them "
            "from your files and the network; if you trust that commit, add --unconfined"
        )
    return copy.top


def recompile(
    copy: Copy, hits: Sequence[Hit], conditions: Conditions
) -> Iterator[tuple[Hit, Compiled | Failed]]:
    """Yield each object's new bytes, or why there are none."""
    commit = copy.commit
    sandbox = sandbox_for(copy, is_trusted=conditions.is_trusted)
    setups = {}
    hits_by_task = {}
    for hit in hits:
        if hit.folder not in setups:
            setups[hit.folder] = _recorded_setup(copy, hit, commit)
        row = Row(hit.built.row, cells={}, is_recorded=True, quirks=hit.built.quirks)
        hits_by_task[Task(hit.folder, hit.built.name, row, setups[hit.folder])] = hit
    require_unchanged(setups.values(), commit)
    with scratch_worker(copy.root) as plain:
        worker = replace(
            plain,
            environment=conditions.environment,
            umask=conditions.umask,
            confined_to=sandbox,
        )
        for task, answer in in_parallel(worker.compile, list(hits_by_task), conditions.jobs):
            assert not isinstance(answer, Skipped)
            if isinstance(answer, Compiled):
                task.setup.toolchain.require_packages(answer.observation.packages)
            elif sandbox:
                advice = "if the sandbox stopped it and you trust that commit, add --unconfined"
                answer = replace(answer, cause=f"{answer.cause}; {advice}")
            yield hits_by_task[task], answer


def _recorded_setup(copy: Workspace, hit: Hit, commit: str | None) -> Setup:
    """With the recipe of that day, whatever today's is."""
    recorded = hit.lock.recipe
    require_known(recorded, hit.folder.lock)
    if op := copy.ops.get(hit.folder.op_path):
        setup = setup_for(copy, op)
        if replace(setup.recipe, version=recorded.version) == recorded:
            return replace(setup, recipe=recorded, is_of_an_old_lock=bool(hit.built.quirks))
    raise CouldNotCheckError(
        f"{hit.folder.lock}: at {commit or 'the working tree'}, op.yaml or the toolchain "
        "is not the one that it records; rebuild with --rev of a commit that passes the audit"
    )


def mismatch_of(
    history: History, hit: Hit, answer: Compiled, given: bytes | None = None
) -> Mismatch | None:
    """Compare with `given`, or else with the recorded digest. Keeps both files if they differ."""
    expected_sha256 = hit.built.sha256 if given is None else sha256(given)
    rebuilt = answer.code
    if sha256(rebuilt) == expected_sha256:
        return None
    expected = given or stored_object(
        history.workspace, hit.folder, hit.built.file, hit.built.sha256, search=True
    )
    differences = list(_explain(hit, expected, rebuilt))
    kept = keep_both(history.workspace.root, hit.label, expected, rebuilt)
    return Mismatch(hit.label, expected_sha256, sha256(rebuilt), differences, kept)


def keep_both(root: Path, label: str, expected: bytes | None, rebuilt: bytes) -> list[str]:
    paths = []
    for name, content in (("expected", expected), ("rebuilt", rebuilt)):
        if content is not None:
            paths.append(f"{KEPT}/{label}/{name}.hsaco")
            write_atomically(root / paths[-1], content)
    return paths


def differences_between(expected: bytes, rebuilt: bytes) -> Iterator[str]:
    yield from object_differences(expected, rebuilt)
    yield from _instruction_differences(expected, rebuilt)


def launch_mismatch(op: Op, hit: Hit, answer: Compiled) -> Mismatch | None:
    """For an object whose bytes came out the same."""
    built = hit.built
    try:
        launches = op.contract.launches(
            built.kernels, answer.launches, answer.spec, hit.folder.target
        )
        differences = list(launch_changes(built.launches, launches))
        if launches == built.launches or not old_formats.records_launches(hit.lock):
            return None
    except FormatError as error:
        differences = [str(error)]
    lines = ["its bytes are the same, but not its launch", *differences]
    return Mismatch(hit.label, built.sha256, built.sha256, lines)


def _explain(hit: Hit, expected: bytes | None, rebuilt: bytes) -> Iterator[str]:
    if expected is not None:
        yield from differences_between(expected, rebuilt)
        return
    yield f"size: {hit.built.size} -> {len(rebuilt)} bytes; pull the stored object to see more"
    try:
        by_symbol = {kernel.symbol: kernel for kernel in code_object.read(rebuilt).kernels}
        for recorded in hit.built.kernels:
            found = by_symbol.get(recorded.symbol, recorded)
            before, after = old_formats.comparable_kernels(recorded, found)
            yield from register_differences([before], [after])
    except FormatError as error:
        yield f"the rebuilt file {error}"


def _instruction_differences(expected: bytes, rebuilt: bytes) -> Iterator[str]:
    before = disassembler.instructions(expected)
    after = disassembler.instructions(rebuilt)
    if not (before and after):
        yield "with an llvm-objdump on PATH that knows the target, instructions would be compared too"
    elif before != after:
        at = first_difference(before, after)
        yield f"instructions, from number {at + 1}:"
        window = slice(at, at + 4 * _INSTRUCTIONS_SHOWN)
        _, _, *lines = difflib.unified_diff(before[window], after[window], n=0, lineterm="")
        changed = [line for line in lines if not line.startswith("@@")]
        yield from (f"  {line}" for line in changed[:_INSTRUCTIONS_SHOWN])
