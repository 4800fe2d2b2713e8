"""Check and time candidates on the GPU.

A candidate that fails its reference gets no timing, and so cannot win.
"""

from pathlib import Path

from krepro.common.requests import EngineSettings
from krepro.common.responses import CasesRun
from krepro.errors import CheckFailedError
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.progress import Progress, Step
from krepro.model.repairs import Advice, pull
from krepro.model.tuning import timing_of
from krepro.model.workspace import Workspace
from krepro.numerics.findings import findings_of, is_reference_fault, update_failure_log
from krepro.numerics.runs import Run, run_on_gpu
from krepro.numerics.subjects import ADD_REFERENCE, Subject, folders_for_arch, select_subjects
from krepro.toolchain.numerics_tools import find_gpu
from krepro.tuning.record import TunableFolder, TuningSummary, find_tunable_folders
from krepro.workspace import locking
from krepro.workspace.checks.tuning import reference_digest
from krepro.workspace.stored_objects import find_stored_object


def measure_timings(
    workspace: Workspace,
    filters: Filters,
    library: Path | None,
    progress: Progress,
    *,
    again: bool,
) -> TuningSummary:
    """Time the selected candidates on this machine's GPU, and record the winners.

    Recorded timings are reused where possible, unless `again` is set. `library` overrides the
    search for HIP's library.
    """
    settings, gpu = find_gpu(library)
    summary = TuningSummary()
    with locking.shared_lock(workspace.root):
        folders = folders_for_arch(workspace, filters, gpu.arch)
        tunables = find_tunable_folders(workspace, folders, summary, gpu.arch)
    for tunable in tunables:
        if tunable.op.reference is None:
            message = "names no reference, so there is nothing to check and time its objects with"
            summary.findings.append(
                Finding(Code.NO_REFERENCE, tunable.op.file, message, ADD_REFERENCE)
            )
        else:
            _measure_folder(workspace, tunable, settings, str(gpu), summary, progress, again=again)
    return summary


def _measure_folder(
    workspace: Workspace,
    tunable: TunableFolder,
    settings: EngineSettings,
    device: str,
    summary: TuningSummary,
    progress: Progress,
    *,
    again: bool,
) -> None:
    """Time those candidates of one folder that have no reusable timing, or that failed before.

    The tuning file is written after each object, so that an interrupted run can be resumed.
    """
    reference = reference_digest(workspace, tunable.op)
    timings = tunable.reusable_timings(device, reference)
    to_measure = {built.name for built in tunable.candidates if again or built.name not in timings}
    to_measure |= tunable.failed.keys()
    summary.reused += len(timings.keys() - to_measure)
    contents = {}
    for subject in select_subjects(workspace, [tunable.folder], Filters()).runnable:
        if subject.built.name in to_measure:
            contents[subject] = _read_object(workspace, subject)

    for done, run in enumerate(run_on_gpu(workspace, settings, contents, is_timed=True), start=1):
        built = run.subject.built
        findings = findings_of(run)
        update_failure_log(workspace.root, run)
        microseconds = None
        if not findings:
            assert isinstance(run.outcome, CasesRun)
            microseconds = run.outcome.microseconds
            tunable.failed.pop(built.name, None)
        elif _gave_wrong_results(run, findings):
            tunable.failed[built.name] = built.sha256

        timings.pop(built.name, None)
        if microseconds:
            timings[built.name] = timing_of(built, float(f"{microseconds:.6g}"))
            summary.measured += 1
        elif not findings:
            message = "ran too briefly for HIP to measure"
            advice = Advice("give its reference a larger case, with `timed=True`")
            findings = [Finding(Code.NUMERICS_FAILED, run.subject.path, message, advice)]
        tunable.write_timings(workspace, device, reference, timings)
        summary.findings += findings

        has_failed = bool(errors_in(findings))
        untimed = "FAILED" if has_failed else "not covered"
        event = f"{microseconds:.1f} µs" if microseconds else untimed
        label = run.subject.task.label
        progress(Step(done, len(contents), event, label, has_failed))

    winners = tunable.write_timings(workspace, device, reference, timings)
    summary.add_folder(tunable, winners)


def _gave_wrong_results(run: Run, findings: list[Finding]) -> bool:
    """Return whether the kernel itself failed, as opposed to the reference or the device."""
    has_failed = any(finding.code is Code.NUMERICS_FAILED for finding in findings)
    return has_failed and not is_reference_fault(run)


def _read_object(workspace: Workspace, subject: Subject) -> bytes:
    """Return a candidate's stored bytes.

    They are not taken from the shard, because the shard may hold only the winners.
    """
    content = find_stored_object(
        workspace, subject.folder, subject.built.file, subject.built.sha256
    )
    if content is None:
        raise CheckFailedError(
            f"{subject.path}: is missing or damaged; run `{pull(subject.folder)}`"
        )
    return content
