"""The course of `krepro numerics`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from krepro.common.answers import CasePassed, CasesRun
from krepro.model import params
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.numerics import findings as verdicts
from krepro.numerics import runs
from krepro.numerics.packed_objects import from_the_shard
from krepro.numerics.runs import Engine, Run
from krepro.numerics.subjects import Subject, Subjects, subjects_in
from krepro.toolchain.numerics_tools import find_gpu
from krepro.workspace import locking
from krepro.workspace.folder_state import inspect_folder
from krepro.workspace.stored_objects import in_its_folder


@dataclass
class Numerics:
    """How many objects passed, and why the others did not."""

    engines: Counter[str] = field(default_factory=Counter)  # how many passed on each
    cached: int = 0  # of those that passed
    cases: int = 0
    sampled: list[str] = field(default_factory=list)  # objects of which not every workgroup ran
    allowing: list[str] = field(default_factory=list)  # objects with a case that allows a hazard
    exempt: list[str] = field(default_factory=list)  # the ops that say `reference: false`
    device: str | None = None
    left_out: int = 0  # objects that are not in that device's shard
    findings: list[Finding] = field(default_factory=list)

    @property
    def passed(self) -> int:
        return self.engines.total()


def check_on_the_cpu(
    workspace: Workspace,
    filters: Filters,
    engine: Engine,
    jobs: int | None,
    progress: Progress,
) -> Numerics:
    with locking.shared_lock(workspace.root):
        subjects = subjects_in(workspace, filters.among(workspace), filters)
        damage = dict(_damage(workspace, subjects.each))
    sound = [each for each in subjects.each if each.folder not in damage]
    tally = _Tally(workspace.root, subjects, len(sound), progress)
    tally.result.findings += [each for some in damage.values() for each in some]
    for run in runs.on_the_cpu(workspace, engine, sound, jobs):
        tally.add(run)
    return _unless_nothing_ran(tally.finish(), "the workspace has no object")


def check_before_publishing(
    workspace: Workspace,
    subjects: Subjects,
    jobs: int | None,
    progress: Progress,
    sandbox: Path | None = None,
) -> Numerics:
    """Run objects whose bytes were just verified. With `sandbox`, they are of another commit."""
    tally = _Tally(workspace.home, subjects, len(subjects.each), progress)
    for run in runs.on_the_cpu(workspace, Engine.MACHINE, subjects.each, jobs, sandbox):
        tally.add(run)
    result = tally.finish()
    for at, each in enumerate(result.findings):
        if each.code is Code.NUMERICS_CANNOT_RUN or sandbox:
            advice = Advice(
                f"{each.repair}; to publish it unchecked, add --skip-numerics to `krepro publish`"
            )
            result.findings[at] = replace(each, repair=advice)
    return result


def check_on_the_gpu(
    workspace: Workspace,
    filters: Filters,
    prefix: Path,
    library: Path | None,
    progress: Progress,
) -> Numerics:
    order, gpu = find_gpu(library)
    with locking.shared_lock(workspace.root):
        subjects = subjects_in(workspace, serving(workspace, filters, gpu.arch), filters)
        codes = from_the_shard(workspace, prefix, gpu.arch, subjects.each)
    tally = _Tally(workspace.root, subjects, len(codes), progress)
    tally.result.device, tally.result.left_out = str(gpu), len(subjects.each) - len(codes)
    for run in runs.on_the_gpu(workspace, order, codes, is_timed=False):
        tally.add(run)
    return _unless_nothing_ran(tally.finish(), f"no selected object ships for {gpu.arch}")


def _unless_nothing_ran(result: Numerics, cause: str) -> Numerics:
    if not (result.passed or result.exempt or errors_in(result.findings)):
        advice = Advice("add an op, or select more")
        result.findings.append(Finding(Code.NOTHING_TO_CHECK, params.FILE, cause, advice))
    return result


def serving(workspace: Workspace, filters: Filters, arch: str) -> list[Folder]:
    """The selected folders that go into one architecture's shard."""
    folders = filters.among(workspace)
    return [
        each for each in folders if arch in workspace.ops[each.op_path].architectures(each.target)
    ]


def _damage(
    workspace: Workspace, subjects: list[Subject]
) -> Iterator[tuple[Folder, list[Finding]]]:
    """A file that is there and has other bytes must not pass for the recorded object."""
    damaged = {
        each.folder
        for each in subjects
        if (workspace.root / each.path).exists()
        and in_its_folder(workspace, each.folder, each.built.file, each.built.sha256) is None
    }
    for folder in sorted(damaged):
        yield folder, inspect_folder(workspace, folder).data.findings


class _Tally:
    def __init__(self, root: Path, subjects: Subjects, total: int, progress: Progress) -> None:
        self.result = Numerics(exempt=subjects.exempt, findings=list(subjects.findings))
        self._root = root
        self._left = self._total = total
        self._progress = progress
        self._of_references: dict[str, list[Finding]] = {}  # by op, one for each object

    def add(self, run: Run) -> None:
        findings = verdicts.findings_of(run)
        verdicts.keep_the_log(self._root, run)
        if verdicts.is_the_references_fault(run):
            self._of_references.setdefault(run.subject.folder.op_path, []).append(findings[0])
        else:
            self.result.findings += findings
        verdict = f"FAILED on {run.engine}" if findings else self._count(run)
        self._left -= 1
        if run.is_cached:
            verdict += " (cached)"
        done = self._total - self._left
        self._progress(Step(done, self._total, verdict, run.subject.task.label, bool(findings)))

    def finish(self) -> Numerics:
        result = self.result
        for findings in self._of_references.values():
            first = min(findings, key=lambda finding: finding.path)
            if len(findings) > 1:
                others = f". The reference fails for {len(findings) - 1} more of the op's objects"
                first = replace(first, message=first.message + others)
            result.findings.append(first)
        result.sampled.sort()
        result.allowing.sort()
        result.findings.sort(key=lambda finding: finding.path)
        return result

    def _count(self, run: Run) -> str:
        """Add a pass to the result. Returns the verdict in a few words."""
        assert isinstance(run.answer, CasesRun)
        outcomes = [
            case.outcome for case in run.answer.results if isinstance(case.outcome, CasePassed)
        ]
        self.result.engines[run.engine] += 1
        self.result.cached += run.is_cached
        self.result.cases += len(outcomes)
        if any(outcome.allowed for outcome in outcomes):
            self.result.allowing.append(run.subject.task.label)
        ran = sum(outcome.workgroups_run for outcome in outcomes)
        total = sum(outcome.workgroups for outcome in outcomes)
        if ran >= total:
            return f"passed on {run.engine}"
        self.result.sampled.append(run.subject.task.label)
        return f"passed on {run.engine} ({ran} of {total} workgroups sampled)"
