"""The course of `krepro numerics`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common.answers import CannotRun, CasePassed, CasesRun
from krepro.model import params
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.narrowing import Narrowing
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, Repair
from krepro.model.workspace import Workspace
from krepro.operations import turns
from krepro.operations.numerics import runs, verdicts
from krepro.operations.numerics.runs import Engine, Run
from krepro.operations.numerics.shipped import from_the_shard
from krepro.operations.numerics.subjects import ADD_REFERENCE, Subject, subjects_in
from krepro.operations.survey.folders import survey
from krepro.operations.survey.stored import in_its_folder
from krepro.toolchain.engines import find_gpu


@dataclass
class Numerics:
    """How many objects passed, and why the others did not."""

    engines: Counter[str] = field(default_factory=Counter)  # how many passed on each
    cached: int = 0  # of those that passed
    cases: int = 0
    sampled: list[str] = field(default_factory=list)  # objects of which not every workgroup ran
    allowing: list[str] = field(default_factory=list)  # objects with a case that allows a hazard
    device: str | None = None
    left_out: int = 0  # objects that are not in that device's shard
    findings: list[Finding] = field(default_factory=list)

    @property
    def passed(self) -> int:
        return self.engines.total()


def check_on_the_cpu(
    workspace: Workspace,
    narrowing: Narrowing,
    engine: Engine | None,
    jobs: int | None,
    progress: Progress,
) -> Numerics:
    """With no engine given, the IR takes over what the machine engine cannot run."""
    with turns.reading(workspace.root):
        subjects = subjects_in(workspace, narrowing.among(workspace), narrowing)
        damage = {} if engine is Engine.IR else dict(_damage(workspace, subjects.each))
    sound = [each for each in subjects.each if each.folder not in damage]
    tally = _Tally(workspace.root, len(sound), progress)
    tally.result.findings += [
        *subjects.findings,
        *(each for some in damage.values() for each in some),
    ]

    passed_on: dict[Subject, CannotRun] = {}
    for run in runs.on_the_cpu(workspace, engine or Engine.MACHINE, sound, jobs):
        obstacle = verdicts.why_it_cannot_run(run)
        if obstacle and engine is None and run.subject.has_source:
            passed_on[run.subject] = obstacle
        else:
            tally.add(run)
    for run in runs.on_the_cpu(workspace, Engine.IR, list(passed_on), jobs):
        tally.add(run, passed_on[run.subject])
    return tally.finish(
        Finding(
            Code.NOTHING_TO_CHECK, params.FILE, "no selected object has a reference", ADD_REFERENCE
        )
    )


def check_on_the_gpu(
    workspace: Workspace,
    narrowing: Narrowing,
    prefix: Path,
    library: Path | None,
    progress: Progress,
) -> Numerics:
    order, gpu = find_gpu(library)
    with turns.reading(workspace.root):
        subjects = subjects_in(workspace, serving(workspace, narrowing, gpu.arch), narrowing)
        codes = from_the_shard(workspace, prefix, gpu.arch, subjects.each)
    tally = _Tally(workspace.root, len(codes), progress)
    tally.result.findings += subjects.findings
    tally.result.device, tally.result.left_out = str(gpu), len(subjects.each) - len(codes)
    for run in runs.on_the_gpu(workspace, order, codes, is_timed=False):
        tally.add(run)
    message = f"no selected object ships for {gpu.arch} and has a reference"
    return tally.finish(
        Finding(
            Code.NOTHING_TO_CHECK, params.FILE, message, Advice("select others, or add a reference")
        )
    )


def serving(workspace: Workspace, narrowing: Narrowing, arch: str) -> list[Folder]:
    """The selected folders that go into one architecture's shard."""
    folders = narrowing.among(workspace)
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
        yield folder, survey(workspace, folder).data.findings


class _Tally:
    def __init__(self, root: Path, total: int, progress: Progress) -> None:
        self.result = Numerics()
        self._root = root
        self._left = self._total = total
        self._progress = progress
        self._as_ir: Counter[tuple[Folder, str, Repair]] = Counter()

    def add(self, run: Run, earlier: CannotRun | None = None) -> None:
        """`earlier` is why the machine engine passed it on."""
        findings = verdicts.findings_of(self._root, run, earlier)
        self.result.findings += findings
        verdict = f"FAILED on {run.engine}" if findings else self._count(run)
        if earlier and not findings:
            self._as_ir[run.subject.folder, earlier.reason, verdicts.repair_for(run, earlier)] += 1
        self._left -= 1
        if run.is_cached:
            verdict += " (cached)"
        done = self._total - self._left
        self._progress(Step(done, self._total, verdict, run.subject.task.label, bool(findings)))

    def finish(self, if_nothing_ran: Finding) -> Numerics:
        result = self.result
        for (folder, reason, repair), count in self._as_ir.items():
            message = (
                f"only the IR of {count} of its objects was run, not the machine code: {reason}"
            )
            result.findings.append(warning(Code.NUMERICS_IR_ONLY, folder.path, message, repair))
        if not (result.passed or errors_in(result.findings)):
            result.findings.append(if_nothing_ran)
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
