"""Check and time candidates on the GPU. One that fails its reference gets no time, and so cannot win."""

from pathlib import Path

from krepro.common.answers import CasesRun
from krepro.common.orders import EngineOrder
from krepro.errors import CheckFailedError
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, pull
from krepro.model.tuning import timing_of
from krepro.model.workspace import Workspace
from krepro.numerics import findings as verdicts
from krepro.numerics import runs
from krepro.numerics.check import serving
from krepro.numerics.subjects import ADD_REFERENCE, Subject, subjects_in
from krepro.toolchain.numerics_tools import find_gpu
from krepro.tuning.record import Contest, Tuned, contests_in
from krepro.workspace import locking
from krepro.workspace.checks.tuning import reference_digest
from krepro.workspace.stored_objects import stored_object


def measure(
    workspace: Workspace,
    filters: Filters,
    library: Path | None,
    progress: Progress,
    *,
    again: bool,
) -> Tuned:
    order, gpu = find_gpu(library)
    result = Tuned()
    with locking.shared_lock(workspace.root):
        folders = serving(workspace, filters, gpu.arch)
        contests = contests_in(workspace, folders, result, f" for {gpu.arch}")
    for contest in contests:
        if contest.op.reference is None:
            message = "names no reference, so there is nothing to check and time its objects with"
            result.findings.append(
                Finding(Code.NO_REFERENCE, contest.op.file, message, ADD_REFERENCE)
            )
        else:
            _measure_one(workspace, contest, order, str(gpu), result, progress, again=again)
    return result


def _measure_one(
    workspace: Workspace,
    contest: Contest,
    order: EngineOrder,
    device: str,
    result: Tuned,
    progress: Progress,
    *,
    again: bool,
) -> None:
    """The file is written after each object, so that a run which is cut short can be taken up again."""
    reference = reference_digest(workspace, contest.op)
    timings = contest.still_true(device, reference)
    wanted = {built.name for built in contest.candidates if again or built.name not in timings}
    wanted |= contest.failed.keys()
    result.reused += len(timings.keys() - wanted)
    subjects = subjects_in(workspace, [contest.folder], Filters()).each
    codes = {each: _code_of(workspace, each) for each in subjects if each.built.name in wanted}

    for number, run in enumerate(runs.on_the_gpu(workspace, order, codes, is_timed=True), start=1):
        findings = verdicts.findings_of(run)
        verdicts.keep_the_log(workspace.root, run)
        built = run.subject.built
        if not findings:
            contest.failed.pop(built.name, None)
        elif any(
            each.code is Code.NUMERICS_FAILED for each in findings
        ) and not verdicts.is_the_references_fault(run):
            contest.failed[built.name] = built.sha256
        time = (
            run.answer.microseconds if isinstance(run.answer, CasesRun) and not findings else None
        )
        timings.pop(built.name, None)
        if time:
            timings[built.name] = timing_of(built, float(f"{time:.6g}"))
            result.measured += 1
        elif not findings:
            advice = Advice("give its reference a larger case, with `timed=True`")
            findings = [
                Finding(
                    Code.NUMERICS_FAILED,
                    run.subject.path,
                    "took no time that HIP can measure",
                    advice,
                )
            ]
        contest.record(workspace, device, reference, timings)
        result.findings += findings
        event = f"{time:.1f} µs" if time else "FAILED"
        progress(Step(number, len(codes), event, run.subject.task.label, has_failed=not time))
    contest.count(contest.record(workspace, device, reference, timings), result)


def _code_of(workspace: Workspace, subject: Subject) -> bytes:
    """Not from the shard, which may hold only the winners."""
    content = stored_object(workspace, subject.folder, subject.built.file, subject.built.sha256)
    if content is None:
        raise CheckFailedError(f"{subject.path}: is not at hand; run `{pull(subject.folder)}`")
    return content
