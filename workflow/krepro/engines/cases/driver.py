"""Run one object through its reference's cases, in a process of its own."""

import functools
import itertools
import math
import os
import random
import signal
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import numpy.random  # References use this module, so the server imports it once for all of them.

from krepro.authoring.numerics import HAZARDS, Case, Expect, NotCovered
from krepro.common.linux import keep_freed_memory
from krepro.common.requests import (
    BatchRequest,
    EngineSettings,
    NumericsCheck,
    Request,
    RequestGroup,
)
from krepro.common.responses import (
    CannotRun,
    CasePassed,
    CaseResult,
    CasesRun,
    Failed,
    NumericsOutcome,
    Uncovered,
)
from krepro.engines.cases.judge import Trial
from krepro.engines.cases.prepare_launches import prepare_launches
from krepro.engines.interface import (
    CannotRunError,
    DeadlineError,
    Device,
    Engine,
    KernelFaultError,
    PreparedLaunch,
)
from krepro.worker.actions import Action, Context
from krepro.worker.adapters import BuilderAdapter
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.isolation import describe_error, describe_timeout, run_isolated
from krepro.worker.observation.reporting import to_observation
from krepro.worker.shared_state import SharedStateDetector, count_threads
from krepro.worker.tools import Tools


class RowFields(dict[str, Any]):
    """The spec that a reference gets if its op has no builder: a dict with attribute access."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the row has no field {name!r}, only {', '.join(self)}")
        return self[name]


class CheckNumerics(Action):
    """The worker's action that checks objects against their reference. A subclass picks the engine."""

    generates_code = False

    def __init__(self, tools: Tools, batch: BatchRequest) -> None:
        super().__init__(tools, batch)
        self._engine = self.make_engine(tools, batch.engine)
        keep_freed_memory()

    @abstractmethod
    def make_engine(self, tools: Tools, settings: EngineSettings) -> Engine:
        """Create the engine that runs the objects."""

    def preload(self, group: RequestGroup, importer: Importer) -> bool:
        """Import the op's reference, so that the objects of the group need not each do so."""
        detector = SharedStateDetector()
        thread_count = count_threads()
        _import_cases(group, importer)
        return not detector.has_new_state() and count_threads() <= thread_count

    def handle(self, context: Context, request: Request) -> NumericsOutcome:
        """Check one object, in a process of its own."""
        requests = context.group.requests
        upcoming = (other.check for other in requests if other.number >= request.number)
        self._engine.prepare(filter(None, upcoming))
        random_state = random.getstate()

        def check_in_the_fork() -> NumericsOutcome:
            # A fork reseeds `random`, which would discard any seed that the reference has set.
            random.setstate(random_state)
            return self._check_object(context, request)

        return run_isolated(check_in_the_fork, request.log, seconds=None)

    def _check_object(self, context: Context, request: Request) -> NumericsOutcome:
        """Load an object, and run each of its cases.

        The op's time limit applies separately to importing the reference and to building each case,
        which an alarm enforces, and to running each case.
        """
        seconds = context.group.limits.seconds
        check = request.check
        assert check is not None
        signal.alarm(seconds)
        cases = _import_cases(context.group, context.importer)
        signal.alarm(seconds)
        accepted = context.adapter.accept(request.row)
        has_builder = isinstance(context.adapter, BuilderAdapter)
        spec = accepted.argument if has_builder else RowFields(accepted.spec)
        # The reference is asked before the engine, so it can leave out what no engine runs.
        try:
            all_cases = _start_cases(cases(spec, context.group.target), check.reference)
        except NotCovered as statement:
            if not (reason := str(statement).strip()):
                raise BuildError(f"{check.reference} must give NotCovered a reason") from None
            return Uncovered(reason, to_observation(context.collect_accesses()))
        signal.alarm(seconds)
        try:
            devices = self._engine.load(check)
        except CannotRunError as error:
            return CannotRun(str(error))

        results = []
        timed_results = []
        for case in all_cases:
            if self._engine.needs_process_per_case:
                signal.alarm(0)
                run = functools.partial(run_case, devices, case, check)
                outcome = run_isolated(run, request.log, seconds)
            else:
                signal.alarm(2 * seconds)  # for work that never looks at the deadline
                outcome = run_case(devices, case, check, seconds)
            result = CaseResult(str(case.name), outcome)
            results.append(result)
            if case.timed:
                timed_results.append(result)
            signal.alarm(seconds)

        seen = context.collect_accesses()
        microseconds = _total_microseconds(timed_results if timed_results else results)
        return CasesRun(tuple(results), to_observation(seen), microseconds)


