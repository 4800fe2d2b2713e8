"""Judge one case on one device."""

import bisect
import enum
import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import ROUNDING, Array, Case, Expect, Tensor, decode
from krepro.engines.guarded_buffers import Buffer, codes_of
from krepro.engines.interface import EXTREMES, Conditions, Device, KernelFaultError, Start


class _Fill(enum.Enum):
    """The garbage that an output starts with."""

    POISON = "NaN"
    MIXED = "huge numbers and zeros"
    GREATEST = "the greatest number"
    LEAST = "the least number"
    ZERO = "zero"
    # For a workspace of bytes that the kernel reads as another type.
    HIGH_BYTES = "the byte 0x7A everywhere"
    LOW_BYTES = "the byte 0xFA everywhere"


_BYTES = {_Fill.HIGH_BYTES: 0x7A7A7A7A7A7A7A7A, _Fill.LOW_BYTES: 0xFAFAFAFAFAFAFAFA}
_EXTREME_FILLS = (_Fill.GREATEST, _Fill.LEAST, _Fill.ZERO, *_BYTES)


class _Outcome(NamedTuple):
    fault: str | None
    results: tuple[bytes, ...] = ()  # of each expectation, if the launches ended


class Trial:
    """It runs twice: in order, and then in reverse with other garbage in all that is not set.

    A kernel that may read an output is also run with each extreme value in all of its outputs.
    """

    def __init__(self, device: Device, case: Case, starts: Sequence[Start]) -> None:
        self._device = device
        self._case = case
        self._starts = starts
        self._checked = dict.fromkeys(expect.tensor for expect in case.expect)
        passed = (each for start in starts for each in start.arguments if isinstance(each, Tensor))
        self._buffers = {
            tensor: Buffer(tensor.name, tensor.nbytes)
            for tensor in dict.fromkeys([*passed, *self._checked])
        }
        for tensor, buffer in self._buffers.items():
            if tensor not in self._checked and tensor not in case.scratch:
                buffer.fill(tensor, codes_of(tensor))
                buffer.allow_writes(False)

    def fault(self) -> str | None:
        first = self._attempt(Conditions())
        if first.fault:
            return self._explained(first.fault, is_backwards=False)
        second = self._attempt(Conditions(is_backwards=True, other_garbage=None))
        if second.fault:
            return self._explained(second.fault, is_backwards=True)
        if fault := self._dependence_on_the_outputs():
            return fault
        # Differing bits may also come from the order alone.
        patterns = [*[None] * (second != first), *range(EXTREMES * self._device.lacks_an_extreme)]
        if reader := self._reader_of_garbage_that_matters(patterns, is_backwards=False):
            return _depends_on(reader)
        for expect, before, now in zip(
            self._case.expect, first.results, second.results, strict=True
        ):
            if self._case.bitwise and before != now:
                return f"{expect.tensor.name} changes with the order of the workgroups"
        return None

    def _dependence_on_the_outputs(self) -> str | None:
        """A minimum passes over NaN and over a huge number, and a maximum over a tiny one."""
        has_blanks = any(tensor.is_blank for tensor in self._buffers)
        for fill in _EXTREME_FILLS if has_blanks and self._device.has_read_an_output else ():
            if fault := self._attempt(Conditions(), fill).fault:
                return f"its result depends on what an output held before: with {fill.value} there, {fault}"
        return None

    def microseconds(self) -> float:
        self._refill(_Fill.POISON)
        return self._device.time(self._starts, self._buffers)

    def _refill(self, fill: _Fill) -> None:
        for tensor, buffer in self._buffers.items():
            if buffer.is_writable:
                buffer.fill(tensor, _first_codes(tensor, fill))
            elif tensor.is_blank:
                buffer.allow_writes(True)
                buffer.fill(tensor, _first_codes(tensor, fill))
                buffer.allow_writes(False)

    def _attempt(self, conditions: Conditions, fill: _Fill | None = None) -> _Outcome:
        fill = fill or (_Fill.MIXED if conditions.is_backwards else _Fill.POISON)
        self._refill(fill)
        try:
            self._device.run(
                self._starts, self._buffers, replace(conditions, allowed=self._case.allow)
            )
        except KernelFaultError as error:
            return _Outcome(str(error))
        for buffer in self._buffers.values():
            if address := buffer.stray_write():
                return _Outcome(f"a kernel wrote {buffer.describe(address)}")
        codes = {tensor: self._buffers[tensor].codes(tensor) for tensor in self._checked}
        results = [np.array(codes[each.tensor][each.where]) for each in self._case.expect]
        faults = list(map(_wrong_values, self._case.expect, results))
        # A GPU runs all the workgroups, and so writes more than a sample's.
        if self._device.can_sample or all(start.sample is None for start in self._starts):
            faults += [self._written_elsewhere(tensor, codes[tensor], fill) for tensor in codes]
        return _Outcome(next(filter(None, faults), None), tuple(each.tobytes() for each in results))

    def _written_elsewhere(self, tensor: Tensor, codes: Array, fill: _Fill) -> str | None:
        before = _first_codes(tensor, fill)
        for expect in self._case.expect:
            if expect.tensor is tensor:
                codes[expect.where] = before[expect.where]
        if np.array_equal(codes, before):
            return None
        first = [int(n) for n in np.argwhere(codes != before)[0]]
        return f"{tensor.name}{first} was written, but should have been left alone"

    def _explained(self, fault: str, *, is_backwards: bool) -> str:
        patterns = [None, *range(EXTREMES)]
        if reader := self._reader_of_garbage_that_matters(patterns, is_backwards=is_backwards):
            return f"{_depends_on(reader)}: {fault}"
        if is_backwards:
            reverse = "the waves in reverse order and " * self._device.can_sample
            fault += f" (in the second run, with {reverse}other garbage in the outputs)"
        if reader := next(iter(self._device.blank_readers.values()), None):
            fault += f"; {reader} read an output that was still uninitialised"
        return fault

    def _reader_of_garbage_that_matters(
        self, extremes: Sequence[int | None], *, is_backwards: bool
    ) -> str | None:
        """Compiled code often reads garbage and does not use it. So one read after another gets other
        garbage, until that changes the outcome."""
        readers = dict(self._device.garbage_readers)
        if not (readers and extremes):
            return None
        usual = self._attempt(Conditions(is_backwards))
        addresses = list(readers)

        def changes_it(extreme: int | None, last: int) -> bool:
            return (
                self._attempt(Conditions(is_backwards, frozenset(addresses[: last + 1]), extreme))
                != usual
            )

        for extreme in extremes:
            if changes_it(extreme, len(addresses)):
                key = functools.partial(changes_it, extreme)
                return readers[
                    addresses[bisect.bisect_left(range(len(addresses) - 1), True, key=key)]
                ]
        return None


