"""Run one case on one device under varied conditions, and decide whether the kernel is correct."""

import bisect
import functools
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from krepro.authoring.numerics import Array, Case, Tensor
from krepro.engines.buffers import Buffer
from krepro.engines.cases.compare import are_equal, describe_wrong_values
from krepro.engines.cases.fills import EXTREME_FILLS, Fill, initial_codes
from krepro.engines.interface import (
    EXTREME_COUNT,
    Conditions,
    DeadlineError,
    Device,
    KernelFaultError,
    PreparedLaunch,
    RaceLimitError,
)


class _Outcome(NamedTuple):
    """The outcome of one run of a case's launches."""

    fault: str | None
    results: tuple[bytes, ...] = ()  # the bits that each expectation selects, if the run finished


class Trial:
    """The runs of one case on one device.

    The case runs twice: first in order, and then in reverse with different garbage in everything
    that is uninitialised. If a kernel may have read an uninitialised output, the case also runs with
    each extreme value in all such outputs. If a result depends on garbage, further runs find the
    instruction that reads it.
    """

    def __init__(
        self,
        device: Device,
        case: Case,
        starts: Sequence[PreparedLaunch],
        deadline: float = math.inf,
    ) -> None:
        device.begin_case()
        self._device = device
        self._case = case
        self._starts = starts
        self._deadline = deadline
        self._allowed = case.allow
        self._right_results: dict[int, bytes] = {}  # the bits that last met each expectation
        self._checked = dict.fromkeys(expect.tensor for expect in case.expect)

        tensors: list[Tensor] = []
        for start in starts:
            tensors += [argument for argument in start.arguments if isinstance(argument, Tensor)]
        self._buffers: dict[Tensor, Buffer] = {}
        for tensor in dict.fromkeys([*tensors, *self._checked]):
            is_writable = tensor in self._checked or tensor in case.scratch
            self._buffers[tensor] = Buffer.of(tensor, is_writable=is_writable)

    def find_fault(self) -> str | None:
        """Run the case, and return a description of the first fault, or None if it passes.

        Raises CannotRunError if the case has no fault that the device can find, but is not fully checked.
        """
        try:
            return self._run_all()
        except RaceLimitError:
            # A kernel that polls for ever also gets here, and must be reported as one that hangs.
            self._allowed = [*self._allowed, "global-race"]
            if fault := self._run_all():
                return fault
            raise

    def _run_all(self) -> str | None:
        first = self._run(Conditions())
        if first.fault:
            return self._explain_fault(first.fault, is_backwards=False)
        second = self._run(Conditions(is_backwards=True, other_garbage=None))
        if second.fault:
            return self._explain_fault(second.fault, is_backwards=True)
        if fault := self._find_dependence_on_outputs():
            return fault

        # Both runs were within the tolerance, but a result may still depend on garbage. If their
        # bits differ, either the garbage or the order is the cause, so vary the garbage alone.
        extremes: list[int | None] = []
        if second != first:
            extremes.append(None)
        if self._device.has_untried_extremes:
            extremes += range(EXTREME_COUNT)
        if reader := self._find_harmful_garbage_read(extremes, is_backwards=False):
            return _describe_garbage_read(reader)

        if self._case.bitwise:
            pairs = zip(self._case.expect, first.results, second.results, strict=True)
            for expect, forwards, backwards in pairs:
                if forwards != backwards:
                    return f"{expect.tensor.name} changes with the order of the workgroups"
        return None

    def measure_microseconds(self) -> float:
        """Return the time that the case's launches take together."""
        self._reset_buffers(Fill.POISON)
        return self._device.time(self._starts, self._buffers)

    def _find_dependence_on_outputs(self) -> str | None:
        """Run the case with each extreme value in its outputs, and describe the first fault.

        The two usual runs can miss a kernel that takes a minimum or a maximum into an output. A
        minimum ignores NaN and huge numbers, and a maximum ignores NaN and very negative numbers.
        """
        has_blank_outputs = any(tensor.is_blank for tensor in self._buffers)
        if not (has_blank_outputs and self._device.has_read_an_output):
            return None
        for fill in EXTREME_FILLS:
            if fault := self._run(Conditions(), fill).fault:
                return (
                    "its result depends on what an output held before: "
                    f"with {fill.value} there, {fault}"
                )
        return None

    def _reset_buffers(self, fill: Fill) -> None:
        """Set the initial contents of each buffer that a run may change, or that `fill` applies to."""
        for tensor, buffer in self._buffers.items():
            if buffer.is_writable or tensor.is_blank:
                buffer.fill(tensor, initial_codes(tensor, fill))

    def _run(self, conditions: Conditions, fill: Fill | None = None) -> _Outcome:
        """Run the launches once from fresh buffers, and check the results."""
        if fill is None:
            fill = Fill.MIXED if conditions.is_backwards else Fill.POISON
        self._reset_buffers(fill)
        conditions = replace(conditions, allowed=self._allowed, deadline=self._deadline)
        try:
            self._device.run(self._starts, self._buffers, conditions)
        except KernelFaultError as error:
            return _Outcome(str(error))
        if time.monotonic() > self._deadline:
            raise DeadlineError

        codes = {tensor: self._buffers[tensor].codes(tensor) for tensor in self._checked}
        results = []
        faults: list[str | None] = []
        for index, expect in enumerate(self._case.expect):
            selected = np.asarray(codes[expect.tensor][expect.where])
            bits = selected.tobytes()
            results.append(bits)
            if bits == self._right_results.get(index):
                continue
            if fault := describe_wrong_values(expect, selected):
                faults.append(fault)
            else:
                self._right_results[index] = bits
        # A GPU runs all workgroups, and so writes more than a sampled case expects.
        if self._device.can_sample or all(start.sample is None for start in self._starts):
            faults += [self._find_unexpected_write(tensor, codes[tensor], fill) for tensor in codes]
        first_fault = next((fault for fault in faults if fault), None)
        return _Outcome(first_fault, tuple(results))

    def _find_unexpected_write(self, tensor: Tensor, codes: Array, fill: Fill) -> str | None:
        """Describe the first changed element that no expectation selects, or return None.

        This overwrites the selected elements of `codes` with their initial values.
        """
        selections = [expect.where for expect in self._case.expect if expect.tensor is tensor]
        if any(where is ... for where in selections):
            return None
        before = initial_codes(tensor, fill)
        for where in selections:
            codes[where] = before[where]
        if are_equal(codes, before):
            return None
        first = [int(index) for index in np.argwhere(codes != before)[0]]
        return f"{tensor.name}{first} was written, but should have been left alone"

    def _explain_fault(self, fault: str, *, is_backwards: bool) -> str:
        """Return a fault's description, with what is known about its cause."""
        extremes = [None, *range(EXTREME_COUNT)]
        if reader := self._find_harmful_garbage_read(extremes, is_backwards=is_backwards):
            return f"{_describe_garbage_read(reader)}: {fault}"
        if is_backwards:
            changes = "other garbage in the outputs"
            if self._device.can_sample:
                changes = f"the waves in reverse order, taking turns at atomics, and {changes}"
            fault += f" (in the second run, with {changes})"
        if reader := next(iter(self._device.blank_readers.values()), None):
            fault += f"; {reader} read an output that was still uninitialised"
        return fault

    def _find_harmful_garbage_read(
        self, extremes: Sequence[int | None], *, is_backwards: bool
    ) -> str | None:
        """Return the description of an instruction whose garbage changes the outcome, or None.

        Compiled code often reads garbage without using it. So this gives different garbage to the
        first n of the instructions that read any, and bisects for the least n that changes the
        outcome. `extremes` lists the kinds of garbage to try, as values of `Conditions.extreme`.
        """
        readers = dict(self._device.garbage_readers)
        if not (readers and extremes):
            return None
        baseline = self._run(Conditions(is_backwards))
        addresses = list(readers)
        last = len(addresses) - 1

        def changes_outcome(extreme: int | None, last_varied: int) -> bool:
            varied = frozenset(addresses[: last_varied + 1])
            return self._run(Conditions(is_backwards, varied, extreme)) != baseline

        for extreme in extremes:
            if changes_outcome(extreme, last):
                key = functools.partial(changes_outcome, extreme)
                culprit = bisect.bisect_left(range(last), True, key=key)
                return readers[addresses[culprit]]
        return None


def _describe_garbage_read(reader: str) -> str:
    return f"its result depends on uninitialised state, which {reader} reads"