def run_case(
    devices: Sequence[Device], case: Case, check: NumericsCheck, seconds: float = math.inf
) -> CasePassed | CannotRun | Failed:
    """Run one case on each variant of an object, and return the outcome."""
    deadline = time.monotonic() + seconds
    try:
        _require_known_hazards(case)
        starts = prepare_launches(case.launches, check)
        _require_something_to_check(case, starts)
    except CannotRunError as error:
        return CannotRun(str(error))
    except Exception as error:
        return Failed(describe_error(error), is_reference_error=True)

    try:
        for device in devices:
            trial = Trial(device, case, starts, deadline)
            if fault := trial.find_fault():
                return Failed(fault)
        microseconds = trial.measure_microseconds() if check.is_timed else None
    except KernelFaultError as error:
        return Failed(str(error))
    except CannotRunError as error:
        return CannotRun(str(error))
    except DeadlineError:
        return Failed(describe_timeout(seconds))
    except (ValueError, IndexError, TypeError) as error:
        # NumPy raises these for a malformed case, such as expected values of the wrong shape.
        return Failed(describe_error(error), is_reference_error=True)
    except Exception as error:  # Such as a lack of memory, which the next case may not suffer from.
        return Failed(describe_error(error))

    launched = [start.kernel.symbol for start in starts if start.workgroup_count]
    symbols = tuple(dict.fromkeys(launched))
    total = sum(math.prod(start.grid) for start in starts)
    sampled = sum(start.workgroup_count for start in starts)
    ran = sampled if device.can_sample else total
    return CasePassed(total, ran, microseconds, tuple(case.allow), symbols)


def _import_cases(
    group: RequestGroup, importer: Importer
) -> Callable[[object, str], Iterable[Case]]:
    """Return the function `cases` of the op's reference, which is imported unless it already is."""
    check = group.requests[0].check
    assert check is not None
    module = importer.import_file(os.path.normpath(f"{group.op_folder}/{check.reference}"))
    if not hasattr(module, "cases"):
        raise BuildError(f"{check.reference} must define cases(spec, arch)")
    cases: Callable[[object, str], Iterable[Case]] = module.cases
    return cases


def _start_cases(cases: Iterable[Case], reference: str) -> Iterator[Case]:
    """Build a reference's first case now, and return an iterator over all of its cases."""
    remaining = iter(cases)
    first = list(itertools.islice(remaining, 1))
    if not first:
        raise BuildError(
            f"{reference} yields no case for this spec; yield one, "
            "or raise krepro.authoring.numerics.NotCovered with the reason"
        )

    def all_cases() -> Iterator[Case]:
        yield first.pop()  # A case's tensors may be large, so the list must not keep them.
        try:
            yield from remaining
        except NotCovered:
            raise BuildError(
                f"{reference} raises NotCovered after a case; raise it before the first one"
            ) from None

    return all_cases()


def _require_known_hazards(case: Case) -> None:
    if isinstance(case.allow, str) or set(case.allow) - set(HAZARDS):
        raise BuildError(
            f"the case allows {case.allow!r}; give a list of some of {', '.join(HAZARDS)}"
        )


def _require_something_to_check(case: Case, starts: Sequence[PreparedLaunch]) -> None:
    """Refuse a case that any kernel would pass, because it runs nothing or compares nothing."""
    running = [start for start in starts if start.workgroup_count]
    if not running:
        raise BuildError("the case runs no workgroup")
    arguments: list[object] = []
    for start in running:
        arguments += start.arguments
    if not any(expect.tensor in arguments and _can_fail(expect) for expect in case.expect):
        raise BuildError("the case expects nothing of any tensor that its kernels are given")


def _can_fail(expect: Expect) -> bool:
    """Return whether an expectation compares at least one element, with a finite tolerance."""
    if expect.tensor.stored[expect.where].size == 0 or np.size(expect.values) == 0:
        return False
    return bool(np.isfinite(np.add(expect.atol, expect.rtol)).any())


def _total_microseconds(results: Sequence[CaseResult]) -> float | None:
    """Return the sum of the cases' times, or None if any of the cases has no time."""
    total = 0.0
    for result in results:
        if not (isinstance(result.outcome, CasePassed) and result.outcome.microseconds):
            return None
        total += result.outcome.microseconds
    return total
