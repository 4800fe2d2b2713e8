"""Judge one object: lower it again, prove that it is the stored one, and run each case."""

import functools
import math
import os
import signal
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import numpy.random  # references use it, so the server imports it once

from krepro.authoring.numerics import Array, Case, Expect, Tensor, decode
from krepro.common.answers import (
    CannotRun,
    CasePassed,
    CaseResult,
    CasesRun,
    Failed,
    NumericsAnswer,
    OtherObject,
)
from krepro.common.digests import sha256
from krepro.common.orders import NumericsCheck, Question
from krepro.numerics.device import Device, KernelFaultError, load_runtime
from krepro.numerics.launches import as_recorded
from krepro.numerics.memory import Region
from krepro.numerics.translate import CannotRunError
from krepro.worker.actions import Action, Context, ir_key
from krepro.worker.errors import BuildError
from krepro.worker.isolation import generate_checked, isolated
from krepro.worker.tools import Tools


class CheckNumerics(Action):
    """Run an object's cases, each in a process of its own."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        self._runtime = load_runtime(tools)

    def answer(self, context: Context, question: Question) -> NumericsAnswer:
        return isolated(lambda: self._check(context, question), question.log, seconds=None)

    def _check(self, context: Context, question: Question) -> NumericsAnswer:
        group = context.group
        check = question.check
        assert check is not None
        signal.alarm(group.limits.seconds)
        spec = context.adapter.accept(question.row).argument
        emitted = context.adapter.emit(spec)
        if emitted.llvm_ir is None:
            return CannotRun("it was not made from LLVM IR")
        ir = emitted.llvm_ir()
        digest = sha256(generate_checked(emitted.generate))
        # For an object that is known not to reproduce, equal IR is the most that can be shown.
        if digest != check.sha256 and ir_key(group, emitted) != question.stored_ir:
            return OtherObject(digest)
        try:
            device = Device(self._runtime, self._tools, ir, check.kernels, group.target)
        except CannotRunError as error:
            return CannotRun(str(error))

        results = []
        for case in _cases(context, check.reference, spec):
            signal.alarm(0)
            work = functools.partial(_run_case, device, case, check)
            outcome = isolated(work, question.log, group.limits.seconds)
            results.append(CaseResult(str(case.name), outcome))
            signal.alarm(group.limits.seconds)
        if not results:
            raise BuildError(f"{check.reference} yields no case for this spec")
        seen = context.imported.then(context.watch.take())
        return CasesRun(tuple(results), seen.observation())


def _cases(context: Context, reference: str, spec: object) -> Iterator[Case]:
    path = os.path.normpath(f"{context.group.op_folder}/{reference}")
    module = context.importer.import_file(path)
    if not hasattr(module, "cases"):
        raise BuildError(f"{reference} must define cases(spec, arch)")
    yield from module.cases(spec, context.group.target)


def _run_case(device: Device, case: Case, check: NumericsCheck) -> CasePassed | CannotRun | Failed:
    if not any(np.size(expect.values) for expect in case.expect):
        raise BuildError("the case expects nothing")
    case = replace(case, launches=as_recorded(case.launches, check.kernels, check.launches))
    try:
        _run_both_ways(device, case)
    except KernelFaultError as error:
        return Failed(str(error))
    except CannotRunError as error:
        return CannotRun(str(error))
    total = sum(math.prod(launch.grid) for launch in case.launches)
    ran = sum(len(each.workgroups or ()) or math.prod(each.grid) for each in case.launches)
    return CasePassed(total, ran)


def _run_both_ways(device: Device, case: Case) -> None:
    """Once in order, and once with the workgroups and the waves of each in reverse."""
    checked = {expect.tensor for expect in case.expect}
    passed = [value for launch in case.launches for value in launch.arguments]
    tensors = dict.fromkeys([*(value for value in passed if isinstance(value, Tensor)), *checked])
    regions = {tensor: Region(tensor.name, tensor.nbytes) for tensor in tensors}
    earlier: list[bytes] = []
    for backwards in (False, True):
        for tensor, region in regions.items():
            is_writable = tensor in checked or tensor in case.scratch
            if is_writable or not backwards:
                _bits(tensor, region.bytes)[...] = _bits(tensor, tensor.stored)
                region.allow_writes(is_writable)
        for launch in case.launches:
            device.launch(launch, regions, backwards=backwards)
        order = " with the waves in reverse order" if backwards else ""
        results = [
            _bits(each.tensor, regions[each.tensor].bytes)[each.where] for each in case.expect
        ]
        for expect, result in zip(case.expect, results, strict=True):
            _compare(expect, result, order)
        latest = [result.tobytes() for result in results]
        for expect, before, now in zip(case.expect, earlier, latest, strict=False):
            if case.bitwise and before != now:
                raise KernelFaultError(
                    f"{expect.tensor.name} changes with the order of the workgroups"
                )
        earlier = latest
        for tensor in checked:
            _require_rest_untouched(case, tensor, _bits(tensor, regions[tensor].bytes))


def _bits(tensor: Tensor, array: Array) -> Array:
    """As unsigned integers, in which a NaN equals itself."""
    return array.view(f"u{tensor.stored.itemsize}").reshape(tensor.stored.shape)


def _compare(expect: Expect, bits: Array, order: str) -> None:
    tensor = expect.tensor
    with np.errstate(invalid="ignore"):
        found = decode(np.asarray(bits).view(tensor.stored.dtype), tensor.dtype)
        wanted = np.broadcast_to(np.asarray(expect.values, dtype=np.float64), found.shape)
        is_near = np.abs(found - wanted) <= expect.atol + expect.rtol * np.abs(wanted)
        wrong = ~np.where(np.isfinite(wanted), is_near, found == wanted)
    if wrong.any():
        first = tuple(int(n) for n in np.argwhere(wrong)[0])
        part = "" if expect.where is ... else " (of the checked part)"
        raise KernelFaultError(
            f"{tensor.name}{list(first)}{part} is {found[first]:.6g}, not {wanted[first]:.6g}{order}; "
            f"{int(wrong.sum())} of {wrong.size} values are wrong"
        )


def _require_rest_untouched(case: Case, tensor: Tensor, bits: Array) -> None:
    before = _bits(tensor, tensor.stored)
    for expect in case.expect:
        if expect.tensor is tensor:
            bits[expect.where] = before[expect.where]
    if not np.array_equal(bits, before):
        first = [int(n) for n in np.argwhere(bits != before)[0]]
        raise KernelFaultError(f"{tensor.name}{first} was written, but should have been left alone")
