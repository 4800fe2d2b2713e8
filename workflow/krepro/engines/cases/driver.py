"""Take one object through its reference's cases, each in a process of its own."""

import functools
import math
import os
import signal
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.random  # references use it, so the server imports it once

from krepro.authoring.numerics import HAZARDS, Case
from krepro.common.answers import (
    CannotRun,
    CasePassed,
    CaseResult,
    CasesRun,
    Failed,
    NumericsAnswer,
)
from krepro.common.orders import EngineOrder, NumericsCheck, Order, Question
from krepro.engines.cases.judge import Trial
from krepro.engines.cases.prepare_launches import starts_of
from krepro.engines.interface import (
    CannotRunError,
    Device,
    Engine,
    KernelFaultError,
    Start,
    Subject,
)
from krepro.worker.actions import Action, Context
from krepro.worker.adapters import BuilderAdapter
from krepro.worker.errors import BuildError
from krepro.worker.isolation import cause_of, isolated
from krepro.worker.observation.account import observation_of
from krepro.worker.tools import Tools


class Fields(dict[str, Any]):
    """The spec of an op that has no class for it. A field is an attribute, too."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the row has no field {name!r}, only {', '.join(self)}")
        return self[name]


class CheckNumerics(Action):
    """The same for every engine."""

    def __init__(self, tools: Tools, order: Order) -> None:
        super().__init__(tools, order)
        self._engine = self.make_engine(tools, order.engine)

    @abstractmethod
    def make_engine(self, tools: Tools, order: EngineOrder) -> Engine: ...

    def answer(self, context: Context, question: Question) -> NumericsAnswer:
        return isolated(lambda: self._check(context, question), question.log, seconds=None)

    def _check(self, context: Context, question: Question) -> NumericsAnswer:
        seconds = context.group.limits.seconds
        check = question.check
        assert check is not None
        signal.alarm(seconds)
        accepted = context.adapter.accept(question.row)
        try:
            devices = self._engine.load(Subject(check, context, accepted.argument))
        except CannotRunError as error:
            return CannotRun(str(error))

        spec = (
            accepted.argument
            if isinstance(context.adapter, BuilderAdapter)
            else Fields(accepted.spec)
        )
        results = []
        timed = []
        for case in _cases(context, check.reference, spec):
            signal.alarm(0)
            outcome = isolated(
                functools.partial(run_case, devices, case, check), question.log, seconds
            )
            results.append(CaseResult(str(case.name), outcome))
            timed.append(case.timed)
            signal.alarm(seconds)
        if not results:
            raise BuildError(f"{check.reference} yields no case for this spec")
        seen = context.imported.then(context.watch.take())
        return CasesRun(tuple(results), observation_of(seen), _time_of(results, timed))


def _cases(context: Context, reference: str, spec: object) -> Iterator[Case]:
    path = os.path.normpath(f"{context.group.op_folder}/{reference}")
    module = context.importer.import_file(path)
    if not hasattr(module, "cases"):
        raise BuildError(f"{reference} must define cases(spec, arch)")
    yield from module.cases(spec, context.group.target)


def run_case(
    devices: Sequence[Device], case: Case, check: NumericsCheck
) -> CasePassed | CannotRun | Failed:
    """`devices` hold the variants of one object."""
    try:
        if isinstance(case.allow, str) or set(case.allow) - set(HAZARDS):
            raise BuildError(
                f"the case allows {case.allow!r}; give a list of some of {', '.join(HAZARDS)}"
            )
        starts = starts_of(case.launches, check)
        _require_something_to_check(case, starts)
    except Exception as error:
        cause = str(error) if isinstance(error, KernelFaultError) else cause_of(error)
        return Failed(cause, is_of_the_reference=True)
    try:
        for device in devices:
            trial = Trial(device, case, starts)
            if fault := trial.fault():
                return Failed(fault)
        microseconds = trial.microseconds() if check.is_timed else None
    except KernelFaultError as error:
        return Failed(str(error))
    except CannotRunError as error:
        return CannotRun(str(error))
    except (ValueError, IndexError, TypeError) as error:  # such as values of another shape
        return Failed(cause_of(error), is_of_the_reference=True)
    symbols = tuple({start.kernel.symbol: None for start in starts if start.workgroup_count})
    total = sum(math.prod(start.grid) for start in starts)
    ran = sum(start.workgroup_count for start in starts)
    ran = ran if device.can_sample else total
    return CasePassed(total, ran, microseconds, tuple(case.allow), symbols)


def _require_something_to_check(case: Case, starts: Sequence[Start]) -> None:
    given = [each for start in starts if start.workgroup_count for each in start.arguments]
    if not any(start.workgroup_count for start in starts):
        raise BuildError("the case runs no workgroup")
    if not any(
        expect.tensor in given
        and expect.tensor.stored[expect.where].size
        and np.size(expect.values)
        and np.isfinite(np.add(expect.atol, expect.rtol)).any()
        for expect in case.expect
    ):
        raise BuildError("the case expects nothing of any tensor that its kernels are given")


def _time_of(results: Sequence[CaseResult], timed: Sequence[bool]) -> float | None:
    """Of the cases that ask to be timed, or else of all."""
    chosen = [
        each.outcome
        for each, is_timed in zip(results, timed, strict=True)
        if is_timed or not any(timed)
    ]
    times = [
        each.microseconds for each in chosen if isinstance(each, CasePassed) and each.microseconds
    ]
    return sum(times) if len(times) == len(chosen) else None
