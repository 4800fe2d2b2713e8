"""Turn an engine's outcome into findings."""

from collections.abc import Iterator
from pathlib import Path

from krepro.common.responses import CannotRun, CasePassed, CasesRun, Failed, Uncovered
from krepro.model.finding import Code, Finding, warning
from krepro.model.repairs import Advice, Repair, command, pull
from krepro.numerics.runs import NOT_PULLED, Engine, Run
from krepro.regen.failure_logs import object_log_path
from krepro.storage.files import write_atomically


def faults_of(run: Run) -> Iterator[tuple[str, CannotRun | Failed]]:
    """Yield each fault of a run, with a message prefix that names the case.

    The prefix is empty if the run failed as a whole.
    """
    if isinstance(run.outcome, Uncovered):
        return
    if not isinstance(run.outcome, CasesRun):
        yield "", run.outcome
        return
    for case in run.outcome.results:
        if not isinstance(case.outcome, CasePassed):
            yield f"case {case.name!r}: ", case.outcome


def is_reference_fault(run: Run) -> bool:
    """Return whether a run failed because of the reference, and says nothing about the kernel.

    The op's other objects are then likely to fail in the same way.
    """
    if isinstance(run.outcome, Failed):
        return True
    faults = [fault for _, fault in faults_of(run)]
    if not faults:
        return False
    return all(isinstance(fault, Failed) and fault.is_reference_error for fault in faults)


def findings_of(run: Run) -> list[Finding]:
    """Return a finding for each fault of a run, or else for each kernel that no case launched.

    An object that the reference does not cover gets a warning, so only a pass has no finding.
    """
    if isinstance(run.outcome, Uncovered):
        message = f"is unchecked, as its reference does not cover it: {run.outcome.reason}"
        advice = Advice(f"give {run.subject.check.reference} a case for it")
        return [warning(Code.NUMERICS_NOT_COVERED, run.subject.path, message, advice)]
    findings = [_finding_for(run, fault, prefix) for prefix, fault in faults_of(run)]
    if findings:
        return findings
    return list(_check_all_kernels_ran(run))


def update_failure_log(root: Path, run: Run) -> None:
    """Save what a failed run printed, or delete the saved log once the object passes."""
    log = root / object_log_path(run.subject.task.label)
    if isinstance(run.outcome, Failed) and run.outcome.output:
        write_atomically(log, run.outcome.output.encode())
    elif not (run.is_cached or any(faults_of(run))):
        log.unlink(missing_ok=True)


def _check_all_kernels_ran(run: Run) -> Iterator[Finding]:
    """Yield a finding for each kernel that should have run, but that no case launched."""
    assert isinstance(run.outcome, CasesRun)
    launched: set[str] = set()
    for case in run.outcome.results:
        if isinstance(case.outcome, CasePassed):
            launched.update(case.outcome.symbols)
    indices = {kernel.symbol: index for index, kernel in enumerate(run.subject.built.kernels)}
    for symbol in run.subject.symbols_to_run:
        if symbol not in launched:
            message = f"no case launches its kernel {symbol}"
            advice = Advice(
                f"give the reference a case with `Launch(kernel={indices[symbol]}, ...)`"
            )
            yield Finding(Code.NUMERICS_NOT_RUN, run.subject.path, message, advice)


def _finding_for(run: Run, fault: CannotRun | Failed, prefix: str) -> Finding:
    folder, path = run.subject.folder, run.subject.path
    if isinstance(fault, CannotRun):
        processor = "GPU" if run.engine is Engine.GPU else "CPU"
        message = f"{prefix}could not be checked on the {processor}: {fault.reason}"
        return Finding(Code.NUMERICS_CANNOT_RUN, path, message, _repair_for(run, fault))

    engine_flags = ("--engine", run.engine) if run.engine is Engine.GPU else ()
    rerun = command(
        "krepro", "numerics", *engine_flags, "--ops", folder.op_name, "--targets", folder.target
    )
    if run.subject.has_source:
        advice = Advice(f"fix the kernel or its reference, regenerate, and run `{rerun}`")
    else:
        advice = Advice(f"fix the kernel or its reference, and run `{rerun}`")
    return Finding(Code.NUMERICS_FAILED, path, prefix + fault.cause, advice)


def _repair_for(run: Run, obstacle: CannotRun) -> Repair:
    """Return what the user can do about an object that the engine could not run."""
    if obstacle == NOT_PULLED:
        return pull(run.subject.folder)
    if run.engine is Engine.GPU:
        return Advice("check the device and its driver, and run this again")
    return Advice("check this kernel on a GPU, with `krepro numerics --engine gpu`")
