"""Judge one object: lower it again, prove that it is the stored one, and run each case."""

import ctypes
import functools
import hashlib
import math
import os
import signal

import numpy as np
import numpy.random  # references use it, so the server imports it once

from krepro.authoring.numerics import Array, Case, Expect, Tensor, decode
from krepro.common import Json
from krepro.common.orders import Task
from krepro.numerics.device import Device, KernelFaultError, load_runtime
from krepro.numerics.memory import Region
from krepro.numerics.translate import CannotRunError
from krepro.worker.actions import Action, Context, ir_key
from krepro.worker.errors import BuildError
from krepro.worker.isolation import generate_checked, isolated
from krepro.worker.tools import Tools


def action(tools: Tools) -> Action:
    runtime = load_runtime(tools)
    return lambda context, task: isolated(lambda: _check(runtime, context, task), task["log"], None)


def _check(runtime: ctypes.CDLL, context: Context, task: Task) -> Json:
    group, stored = context.group, task["stored"]
    signal.alarm(group["seconds"])
    spec = context.compiler.accept(task["row"]).spec
    traced = context.compiler.trace(spec)
    try:
        if traced.llvm_ir is None:
            raise CannotRunError("it was not made from LLVM IR")
        ir = traced.llvm_ir()
        digest = hashlib.sha256(generate_checked(traced.generate)).hexdigest()
        # For an object that is known not to reproduce, equal IR is the most that can be shown.
        if digest != stored["sha256"] and ir_key(group, traced) != stored.get("ir_sha256"):
            return {"differs": digest}
        device = Device(runtime, context.tools, ir, stored["kernels"], group["target"])
    except CannotRunError as error:
        return {"cannot_run": str(error)}
    reference = context.importer.import_file(
        os.path.normpath(f"{group['folder']}/{stored['reference']}")
    )
    if not hasattr(reference, "cases"):
        raise BuildError(f"{stored['reference']} must define cases(spec, arch)")
    results = []
    for case in reference.cases(spec, group["target"]):
        signal.alarm(0)
        result = isolated(functools.partial(_run_case, device, case), task["log"], group["seconds"])
        results.append({"name": case.name, **result})
        signal.alarm(group["seconds"])
    if not results:
        raise BuildError(f"{stored['reference']} yields no case for this spec")
    return {"cases": results, **context.imported.then(context.watch.take()).summary()}


def _run_case(device: Device, case: Case) -> Json:
    if not any(np.size(expect.values) for expect in case.expect):
        raise BuildError("the case expects nothing")
    try:
        _run_both_ways(device, case)
    except KernelFaultError as error:
        return {"error": str(error)}
    except CannotRunError as error:
        return {"cannot_run": str(error)}
    total = sum(math.prod(launch.grid) for launch in case.launches)
    ran = sum(len(each.workgroups or ()) or math.prod(each.grid) for each in case.launches)
    return {"workgroups": total, "workgroups_run": ran}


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
