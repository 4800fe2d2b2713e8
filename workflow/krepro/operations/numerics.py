"""Check recorded objects against their ops' references, on the CPU."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field

from krepro import bundled
from krepro.common.answers import (
    FORM,
    CannotRun,
    CasePassed,
    CasesRun,
    Failed,
    NumericsAnswer,
    OtherObject,
    decode,
    encode,
)
from krepro.common.cache import Cache
from krepro.common.digests import digest_of, source_digest
from krepro.common.orders import NumericsCheck, Row
from krepro.model import params
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.narrowing import Narrowing
from krepro.model.op import Op
from krepro.model.repairs import Advice, regenerate
from krepro.model.workspace import Workspace
from krepro.operations import turns
from krepro.operations.regenerate.failures import log_of
from krepro.operations.regenerate.plan import with_those_names
from krepro.operations.survey.folders import FolderState, survey
from krepro.storage.files import cache_folder, write_atomically
from krepro.toolchain.batches import in_parallel
from krepro.toolchain.client import Task, scratch_worker
from krepro.toolchain.setup import require_unchanged, setup_for

_ADD_REFERENCE = Advice("add `reference: reference.py` to op.yaml")


@dataclass
class Numerics:
    """How many objects passed, and why the others did not."""

    passed: int = 0
    cached: int = 0  # of those that passed
    cases: int = 0
    sampled: list[str] = field(default_factory=list)  # objects of which not every workgroup ran
    findings: list[Finding] = field(default_factory=list)


def check_numerics(
    workspace: Workspace, narrowing: Narrowing, jobs: int | None, progress: Callable[[str], None]
) -> Numerics:
    result = Numerics()
    with turns.reading(workspace.root):
        folders = narrowing.among(workspace.folders())
        if narrowing.names:
            folders = with_those_names(workspace, narrowing, folders)
        tasks = _tasks(workspace, folders, narrowing, result)
    if not tasks and not errors_in(result.findings):
        message = "no selected object has a reference"
        result.findings.append(Finding(Code.NOTHING_TO_CHECK, params.FILE, message, _ADD_REFERENCE))

    cache = Cache(cache_folder())
    unknown = []
    for task in tasks:
        if passed := _earlier_pass(cache, workspace, task):
            result.cached += 1
            _count(task, passed, result)
        else:
            unknown.append(task)
    require_unchanged(task.setup for task in unknown)
    with scratch_worker(workspace.root) as worker:
        answers = in_parallel(worker.check_numerics, unknown, jobs)
        for number, (task, answer) in enumerate(answers, start=1):
            verdict = _judge(workspace, cache, task, answer, result)
            progress(f"[{number}/{len(unknown)}] {verdict} {task.label}")
    result.sampled.sort()
    result.findings.sort(key=lambda finding: finding.path)
    return result


def _tasks(
    workspace: Workspace, folders: list[Folder], narrowing: Narrowing, result: Numerics
) -> list[Task]:
    by_op: dict[str, list[Folder]] = {}
    for folder in folders:
        by_op.setdefault(folder.op_path, []).append(folder)
    tasks: list[Task] = []
    for op_path, its_folders in by_op.items():
        tasks += _tasks_of_op(workspace, workspace.ops[op_path], its_folders, narrowing, result)
    return tasks


def _tasks_of_op(
    workspace: Workspace, op: Op, folders: list[Folder], narrowing: Narrowing, result: Numerics
) -> Iterator[Task]:
    if op.reference is None:
        message = "names no reference, so its numbers are unchecked"
        result.findings.append(warning(Code.NO_REFERENCE, op.file, message, _ADD_REFERENCE))
        return
    setup = setup_for(workspace, op)
    for folder in folders:
        state = survey(workspace, folder, with_data=False)
        result.findings += _findings_for(narrowing, op, state)
        for name, built in state.current.items():
            if built.is_kept or not narrowing.includes_name(name):
                continue
            is_old = state.lock is not None and state.lock.version == 1
            row = Row(built.row, cells={}, is_recorded=True, is_of_the_first_release=is_old)
            pinned_ir = built.ir_sha256 if op.is_pinned(folder.target, built) else None
            check = NumericsCheck(op.reference, built.sha256, built.kernels, built.launches)
            yield Task(folder, name, row, setup, pinned_ir, check)


def _findings_for(narrowing: Narrowing, op: Op, state: FolderState) -> Iterator[Finding]:
    """Other objects of a folder may be stale, as long as the named ones are not."""
    instances = op.instances_for(state.folder.target)
    named = {each.name for each in instances if narrowing.includes_name(each.name)}
    has_its_contract = state.lock is not None and state.lock.contract_sha256 == op.contract_sha256
    is_enough = (
        narrowing.names
        and has_its_contract
        and named <= state.current.keys() | state.skipped.keys()
    )
    for finding in state.findings:
        if not (is_enough and finding.code in (Code.STALE_SOURCE, Code.STALE_ROW)):
            yield finding
    if not narrowing.names and (kept := op.kept_in(state.folder.target)):
        message = f"keeps {len(kept)} adopted objects, whose numbers are unchecked"
        advice = Advice("`krepro attach` compares them with its source again")
        yield warning(Code.NO_SOURCE, state.folder.path, message, advice)


def _earlier_pass(cache: Cache, workspace: Workspace, task: Task) -> CasesRun | None:
    content = cache.get("numerics", _key(task))
    if content is None:
        return None
    passed: CasesRun = decode(content)
    return None if workspace.changes(passed.observation.inputs) else passed


def _judge(
    workspace: Workspace, cache: Cache, task: Task, answer: NumericsAnswer, result: Numerics
) -> str:
    """Add an answer to the result. Returns the verdict in a few words."""
    log = workspace.root / log_of(task.label)
    if isinstance(answer, Failed) and answer.output:
        write_atomically(log, answer.output.encode())
    findings = list(_findings(task, answer))
    if findings or not isinstance(answer, CasesRun):
        result.findings += findings
        return "FAILED"
    log.unlink(missing_ok=True)
    if answer.observation.gap is None:
        cache.put("numerics", _key(task), encode(answer))
    return _count(task, answer, result)


def _findings(task: Task, answer: NumericsAnswer) -> Iterator[Finding]:
    if not isinstance(answer, CasesRun):
        yield _finding(task, answer, "")
        return
    for case in answer.results:
        if not isinstance(case.outcome, CasePassed):
            yield _finding(task, case.outcome, f"case {case.name!r}: ")


def _finding(task: Task, fault: OtherObject | CannotRun | Failed, where: str) -> Finding:
    folder = task.folder
    path = f"{task.label}.hsaco"
    match fault:
        case OtherObject():
            message = f"compiles to {fault.sha256} now, so its IR is not that of the stored object"
            return Finding(
                Code.NUMERICS_OTHER_OBJECT, path, message, regenerate(folder, is_fresh=True)
            )
        case CannotRun():
            message = f"{where}cannot run on the CPU: {fault.reason}"
            return Finding(
                Code.NUMERICS_CANNOT_RUN,
                path,
                message,
                Advice("check this kernel on a GPU instead"),
            )
        case Failed():
            again = f"krepro numerics --ops {folder.op_name} --targets {folder.target}"
            advice = Advice(f"mend the kernel or its reference, regenerate, and run `{again}`")
            return Finding(Code.NUMERICS_FAILED, path, where + fault.cause, advice)


def _count(task: Task, passed: CasesRun, result: Numerics) -> str:
    """Add a pass to the result. Returns the verdict in a few words."""
    result.passed += 1
    result.cases += len(passed.results)
    outcomes = [case.outcome for case in passed.results if isinstance(case.outcome, CasePassed)]
    ran = sum(outcome.workgroups_run for outcome in outcomes)
    total = sum(outcome.workgroups for outcome in outcomes)
    if ran >= total:
        return "passed"
    result.sampled.append(task.label)
    return f"passed ({ran} of {total} workgroups sampled)"


def _key(task: Task) -> str:
    assert task.check is not None
    recipe = task.setup.recipe
    question = [task.folder.path, task.row.values, task.stored_ir, asdict(task.check)]
    return digest_of([FORM, _runner_digest(), recipe.compiler_identity, recipe.settings, *question])


@functools.cache
def _runner_digest() -> str:
    sources = [
        path for path in (bundled.PACKAGE / "numerics").rglob("*") if path.suffix in (".py", ".c")
    ]
    sources.append(bundled.PACKAGE / "authoring/numerics.py")
    return digest_of(sorted(source_digest(source.read_bytes()) for source in sources))
