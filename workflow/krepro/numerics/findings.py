"""Turn an engine's answer into findings."""

from collections.abc import Iterator
from pathlib import Path

from krepro.common.answers import CannotRun, CasePassed, CasesRun, Failed
from krepro.model.finding import Code, Finding
from krepro.model.repairs import Advice, Repair, command, pull
from krepro.numerics.runs import NOT_PULLED, Engine, Run
from krepro.regen.failure_logs import log_of
from krepro.storage.files import write_atomically


def faults_of(run: Run) -> Iterator[tuple[str, CannotRun | Failed]]:
    """Each with the words that name its case, if it has one."""
    if not isinstance(run.answer, CasesRun):
        yield "", run.answer
        return
    for case in run.answer.results:
        if not isinstance(case.outcome, CasePassed):
            yield f"case {case.name!r}: ", case.outcome


def is_the_references_fault(run: Run) -> bool:
    """Return whether it failed before any kernel could be judged, as the op's other objects may."""
    if isinstance(run.answer, Failed):
        return True
    faults = [fault for _, fault in faults_of(run)]
    return bool(faults) and all(
        isinstance(each, Failed) and each.is_of_the_reference for each in faults
    )


def findings_of(run: Run) -> list[Finding]:
    findings = [_finding(run, fault, where) for where, fault in faults_of(run)]
    return findings or list(_kernels_that_never_ran(run))


def keep_the_log(root: Path, run: Run) -> None:
    """Keep what a failed run printed, for as long as it fails."""
    log = root / log_of(run.subject.task.label)
    if isinstance(run.answer, Failed) and run.answer.output:
        write_atomically(log, run.answer.output.encode())
    elif not (run.is_cached or any(faults_of(run))):
        log.unlink(missing_ok=True)


def _kernels_that_never_ran(run: Run) -> Iterator[Finding]:
    assert isinstance(run.answer, CasesRun)
    outcomes = (case.outcome for case in run.answer.results)
    ran = {symbol for each in outcomes if isinstance(each, CasePassed) for symbol in each.symbols}
    positions = {kernel.symbol: at for at, kernel in enumerate(run.subject.built.kernels)}
    for symbol in run.subject.symbols_to_run:
        if symbol not in ran:
            message = f"no case launches its kernel {symbol}"
            advice = Advice(
                f"give the reference a case with `Launch(kernel={positions[symbol]}, ...)`"
            )
            yield Finding(Code.NUMERICS_NOT_RUN, run.subject.path, message, advice)


def _finding(run: Run, fault: CannotRun | Failed, where: str) -> Finding:
    folder, path = run.subject.folder, run.subject.path
    match fault:
        case CannotRun():
            place = "GPU" if run.engine is Engine.GPU else "CPU"
            message = f"{where}could not be checked on the {place}: {fault.reason}"
            return Finding(Code.NUMERICS_CANNOT_RUN, path, message, _way_to_run(run, fault))
        case Failed():
            engine = () if run.engine is Engine.MACHINE else ("--engine", run.engine)
            again = command(
                "krepro", "numerics", *engine, "--ops", folder.op_name, "--targets", folder.target
            )
            then = ", regenerate," if run.subject.has_source else ","
            advice = Advice(f"mend the kernel or its reference{then} and run `{again}`")
            return Finding(Code.NUMERICS_FAILED, path, where + fault.cause, advice)


def _way_to_run(run: Run, obstacle: CannotRun) -> Repair:
    if obstacle == NOT_PULLED:
        return pull(run.subject.folder)
    if run.engine is Engine.GPU:
        return Advice("check the device and its driver, and run this again")
    return Advice("check this kernel on a GPU, with `krepro numerics --engine gpu`")
