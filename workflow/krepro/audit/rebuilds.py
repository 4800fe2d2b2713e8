"""Check that objects reproduce, by compiling them in a copy of the tree under changed conditions."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from krepro.audit.scope import Sample
from krepro.audit.shared_cache import check_shared_cache, fingerprint_of
from krepro.common.digests import digest_of, sha256
from krepro.common.responses import Compiled, Failed
from krepro.model.finding import Code, Finding
from krepro.model.lock import inputs_of
from krepro.model.progress import Progress, Step
from krepro.model.repairs import command, regenerate
from krepro.model.workspace import Workspace
from krepro.provenance.mismatch import Mismatch, find_byte_mismatch, find_launch_mismatch
from krepro.provenance.recompile import CompileConditions, recompile
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import temporary_copy
from krepro.workspace.folder_state import FolderState
from krepro.workspace.object_check import ObjectCheck

_VERDICTS = {
    Code.REBUILD_DIFFERS: "DIFFERS",
    Code.REBUILD_NOT_CHECKED: "NOT CHECKED",
    Code.BATCH_NOT_CHECKED: "NOT CHECKED",
}
# The rounds alternate between these conditions. Each round also has its own path and order.
_CONDITIONS = (
    CompileConditions(environment={"TZ": "LINT-14", "LC_ALL": "POSIX"}, umask=0o077),
    CompileConditions(environment={"TZ": "AOE+12", "LC_ALL": "tr_TR.UTF-8"}, umask=0o002),
)


@dataclass(frozen=True)
class _Round(ObjectCheck[Hit, Compiled | Failed]):
    """One compile of each object, in a new copy of the tree."""

    number: int  # from 0

    relative_cost = 1

    @property
    def name(self) -> str:
        return f"round {self.number + 1} of the rebuilds"

    def run(
        self, workspace: Workspace, subjects: Sequence[Hit], jobs: int | None
    ) -> Iterator[tuple[Hit, Compiled | Failed]]:
        conditions = replace(_CONDITIONS[self.number % len(_CONDITIONS)], jobs=jobs)
        op_paths = {hit.folder.op_path for hit in subjects}
        with temporary_copy(History(workspace), None, op_paths) as copy:
            copy.fill(inputs_of(hit.built for hit in subjects))
            yield from recompile(copy, subjects, conditions)

    def key(self, subject: Hit) -> str:
        built = subject.built
        return digest_of(
            [built.sha256, built.row, sorted(built.inputs), asdict(subject.lock.recipe)]
        )

    def has_failed(self, subject: Hit, outcome: Compiled | Failed) -> bool:
        return isinstance(outcome, Failed) or sha256(outcome.code) != subject.built.sha256


def sample_objects(
    workspace: Workspace, states: Sequence[FolderState], sample: Sample
) -> list[Hit]:
    """Return a random sample of the objects that can be rebuilt.

    Stale, pinned and imported objects are left out, since the audit already reports them.
    """
    hits = []
    for state in states:
        op = workspace.ops[state.folder.op_path]
        if state.lock is None or not op.has_source:
            continue
        for _, built in sorted(state.current.items()):
            if not (built.is_kept or op.is_pinned(state.folder.target, built)):
                hits.append(Hit(state.folder, built, state.lock, None))
    count = min(sample.count, len(hits)) if sample.count else len(hits)
    return random.Random(sample.seed).sample(hits, count)


def check_reproducible(
    workspace: Workspace, hits: list[Hit], sample: Sample, progress: Progress
) -> Iterator[Finding]:
    """Compile the objects once in each round, and yield a finding for each one that differs.

    An object that has failed is left out of the later rounds.
    """
    failed = set()
    done = 0
    fingerprints = {}
    for number in range(sample.rounds):
        remaining = [hit for hit in hits if hit.label not in failed]
        random.Random(f"{sample.seed} {number}").shuffle(remaining)
        # Each folder's objects stay together, so that a worker imports their source only once.
        remaining.sort(key=lambda hit: hit.folder, reverse=True)
        total = done + len(remaining) * (sample.rounds - number)
        for hit, rebuilt in sample.runner.run(_Round(number), workspace, remaining, sample.jobs):
            finding = _check_rebuilt(workspace, hit, rebuilt, number + 1)
            if isinstance(rebuilt, Compiled):
                fingerprints[hit.label] = fingerprint_of(rebuilt)
            done += 1
            verdict = "same" if finding is None else _VERDICTS[finding.code]
            progress(Step(done, total, verdict, hit.label, has_failed=bool(finding)))
            if finding:
                failed.add(hit.label)
                yield finding
    yield from check_shared_cache(workspace, hits, fingerprints)


def _check_rebuilt(
    workspace: Workspace, hit: Hit, rebuilt: Compiled | Failed | Finding, round_number: int
) -> Finding | None:
    """Return a finding if an object failed to compile or differs from its record, or else None."""
    if isinstance(rebuilt, Finding):
        return rebuilt
    if isinstance(rebuilt, Failed):
        message = (
            f"could not be checked, as it did not compile in a copy of the tree: {rebuilt.cause}"
        )
        repair = command("krepro", "compile", hit.label)
        return Finding(Code.REBUILD_NOT_CHECKED, hit.path, message, repair)
    mismatch = find_byte_mismatch(workspace, hit, rebuilt)
    if mismatch is None:
        mismatch = find_launch_mismatch(workspace.ops[hit.folder.op_path], hit, rebuilt)
    return _mismatch_finding(hit, mismatch, round_number) if mismatch else None


def _mismatch_finding(hit: Hit, mismatch: Mismatch, round_number: int) -> Finding:
    lines = [
        f"came out differently in round {round_number}. If it still differs after the repair, "
        "fix the kernel or list it under `pinned` in op.yaml",
        *mismatch.differences,
        *(f"kept {path}" for path in mismatch.kept),
    ]
    repair = regenerate(hit.folder, is_fresh=True)
    return Finding(Code.REBUILD_DIFFERS, hit.path, "\n    ".join(lines), repair)
