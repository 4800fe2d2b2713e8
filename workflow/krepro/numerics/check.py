"""Run `krepro numerics`: select the objects, run them on an engine, and sum up the results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from krepro.common.inputs import files_of
from krepro.common.responses import CasePassed, CasesRun, NumericsOutcome, Uncovered
from krepro.model import params
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.numerics.cache_keys import result_key
from krepro.numerics.findings import findings_of, is_reference_fault, update_failure_log
from krepro.numerics.packed_objects import read_from_shard
from krepro.numerics.runs import Engine, Run, load_cached_passes, run_on_cpu, run_on_gpu, store_run
from krepro.numerics.subjects import Subject, Subjects, folders_for_arch, select_subjects
from krepro.toolchain.numerics_tools import find_gpu
from krepro.workspace import locking
from krepro.workspace.folder_state import inspect_folder
from krepro.workspace.object_check import IN_THIS_PROCESS, ObjectCheck, Runner
from krepro.workspace.stored_objects import read_from_folder

_SKIP_NUMERICS = "to publish it unchecked, add --skip-numerics to `krepro publish`"


@dataclass
class NumericsSummary:
    """A summary of a numerics check: how many objects passed, and why the others did not."""

    engines: Counter[str] = field(default_factory=Counter)  # the number of passes, by engine
    cached: int = 0  # how many of the passes came from the cache
    cases: int = 0  # the total number of cases of the objects that passed
    sampled: list[str] = field(default_factory=list)  # objects that ran only some workgroups
    allowing: list[str] = field(default_factory=list)  # objects with a case that allows a hazard
    not_covered: list[str] = field(default_factory=list)  # objects that a reference leaves out
    exempt: list[str] = field(default_factory=list)  # the ops that say `reference: false`
    device: str | None = None  # the GPU, if one was used
    left_out: int = 0  # how many selected objects are not in that GPU's shard
    findings: list[Finding] = field(default_factory=list)
    # The files that the cases of each object with a finding read, by the object's path.
    files_read: dict[str, set[str]] = field(default_factory=dict)

    @property
    def passed(self) -> int:
        """The number of objects that passed."""
        return self.engines.total()


class _CpuOutcome(NamedTuple):
    """A run on the CPU without its subject, which is too large to send back from a job."""

    outcome: NumericsOutcome
    is_cached: bool

    def as_run(self, subject: Subject) -> Run:
        return Run(subject, Engine.MACHINE, self.outcome, self.is_cached)


@dataclass(frozen=True)
class _CpuCheck(ObjectCheck[Subject, _CpuOutcome]):
    """The run of an object's cases on the machine engine."""

    sandbox: Path | None = None

    name = "numerics"
    relative_cost = 0.5

    def run(
        self, workspace: Workspace, subjects: Sequence[Subject], jobs: int | None
    ) -> Iterator[tuple[Subject, _CpuOutcome]]:
        for run in run_on_cpu(workspace, subjects, jobs, self.sandbox):
            yield run.subject, _CpuOutcome(run.outcome, run.is_cached)

    def key(self, subject: Subject) -> str:
        return result_key(subject)

    def has_failed(self, subject: Subject, outcome: _CpuOutcome) -> bool:
        return bool(errors_in(findings_of(outcome.as_run(subject))))

    def uncached(self, workspace: Workspace, subjects: Sequence[Subject]) -> list[Subject]:
        return [subject for subject, run in load_cached_passes(workspace, subjects) if run is None]

    def adopt(self, workspace: Workspace, subject: Subject, outcome: _CpuOutcome) -> bool:
        run = outcome.as_run(subject)
        if isinstance(run.outcome, CasesRun | Uncovered) and workspace.changes(
            run.outcome.observation.inputs
        ):
            return False
        store_run(workspace, run)
        return True


def check_on_cpu(
    workspace: Workspace,
    filters: Filters,
    jobs: int | None,
    progress: Progress,
    runner: Runner = IN_THIS_PROCESS,
) -> NumericsSummary:
    """Check the selected objects with the machine engine."""
    with locking.shared_lock(workspace.root):
        subjects = select_subjects(workspace, filters.among(workspace), filters)
        damaged = _find_damaged_folders(workspace, subjects.runnable)
    intact = [subject for subject in subjects.runnable if subject.folder not in damaged]
    tally = _Tally(workspace.root, subjects, len(intact), progress)
    for findings in damaged.values():
        tally.result.findings += findings
    for subject, outcome in runner.run(_CpuCheck(), workspace, intact, jobs):
        tally.add_from_cpu(subject, outcome)
    result = tally.finish()
    _report_if_nothing_ran(result, "the workspace has no object")
    return result


def check_before_publishing(
    workspace: Workspace,
    subjects: Subjects,
    jobs: int | None,
    progress: Progress,
    sandbox: Path | None = None,
    runner: Runner = IN_THIS_PROCESS,
) -> NumericsSummary:
    """Check objects that are about to be published with the machine engine.

    The caller has already verified the objects' bytes. It gives a `sandbox` for objects of another
    commit, and that commit's code is then confined to that folder.
    """
    tally = _Tally(workspace.home, subjects, len(subjects.runnable), progress)
    for subject, outcome in runner.run(_CpuCheck(sandbox), workspace, subjects.runnable, jobs):
        tally.add_from_cpu(subject, outcome)
    result = tally.finish()
    for index, finding in enumerate(result.findings):
        if finding.code is Code.NUMERICS_NOT_COVERED:
            continue
        if finding.code is Code.NUMERICS_CANNOT_RUN or sandbox:
            advice = Advice(f"{finding.repair}; {_SKIP_NUMERICS}")
            result.findings[index] = replace(finding, repair=advice)
    return result


