"""Read each kernel's launch from the traced launcher.

FlyDSL's first passes turn tensors into the arguments that a kernel really takes. They run here on a
copy of the launcher beside empty kernels, which is quick, and needs no code generation.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from krepro.common.digests import sha256
from krepro.common.expression import Expression, call, names_in
from krepro.common.launch import Launch, Parameter, Sizes
from krepro.worker.adapters.flydsl.arguments import member_at, parameters_of
from krepro.worker.adapters.flydsl.arithmetic import (
    Arithmetic,
    NotArithmeticError,
    producer_of,
    uncast,
)
from krepro.worker.adapters.flydsl.capture import LauncherCall, Value
from krepro.worker.adapters.flydsl.releases import Release

_PASSES = [
    "fly-rewrite-func-signature",
    "fly-canonicalize",
    "fly-layout-lowering",
    "canonicalize",
    "cse",
]
_PROBE = "krepro_probe_"
_STREAM = "!gpu.async.token"


def launches_of(release: Release, launcher: LauncherCall) -> list[Launch]:
    """One that cannot be read says so. That must never cost the object."""
    try:
        with release.context:
            launches = _Launcher(release, launcher).launches()
    except Exception as error:
        gap = f"its launcher could not be read ({type(error).__name__}: {str(error)[:80]})"
        launches = [
            Launch(symbol, cluster=None, condition=None, gap=gap) for symbol in launcher.kernels
        ]
    return [
        replace(each, launcher_sha256=sha256(_host_function(launcher).encode()))
        if each.gap or each.is_in_a_loop
        else each
        for each in launches
    ]


class _Launcher:
    def __init__(self, release: Release, launcher: LauncherCall) -> None:
        self._kernels = launcher.kernels
        own = [each for each in launcher.parameters if each.type != _STREAM]
        values = [*own, *(each for kernel in launcher.kernels.values() for each in kernel)]
        types = list(dict.fromkeys(each.type for each in values))
        self._module = release.ir.Module.parse(_copy_of(launcher, types))
        release.run(self._module, _PASSES, {})

        _, function, *probes = self._module.body.operations
        self._lowered = {
            kind: [str(each.type) for each in probe.arguments]
            for kind, probe in zip(types, probes, strict=True)
        }
        self._body = function.regions[0].blocks[0]
        arguments = [each for each in self._body.arguments if str(each.type) != _STREAM]
        self._own = dict(zip(arguments, self._parameters(own), strict=False))
        first_named = [replace(each, name=each.first_name or each.name) for each in own]
        self._given = dict(zip(arguments, self._parameters(first_named), strict=False))

    def launches(self) -> list[Launch]:
        return [self._launch(each, around) for each, around in _launches_in(self._body, ())]

    def _parameters(self, values: list[Value]) -> list[Parameter]:
        return [
            each for value in values for each in parameters_of(value, self._lowered[value.type])
        ]

    def _launch(self, operation: Any, around: tuple[tuple[Any, int], ...]) -> Launch:
        symbol = operation.kernel.value[-1]
        parameters = self._parameters(self._kernels[symbol])
        operands = list(zip(operation.kernelOperands, parameters, strict=False))
        given = {uncast(value): parameter for value, parameter in reversed(operands)}
        taken = {each.name for each in parameters}
        host: dict[str, Parameter] = {}

        def name_of(value: Any) -> str | None:
            """By the kernel's own arguments where that can be done, since the host has those at hand."""
            if name := _name_among(given, value):
                return name
            if name := _name_among(self._own, value):
                name = name.replace(".", "_")
                name = f"host_{name}" if name in taken else name
                kind = {"index": "i64", "i1": "bool"}.get(str(value.type), str(value.type))
                members = self._own[value].members if value in self._own else (("", kind),)
                host[name] = Parameter(name, members)
            return name

        launch = Launch(
            symbol,
            tuple(parameters),
            passed=tuple(self._passed(operands)),
            is_in_a_loop=any(each.name != "scf.if" for each, _ in around),
            fixed_sizes=tuple(_fixed_sizes(operation)),
        )
        arithmetic = Arithmetic(name_of)
        for name in launch.parts:
            try:
                launch = launch.with_part(name, _part(name, operation, around, arithmetic))
            except NotArithmeticError as error:
                launch = replace(launch.with_part(name, None), gap=f"the launcher uses {error}")
        used = set().union(*map(names_in, launch.expressions))
        return replace(launch, host=tuple(host[name] for name in sorted(host.keys() & used)))

    def _passed(self, operands: list[tuple[Any, Parameter]]) -> Iterator[tuple[str, str]]:
        arithmetic = Arithmetic(lambda value: _name_among(self._given, value))
        for value, parameter in operands:
            if (words := arithmetic.in_words(value)) != parameter.name:
                yield parameter.name, words


