"""Compile recorded objects again in a temporary copy of the workspace, with no cache."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common import confinement
from krepro.common.requests import Row
from krepro.common.responses import Compiled, Failed, Skipped
from krepro.errors import CouldNotCheckError
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import Copy
from krepro.toolchain.batches import run_in_parallel
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.recipes import require_known_recipe
from krepro.toolchain.setup import Setup, require_unchanged, setup_for


@dataclass(frozen=True)
class CompileConditions:
    """The settings under which the compiles run. None of them may affect an object's code."""

    jobs: int | None = None  # the number of parallel compiles; by default one for each core
    environment: Mapping[str, str] = field(default_factory=dict)
    umask: int = -1
    with_line_tables: bool = (
        False  # This adds sections to an object, but must leave its code alone.
    )
    is_trusted: bool = False  # the user accepts that a commit's code runs unconfined


def sandbox_for(copy: Copy, *, is_trusted: bool) -> Path | None:
    """Return the folder to confine a commit's code to, or None if it needs no sandbox.

    The code in the working tree is the user's own, so it is not confined.
    """
    if copy.commit is None or is_trusted:
        return None
    if obstacle := confinement.unavailable_reason():
        raise CouldNotCheckError(
            f"the sources of {copy.commit[:12]} are code, and {obstacle}, so nothing would keep them "
            "from your files and the network; if you trust that commit, add --unconfined"
        )
    return copy.top


def recompile(
    copy: Copy, hits: Sequence[Hit], conditions: CompileConditions
) -> Iterator[tuple[Hit, Compiled | Failed]]:
    """Compile each object from its recorded row, and yield it with the result."""
    sandbox = sandbox_for(copy, is_trusted=conditions.is_trusted)
    setups = {}
    hits_by_task = {}
    for hit in hits:
        if hit.folder not in setups:
            setups[hit.folder] = _recorded_setup(copy, hit)
        row = Row(hit.built.row, cells={}, is_recorded=True, quirks=hit.built.quirks)
        task = Task(
            hit.folder,
            hit.built.name,
            row,
            setups[hit.folder],
            with_line_tables=conditions.with_line_tables,
        )
        hits_by_task[task] = hit
    require_unchanged(setups.values(), copy.commit)

    with scratch_worker(copy.root) as default_worker:
        worker = replace(
            default_worker,
            environment=conditions.environment,
            umask=conditions.umask,
            confined_to=sandbox,
        )
        for task, outcome in run_in_parallel(worker.compile, list(hits_by_task), conditions.jobs):
            assert not isinstance(outcome, Skipped)
            if isinstance(outcome, Compiled):
                task.setup.toolchain.require_packages(outcome.observation.packages)
            elif sandbox:
                advice = "if the sandbox stopped it and you trust that commit, add --unconfined"
                outcome = replace(outcome, cause=f"{outcome.cause}; {advice}")
            yield hits_by_task[task], outcome


def _recorded_setup(copy: Copy, hit: Hit) -> Setup:
    """Return the setup that compiles with the lock's recipe, even if its version is an old one."""
    recorded = hit.lock.recipe
    require_known_recipe(recorded, hit.folder.lock)
    if op := copy.ops.get(hit.folder.op_path):
        setup = setup_for(copy, op)
        if replace(setup.recipe, version=recorded.version) == recorded:
            return replace(
                setup, recipe=recorded, accepts_old_library_digests=bool(hit.built.quirks)
            )
    raise CouldNotCheckError(
        f"{hit.folder.lock}: at {copy.commit or 'the working tree'}, op.yaml or the toolchain "
        "is not the one that it records; rebuild with --rev of a commit that passes the audit"
    )
