"""Send objects to one engine. The results of those on the CPU are cached."""

import enum
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from krepro import bundled
from krepro.common.answers import FORM, CannotRun, CasesRun, NumericsAnswer, decode, encode
from krepro.common.cache import Cache
from krepro.common.digests import digest_of, source_digest
from krepro.common.orders import EngineOrder, NumericsCheck
from krepro.errors import FormatError
from krepro.formats import loading
from krepro.model.workspace import Workspace
from krepro.numerics.subjects import Subject
from krepro.storage.files import cache_folder
from krepro.toolchain import numerics_tools
from krepro.toolchain.batches import in_parallel
from krepro.toolchain.client import Task, Worker, scratch_worker
from krepro.toolchain.setup import require_unchanged
from krepro.workspace.stored_objects import stored_object


class Engine(enum.StrEnum):
    """The values of `--engine`."""

    MACHINE = "machine"
    GPU = "gpu"


_ACTIONS = {Engine.MACHINE: "OnTheMachine", Engine.GPU: "OnTheGpu"}
NOT_PULLED = CannotRun("its data has not been pulled")


@dataclass(frozen=True)
class Run:
    """What one engine says of one object."""

    subject: Subject
    engine: Engine
    answer: NumericsAnswer
    is_cached: bool = False


def recall(workspace: Workspace, engine: Engine, subject: Subject) -> Run | None:
    """Return the last run of an object on this machine, if it would go the same way now."""
    content = Cache(cache_folder()).get("numerics", _key(engine, subject))
    answer: CasesRun | None = None if content is None else decode(content)
    if answer and not workspace.changes(answer.observation.inputs):
        return Run(subject, engine, answer, is_cached=True)
    content = Cache(cache_folder()).get(
        "numerics", _key_of_an_early_end(workspace, engine, subject)
    )
    return Run(subject, engine, decode(content), is_cached=True) if content else None


def on_the_cpu(
    workspace: Workspace,
    engine: Engine,
    subjects: Sequence[Subject],
    jobs: int | None,
    sandbox: Path | None = None,
) -> Iterator[Run]:
    """Run each object that has not passed before. A failure is cached only for the report to show."""
    unknown = []
    for subject in subjects:
        last = recall(workspace, engine, subject)
        if last and isinstance(last.answer, CasesRun) and last.answer.has_passed:
            yield last
        else:
            unknown.append(subject)
    if not unknown:
        return
    cache = Cache(None if sandbox else cache_folder())  # what confined code reports is not trusted
    order = numerics_tools.on_the_cpu(workspace)
    complete = functools.partial(_for_the_machine, workspace, order)
    with scratch_worker(workspace.root) as plain:
        worker = replace(plain, engine=order, confined_to=sandbox)
        for run in send(worker, engine, unknown, complete, jobs):
            answer = run.answer
            if isinstance(answer, CasesRun) and answer.observation.gap is None:
                run.subject.task.setup.toolchain.require_packages(answer.observation.packages)
                cache.put("numerics", _key(engine, run.subject), encode(answer))
            early_end = (
                b"" if isinstance(answer, CasesRun) or answer == NOT_PULLED else encode(answer)
            )
            cache.put("numerics", _key_of_an_early_end(workspace, engine, run.subject), early_end)
            yield run


def on_the_gpu(
    workspace: Workspace, order: EngineOrder, codes: Mapping[Subject, bytes], *, is_timed: bool
) -> Iterator[Run]:
    """One at a time, or they would slow each other down."""

    def complete(subject: Subject) -> NumericsCheck:
        return replace(subject.check, code=codes[subject], is_timed=is_timed)

    with scratch_worker(workspace.root) as plain:
        worker = replace(
            plain, engine=order, environment=numerics_tools.gpu_environment(), is_observed=False
        )
        yield from send(worker, Engine.GPU, list(codes), complete, jobs=1)


def send(
    worker: Worker,
    engine: Engine,
    subjects: Sequence[Subject],
    complete: Callable[[Subject], NumericsCheck | CannotRun],
    jobs: int | None,
) -> Iterator[Run]:
    """`complete` adds what the engine needs, a batch at a time, so that not all objects are in memory."""
    require_unchanged(subject.task.setup for subject in subjects)
    of_task = {subject.task: subject for subject in subjects}

    def work(batch: Sequence[Task]) -> Iterator[Run]:
        sent = {}
        for subject in map(of_task.__getitem__, batch):
            check = complete(subject)
            if isinstance(check, CannotRun):
                yield Run(subject, engine, check)
            else:
                sent[replace(subject.task, check=check)] = subject
        for task, answer in worker.check_numerics(_ACTIONS[engine], list(sent)):
            yield Run(sent[task], engine, answer)

    return in_parallel(work, list(of_task), jobs)


def _for_the_machine(
    workspace: Workspace, order: EngineOrder, subject: Subject
) -> NumericsCheck | CannotRun:
    if order.library is None:
        return CannotRun(
            f"the package {numerics_tools.DISASSEMBLER} is not installed beside krepro"
        )
    content = stored_object(workspace, subject.folder, subject.built.file, subject.built.sha256)
    if content is None:
        return NOT_PULLED
    try:
        return replace(subject.check, images=loading.images(content))
    except FormatError as error:
        return CannotRun(f"it {error}")


def _key(engine: Engine, subject: Subject) -> str:
    task = subject.task
    recipe = task.setup.recipe
    tools = [recipe.compiler_identity, task.setup.toolchain.requirements.sha256, _runner_digest()]
    question = [task.folder.path, task.row.values, sorted(task.row.quirks), asdict(subject.check)]
    return digest_of([FORM, engine, *tools, recipe.settings, *question])


def _key_of_an_early_end(workspace: Workspace, engine: Engine, subject: Subject) -> str:
    """A run that ends before its cases has no list of inputs, so the op's Python files stand in."""
    folder = workspace.root / subject.folder.op_path
    files = sorted({subject.check.reference, *(path.name for path in folder.glob("*.py"))})
    digests = [workspace.source_digest(f"{subject.folder.op_path}/{file}") for file in files]
    return digest_of([_key(engine, subject), digests])


@functools.cache
def _runner_digest() -> str:
    package = bundled.PACKAGE
    sources = [
        path for path in (package / "engines").rglob("*") if path.suffix in (".py", ".c", ".h")
    ]
    sources += [*package.glob("authoring/num*.py"), package / "formats/loading.py"]
    wheel = numerics_tools.disassembler()
    digests = sorted(source_digest(source.read_bytes()) for source in sources)
    return digest_of([digests, wheel.version if wheel else None])