def _host_function(launcher: LauncherCall) -> str:
    operations = (each.operation for each in launcher.prepared.module.body.operations)
    *_, function = (each for each in operations if each.name == "func.func")
    return str(function.get_asm(use_local_scope=True, assume_verified=True))


def _fixed_sizes(launch: Any) -> Iterator[tuple[str, int, int]]:
    for name, axis in itertools.product(("grid", "block", "cluster"), range(3)):
        size = getattr(launch, f"{name}Size{'XYZ'[axis]}")
        source = None if size is None else producer_of(size)
        if source is not None and source.name == "arith.constant":
            yield name, axis, int(source.attributes["value"].value)


def _copy_of(launcher: LauncherCall, types: list[str]) -> str:
    """With a function for each type, whose arguments show what the passes make of that."""
    kernels = []
    for symbol, values in launcher.kernels.items():
        arguments = ", ".join(f"%{at}: {each.type}" for at, each in enumerate(values))
        kernels.append(f'gpu.func @"{symbol}"({arguments}) kernel {{ gpu.return }}')
    probes = (f"func.func @{_PROBE}{at}(%0: {kind}) {{ return }}" for at, kind in enumerate(types))
    lines = ["gpu.module @kernels {", *kernels, "}", _host_function(launcher), *probes]
    return "\n".join(["module attributes {gpu.container_module} {", *lines, "}"])


def _launches_in(
    block: Any, around: tuple[tuple[Any, int], ...]
) -> Iterator[tuple[Any, tuple[tuple[Any, int], ...]]]:
    """Each with the operations around it, and the number of the region that it lies in."""
    for operation in block.operations:
        if operation.operation.name == "gpu.launch_func":
            yield operation, around
        for number, region in enumerate(operation.regions):
            for inner in region.blocks:
                yield from _launches_in(inner, (*around, (operation.operation, number)))


def _name_among(named: dict[Any, Parameter], value: Any) -> str | None:
    if value in named:
        return named[value].name
    source = producer_of(value)
    if source is None or source.name != "llvm.extractvalue" or source.operands[0] not in named:
        return None
    struct = source.operands[0]
    position = member_at(str(struct.type), list(source.attributes["position"]))
    return list(named[struct].values)[position]


def _part(
    name: str, launch: Any, around: tuple[tuple[Any, int], ...], arithmetic: Arithmetic
) -> Sizes:
    if name == "when":
        return (_condition(around, arithmetic),)
    if name == "dynamic_lds":
        size = launch.dynamicSharedMemorySize
        return (0 if size is None else arithmetic.read(size),)
    sizes = (getattr(launch, f"{name}Size{axis}") for axis in "XYZ")
    return tuple(1 if size is None else arithmetic.read(size) for size in sizes)


def _condition(around: tuple[tuple[Any, int], ...], arithmetic: Arithmetic) -> Expression:
    condition: Expression = 1
    for operation, region in around:
        if operation.name != "scf.if":
            continue
        test = arithmetic.read(operation.operands[0])
        test = call("==", test, 0) if region else test
        condition = test if condition == 1 else call("&", condition, test)
    return condition