def check_on_gpu(
    workspace: Workspace,
    filters: Filters,
    prefix: Path,
    library: Path | None,
    progress: Progress,
) -> NumericsSummary:
    """Check the selected objects on this machine's GPU, as they are packed in its shard.

    `prefix` is the folder that the shards were packed into. `library` overrides the search for
    HIP's library.
    """
    settings, gpu = find_gpu(library)
    with locking.shared_lock(workspace.root):
        subjects = select_subjects(
            workspace, folders_for_arch(workspace, filters, gpu.arch), filters
        )
        contents = read_from_shard(workspace, prefix, gpu.arch, subjects.runnable)
    tally = _Tally(workspace.root, subjects, len(contents), progress)
    tally.result.device = str(gpu)
    tally.result.left_out = len(subjects.runnable) - len(contents)
    for run in run_on_gpu(workspace, settings, contents, is_timed=False):
        tally.add(run)
    result = tally.finish()
    _report_if_nothing_ran(result, f"no selected object ships for {gpu.arch}")
    return result


def _report_if_nothing_ran(result: NumericsSummary, cause: str) -> None:
    """Add an error to an empty result, which would otherwise look like a pass."""
    if not (result.passed or result.exempt or errors_in(result.findings)):
        advice = Advice("add an op, or select more objects")
        if result.not_covered:
            cause = "no reference covers any of the selected objects"
            advice = Advice("give a reference a case for one of them, or select more objects")
        result.findings.append(Finding(Code.NOTHING_TO_CHECK, params.FILE, cause, advice))


def _find_damaged_folders(
    workspace: Workspace, subjects: list[Subject]
) -> dict[Folder, list[Finding]]:
    """Return the findings of each folder in which an object's file has the wrong digest.

    Such an object could still pass, from a cached result or from an intact copy in a cache. That
    would hide the damage.
    """
    damaged = set()
    for subject in subjects:
        if not (workspace.root / subject.path).exists():
            continue
        built = subject.built
        if read_from_folder(workspace, subject.folder, built.file, built.sha256) is None:
            damaged.add(subject.folder)
    return {folder: inspect_folder(workspace, folder).data.findings for folder in sorted(damaged)}


class _Tally:
    """A collector that adds each finished run to a summary, and reports the progress."""

    def __init__(self, root: Path, subjects: Subjects, total: int, progress: Progress) -> None:
        self.result = NumericsSummary(exempt=subjects.exempt, findings=list(subjects.findings))
        self._root = root
        self._done = 0
        self._total = total
        self._progress = progress
        self._reference_faults: dict[str, list[Finding]] = {}  # by op, one for each object

    def add(self, run: Run) -> None:
        """Count a run as a pass, or collect its findings."""
        findings = findings_of(run)
        update_failure_log(self._root, run)
        if findings and isinstance(run.outcome, CasesRun):
            self.result.files_read[run.subject.path] = set(files_of(run.outcome.observation.inputs))
        if is_reference_fault(run):
            self._reference_faults.setdefault(run.subject.folder.op_path, []).append(findings[0])
        else:
            self.result.findings += findings
        if isinstance(run.outcome, Uncovered):
            self.result.not_covered.append(run.subject.task.label)
            verdict = "not covered"
        else:
            verdict = f"FAILED on {run.engine}" if findings else self._count_pass(run)
        if run.is_cached:
            verdict += " (cached)"
        self._done += 1
        label = run.subject.task.label
        self._progress(Step(self._done, self._total, verdict, label, bool(errors_in(findings))))

    def add_from_cpu(self, subject: Subject, outcome: _CpuOutcome | Finding) -> None:
        """Add an object's run on the CPU, or the error that says why it has none."""
        if not isinstance(outcome, Finding):
            self.add(outcome.as_run(subject))
            return
        self.result.findings.append(outcome)
        self._done += 1
        self._progress(Step(self._done, self._total, "NOT CHECKED", subject.task.label, True))

    def finish(self) -> NumericsSummary:
        """Return the sorted summary, with a single finding for each op whose reference is broken."""
        result = self.result
        for findings in self._reference_faults.values():
            first = min(findings, key=lambda finding: finding.path)
            if len(findings) > 1:
                others = f". The reference fails for {len(findings) - 1} more of the op's objects"
                first = replace(first, message=first.message + others)
            result.findings.append(first)
        result.sampled.sort()
        result.not_covered.sort()
        result.allowing.sort()
        result.findings.sort(key=lambda finding: finding.path)
        return result

    def _count_pass(self, run: Run) -> str:
        """Add a pass to the summary, and return the text for its line of progress."""
        assert isinstance(run.outcome, CasesRun)
        outcomes = [
            case.outcome for case in run.outcome.results if isinstance(case.outcome, CasePassed)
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
