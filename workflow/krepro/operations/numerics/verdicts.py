"""Turn an engine's answer into findings."""

from collections.abc import Iterator
from pathlib import Path

from krepro.common.answers import CannotRun, CasePassed, CasesRun, Failed, OtherObject
from krepro.model.finding import Code, Finding
from krepro.model.repairs import Advice, Repair, command, pull, regenerate
from krepro.operations.numerics.runs import NOT_PULLED, Engine, Run
from krepro.operations.regenerate.failures import log_of
from krepro.storage.files import write_atomically


def faults_of(run: Run) -> Iterator[tuple[str, OtherObject | CannotRun | Failed]]:
    """Each with the words that name its case, if it has one."""
    if not isinstance(run.answer, CasesRun):
        yield "", run.answer
        return
    for case in run.answer.results:
        if not isinstance(case.outcome, CasePassed):
            yield f"case {case.name!r}: ", case.outcome


def why_it_cannot_run(run: Run) -> CannotRun | None:
    """None if it passed, or if anything is known to be wrong with it."""
    faults = [fault for _, fault in faults_of(run)]
    obstacles = [fault for fault in faults if isinstance(fault, CannotRun)]
    return obstacles[0] if faults and obstacles == faults else None


def repair_for(run: Run, obstacle: CannotRun) -> Repair:
    if obstacle == NOT_PULLED:
        return pull(run.subject.folder)
    return Advice("check this kernel on a GPU, with `krepro numerics --engine gpu`")


def findings_of(root: Path, run: Run, earlier: CannotRun | None = None) -> list[Finding]:
    """`earlier` is why the machine engine passed it on. A failure's output is kept in its log."""
    log = root / log_of(run.subject.task.label)
    if isinstance(run.answer, Failed) and run.answer.output:
        write_atomically(log, run.answer.output.encode())
    findings = [_finding(run, fault, where, earlier) for where, fault in faults_of(run)]
    if not (findings or run.is_cached):
        log.unlink(missing_ok=True)
    return findings


def _finding(
    run: Run, fault: OtherObject | CannotRun | Failed, where: str, earlier: CannotRun | None
) -> Finding:
    folder, path = run.subject.folder, run.subject.path
    match fault:
        case OtherObject():
            message = f"compiles to {fault.sha256} now, so its IR is not that of the stored object"
            return Finding(
                Code.NUMERICS_OTHER_OBJECT, path, message, regenerate(folder, is_fresh=True)
            )
        case CannotRun():
            reasons = f"{earlier.reason}; and as IR, {fault.reason}" if earlier else fault.reason
            is_ir_alone = run.engine is Engine.IR and not earlier
            repair = (
                Advice("drop `--engine ir`") if is_ir_alone else repair_for(run, earlier or fault)
            )
            message = f"{where}cannot run on the CPU: {reasons}"
            return Finding(Code.NUMERICS_CANNOT_RUN, path, message, repair)
        case Failed():
            engine = () if run.engine is Engine.MACHINE else ("--engine", run.engine)
            again = command(
                "krepro", "numerics", *engine, "--ops", folder.op_name, "--targets", folder.target
            )
            then = ", regenerate," if run.subject.has_source else ","
            advice = Advice(f"mend the kernel or its reference{then} and run `{again}`")
            return Finding(Code.NUMERICS_FAILED, path, where + fault.cause, advice)