def _first_codes(tensor: Tensor, fill: _Fill) -> Array:
    codes = codes_of(tensor)
    if fill is _Fill.POISON or not tensor.is_blank:
        return codes
    if fill in _BYTES:
        return np.full_like(codes, _BYTES[fill] % (1 << TYPES[tensor.dtype].bits))
    if fill is not _Fill.MIXED:
        least, greatest = TYPES[tensor.dtype].extremes()
        value = {_Fill.GREATEST: greatest, _Fill.LEAST: least, _Fill.ZERO: 0}[fill]
        return np.broadcast_to(
            TYPES[tensor.dtype].encode([value]).view(codes.dtype)[0], codes.shape
        )
    if codes.ndim == 0:
        return codes
    bits = TYPES[tensor.dtype].bits
    extremes = [each % (1 << 64) >> 64 - bits for each in (0x7A5A << 48, 0, -0x05A6 << 48)]
    return np.broadcast_to(np.resize(np.array(extremes, codes.dtype), codes.shape[-1]), codes.shape)


def _depends_on(reader: str) -> str:
    return f"its result depends on uninitialised state, which {reader} reads"


def _wrong_values(expect: Expect, codes: Array) -> str | None:
    tensor = expect.tensor
    stored = codes.view(tensor.stored.dtype)
    with np.errstate(invalid="ignore"):
        found = decode(stored, tensor.dtype)
        wanted = np.broadcast_to(np.asarray(expect.values, dtype=np.float64), found.shape)
        tolerance = expect.atol + expect.rtol * np.abs(wanted)
        wrong = ~np.where(np.isfinite(wanted), np.abs(found - wanted) <= tolerance, found == wanted)
    exact = np.broadcast_to(expect.values, found.shape)
    if (
        tensor.dtype in ("i64", "u64")
        and exact.dtype.kind in "iu"
        and not (expect.rtol or np.any(expect.atol))
    ):
        found, wanted = stored, exact
        wrong = wrong | (stored != exact.astype(stored.dtype))  # beyond 53 bits
    if not wrong.any():
        return None
    first = tuple(int(n) for n in np.argwhere(wrong)[0])
    part = "" if expect.where is ... else " (of the checked part)"
    digits = 6 if _in_words(found[first], 6) != _in_words(wanted[first], 6) else 12
    ours, theirs = (_in_words(each[first], digits) for each in (found, wanted))
    if 0 < tolerance[first] < np.inf:
        theirs += f" ± {tolerance[first]:.2g}"
    count = f"{int(wrong.sum())} of {wrong.size} values are wrong"
    if tensor.dtype in ROUNDING and np.isfinite(found[wrong] + wanted[wrong]).all():
        worst = np.abs(found[wrong] - wanted[wrong]).max()
        if worst <= min(8 * ROUNDING[tensor.dtype], 0.01) * np.abs(wanted[wrong]).max():
            count += f", by {worst:.2g} at most. If that is only rounding, raise `rtol` or `atol`"
    return f"{tensor.name}{list(first)}{part} is {ours}, not {theirs}; {count}"


def _in_words(number: Array, digits: int) -> str:
    return (
        str(int(number))
        if float(number).is_integer() and abs(number) < 2**64
        else f"{number:.{digits}g}"
    )
