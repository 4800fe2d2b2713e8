"""Compile a folder's rows as a regeneration does, and compare each result with the folder's lock.

`provenance.recompile` takes a lock's word for the row, and compares only bytes. This module is for
locks that nobody has vouched for yet, so it compiles what op.yaml declares and compares whole entries.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from krepro.common.digests import canonical, sha256
from krepro.common.requests import Row
from krepro.common.responses import Compiled, Failed, Skipped
from krepro.model.finding import Code, Finding
from krepro.model.folder import Folder
from krepro.model.instances import Instance
from krepro.model.lock import BuiltObject, Lock, SkippedRow
from krepro.model.repairs import command, regenerate
from krepro.model.workspace import Workspace
from krepro.provenance.mismatch import find_byte_mismatch, find_launch_mismatch
from krepro.provenance.search import Hit
from krepro.regen import object_cache
from krepro.regen.check_object import check_object
from krepro.regen.stability import Outcome, compile_verified
from krepro.storage.cache.session import open_cache
from krepro.toolchain.batches import run_in_parallel
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.setup import require_unchanged, setup_for


@dataclass(frozen=True)
class Claim:
    """What a lock says that one row gives: an object, or a refusal."""

    folder: Folder
    lock: Lock
    entry: BuiltObject | SkippedRow

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.entry.name}"

    @property
    def path(self) -> str:
        """The file that a finding about the row names."""
        if isinstance(self.entry, SkippedRow):
            return self.folder.lock
        return f"{self.folder.path}/{self.entry.file}"


def find_cached(workspace: Workspace, claims: Sequence[Claim]) -> Iterator[tuple[Claim, bytes]]:
    """Yield each object that the cache has with its recorded digest. That proves nothing about it."""
    queries = (
        (
            claim,
            object_cache.query_for(workspace, task, functools.partial(_has_recorded_digest, claim)),
        )
        for task, (claim, _) in _make_tasks(workspace, claims).items()
    )
    for claim, cached in open_cache().find_all(queries):
        if cached and _has_recorded_digest(claim, cached):
            yield claim, cached.code


def compile_and_compare(
    workspace: Workspace,
    sources: Workspace,
    claims: Sequence[Claim],
    sandbox: Path | None,
    jobs: int | None,
) -> Iterator[tuple[Claim, bytes | Finding]]:
    """Compile each row with no cache, and yield its object's bytes, or else how it contradicts the lock.

    The compiles run in `sources`, which is the workspace or a copy of it. A refused row has no
    bytes. Each object that agrees with its lock is stored where a regeneration looks for it.
    """
    tasks = _make_tasks(sources, claims)
    require_unchanged(task.setup for task in tasks)
    with scratch_worker(sources.root) as worker:
        compile_batch = functools.partial(compile_verified, replace(worker, confined_to=sandbox))
        for task, outcome in run_in_parallel(compile_batch, list(tasks), jobs):
            claim, instance = tasks[task]
            if finding := _find_contradiction(workspace, claim, instance, outcome):
                yield claim, finding
            elif isinstance(outcome, Compiled):
                if not task.row.quirks:
                    object_cache.store(open_cache(), sources, task, outcome, has_passed=True)
                yield claim, outcome.code
            else:
                yield claim, b""


def _make_tasks(
    workspace: Workspace, claims: Sequence[Claim]
) -> Mapping[Task, tuple[Claim, Instance]]:
    """Return the task that a regeneration would make for each claim's row."""
    setups = {}
    instances = {}
    for folder in dict.fromkeys(claim.folder for claim in claims):
        op = workspace.ops[folder.op_path]
        setups[folder] = setup_for(workspace, op)
        instances[folder] = {row.name: row for row in op.instances_for(folder.target)}

    tasks = {}
    for claim in claims:
        folder, entry = claim.folder, claim.entry
        setup, instance = setups[folder], instances[folder][entry.name]
        row = Row(instance.row, instance.cells, is_recorded=False)
        if isinstance(entry, BuiltObject) and entry.quirks:
            # Only the faults of the earlier release give that release's bytes.
            row = Row(entry.row, cells={}, is_recorded=True, quirks=entry.quirks)
            setup = replace(setup, accepts_old_library_digests=True)
        task = Task(folder, entry.name, row, setup, may_be_skipped=setup.op.skips_refused_rows)
        tasks[task] = (claim, instance)
    return tasks


def _has_recorded_digest(claim: Claim, compiled: Compiled) -> bool:
    return isinstance(claim.entry, BuiltObject) and sha256(compiled.code) == claim.entry.sha256


def _find_contradiction(
    workspace: Workspace, claim: Claim, instance: Instance, outcome: Outcome
) -> Finding | None:
    """Return a finding unless a compile's outcome is what the lock records."""

    def differs(*lines: str) -> Finding:
        repair = regenerate(claim.folder, is_fresh=True)
        return Finding(Code.REBUILD_DIFFERS, claim.path, "\n    ".join(lines), repair)

    entry = claim.entry
    if isinstance(outcome, Failed):
        message = f"could not be checked, as {entry.name} did not compile: {outcome.cause}"
        repair = command("krepro", "compile", claim.label)
        return Finding(Code.REBUILD_NOT_CHECKED, claim.path, message, repair)
    if isinstance(entry, SkippedRow):
        if isinstance(outcome, Skipped):
            return None
        return differs(f"says that the predicate refuses {entry.name}, but that row compiles")
    if isinstance(outcome, Skipped):
        return differs(f"is in the lock, but the predicate refuses its row: {outcome.reason}")

    op = workspace.ops[claim.folder.op_path]
    hit = Hit(claim.folder, entry, claim.lock, None)
    mismatch = find_byte_mismatch(workspace, hit, outcome) or find_launch_mismatch(op, hit, outcome)
    if mismatch:
        kept = (f"kept {path}" for path in mismatch.kept)
        return differs("is not what its source gives", *mismatch.differences, *kept)
    if entry.quirks:  # An earlier release recorded less, and its locks say so in a warning.
        return None
    rebuilt = check_object(op, claim.folder.target, instance, outcome, outcome.code)
    if isinstance(rebuilt, Failed):
        return differs(f"has the recorded bytes, but a regeneration refuses it: {rebuilt.cause}")
    if faults := list(_compare_entries(entry, rebuilt)):
        return differs(f"has the recorded bytes, but its lock {' and '.join(faults)}")
    return None


def _compare_entries(recorded: BuiltObject, rebuilt: BuiltObject) -> Iterator[str]:
    """Yield what a lock's entry gets wrong. It may list more inputs than the compile had."""
    if not recorded.gap and (unlisted := rebuilt.inputs - recorded.inputs):
        yield f"leaves out the input {min(unlisted).path}"
    for field in dataclasses.fields(BuiltObject):
        old, new = getattr(recorded, field.name), getattr(rebuilt, field.name)
        if isinstance(old, dict):  # A lock is JSON, so it has a list where a spec has a tuple.
            old, new = canonical(old), canonical(new)
        if field.name not in ("inputs", "gap") and old != new:
            yield f"is wrong about its {field.name}"
