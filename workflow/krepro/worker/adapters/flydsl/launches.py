"""Read each kernel's launch from the IR of a traced launcher.

FlyDSL's first passes turn tensors into the arguments that a kernel really takes. We run those passes
on a copy of the launcher with empty kernels, which is quick and needs no code generation.

A lock stores each launch's `gap`, so the text of the gaps must not change.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from krepro.common.digests import sha256
from krepro.common.expression import Expression, call, names_in
from krepro.common.launch import Launch, Parameter, Sizes
from krepro.worker.adapters.flydsl.arguments import flat_member_index, lower_argument
from krepro.worker.adapters.flydsl.arithmetic import (
    ExpressionReader,
    NotArithmeticError,
    defining_operation,
    strip_wide_casts,
)
from krepro.worker.adapters.flydsl.capture import LauncherCall, TracedArgument
from krepro.worker.adapters.flydsl.releases import Release

_PASSES = [
    "fly-rewrite-func-signature",
    "fly-canonicalize",
    "fly-layout-lowering",
    "canonicalize",
    "cse",
]
_PROBE_PREFIX = "krepro_probe_"
_STREAM_TYPE = "!gpu.async.token"

# The operations around a launch, outermost first, each with the index of the region that holds it.
_Nesting = tuple[tuple[Any, int], ...]


def read_launches(release: Release, launcher: LauncherCall) -> list[Launch]:
    """Return the launches that a launcher makes.

    An unreadable launcher must never fail the object, so its launches get a `gap` instead. A launch
    that is not known in full gets the digest of the launcher's IR, so that a change is still noticed.
    """
    try:
        with release.context:
            launches = _LauncherReader(release, launcher).read_all()
    except Exception as error:
        gap = f"its launcher could not be read ({type(error).__name__}: {str(error)[:80]})"
        launches = [
            Launch(symbol, cluster=None, condition=None, gap=gap) for symbol in launcher.kernels
        ]
    for index, launch in enumerate(launches):
        if launch.gap or launch.is_in_a_loop:
            digest = sha256(_launcher_text(launcher).encode())
            launches[index] = replace(launch, launcher_sha256=digest)
    return launches


class _LauncherReader:
    """Lowers a copy of one launcher, and reads the launches from that copy."""

    def __init__(self, release: Release, launcher: LauncherCall) -> None:
        self._kernels = launcher.kernels
        traced = [argument for argument in launcher.parameters if argument.type != _STREAM_TYPE]
        all_arguments = itertools.chain(traced, *launcher.kernels.values())
        types = list(dict.fromkeys(argument.type for argument in all_arguments))
        self._module = release.ir.Module.parse(_probe_module_text(launcher, types))
        release.run_passes(self._module, _PASSES, {})

        _, function, *probes = self._module.body.operations
        self._lowered_types: dict[str, list[str]] = {}
        for flydsl_type, probe in zip(types, probes, strict=True):
            self._lowered_types[flydsl_type] = [str(value.type) for value in probe.arguments]
        self._body = function.regions[0].blocks[0]

        # Both of these map each of the launcher's IR arguments to a parameter. The second uses the
        # name that the same placeholder had in the first launcher that got it.
        values = [value for value in self._body.arguments if str(value.type) != _STREAM_TYPE]
        self._parameters = dict(zip(values, self._lower(traced), strict=False))
        renamed = [replace(item, name=item.first_name or item.name) for item in traced]
        self._first_named_parameters = dict(zip(values, self._lower(renamed), strict=False))

    def read_all(self) -> list[Launch]:
        """Return the launcher's launches, in program order."""
        launches = _find_launches(self._body, ())
        return [self._read_launch(operation, nesting) for operation, nesting in launches]

    def _lower(self, arguments: list[TracedArgument]) -> list[Parameter]:
        parameters = []
        for argument in arguments:
            parameters += lower_argument(argument, self._lowered_types[argument.type])
        return parameters

    def _read_launch(self, operation: Any, nesting: _Nesting) -> Launch:
        """Return the launch that a `gpu.launch_func` operation makes."""
        symbol = operation.kernel.value[-1]
        parameters = self._lower(self._kernels[symbol])
        operands = list(zip(operation.kernelOperands, parameters, strict=False))
        # If one value is passed for several parameters, the first parameter gives it its name.
        kernel_parameters = {
            strip_wide_casts(value): parameter for value, parameter in reversed(operands)
        }
        kernel_names = {parameter.name for parameter in parameters}
        host_values: dict[str, Parameter] = {}

        def name_of(value: Any) -> str | None:
            """Return a value's name as a kernel argument if possible, or else as a host value."""
            if name := _find_name(kernel_parameters, value):
                return name
            name = _find_name(self._parameters, value)
            if not name:
                return None
            name = name.replace(".", "_")
            if name in kernel_names:
                name = f"host_{name}"
            host_values[name] = self._host_parameter(name, value)
            return name

        launch = Launch(
            symbol,
            tuple(parameters),
            passed=tuple(self._describe_passed(operands)),
            is_in_a_loop=any(outer.name != "scf.if" for outer, _ in nesting),
            fixed_sizes=tuple(_constant_sizes(operation)),
        )
        reader = ExpressionReader(name_of)
        for part in launch.parts:
            try:
                launch = launch.with_part(part, _read_part(part, operation, nesting, reader))
            except NotArithmeticError as error:
                launch = replace(launch.with_part(part, None), gap=f"the launcher uses {error}")
        used_names = set().union(*map(names_in, launch.expressions))
        host = tuple(host_values[name] for name in sorted(host_values.keys() & used_names))
        return replace(launch, host=host)

    def _host_parameter(self, name: str, value: Any) -> Parameter:
        """Return the parameter for one of the launcher's arguments, or for a member of one."""
        if value in self._parameters:
            return Parameter(name, self._parameters[value].members)
        mlir_type = str(value.type)
        scalar = {"index": "i64", "i1": "bool"}.get(mlir_type, mlir_type)
        return Parameter(name, (("", scalar),))

    def _describe_passed(self, operands: list[tuple[Any, Parameter]]) -> Iterator[tuple[str, str]]:
        """Yield each kernel parameter's name and value, skipping launcher arguments of the same name."""
        reader = ExpressionReader(lambda value: _find_name(self._first_named_parameters, value))
        for value, parameter in operands:
            description = reader.describe(value)
            if description != parameter.name:
                yield parameter.name, description


def _launcher_text(launcher: LauncherCall) -> str:
    """Return the IR of the launcher's host function."""
    operations = [view.operation for view in launcher.prepared.module.body.operations]
    *_, function = [operation for operation in operations if operation.name == "func.func"]
    return str(function.get_asm(use_local_scope=True, assume_verified=True))


def _constant_sizes(launch: Any) -> Iterator[tuple[str, int, int]]:
    """Yield the part, axis and size of each dimension of a launch that is a constant."""
    for part, axis in itertools.product(("grid", "block", "cluster"), range(3)):
        size = getattr(launch, f"{part}Size{'XYZ'[axis]}")
        source = None if size is None else defining_operation(size)
        if source is not None and source.name == "arith.constant":
            yield part, axis, int(source.attributes["value"].value)


def _probe_module_text(launcher: LauncherCall, types: list[str]) -> str:
    """Return a module with the launcher, empty kernels, and a probe function for each type.

    After the passes have run, a probe's arguments show what its type is lowered to.
    """
    lines = ["module attributes {gpu.container_module} {", "gpu.module @kernels {"]
    for symbol, arguments in launcher.kernels.items():
        signature = ", ".join(f"%{index}: {item.type}" for index, item in enumerate(arguments))
        lines.append(f'gpu.func @"{symbol}"({signature}) kernel {{ gpu.return }}')
    lines += ["}", _launcher_text(launcher)]
    for index, flydsl_type in enumerate(types):
        lines.append(f"func.func @{_PROBE_PREFIX}{index}(%0: {flydsl_type}) {{ return }}")
    lines.append("}")
    return "\n".join(lines)


def _find_launches(block: Any, nesting: _Nesting) -> Iterator[tuple[Any, _Nesting]]:
    """Yield each `gpu.launch_func` in a block, at any depth, with the operations around it."""
    for operation in block.operations:
        if operation.operation.name == "gpu.launch_func":
            yield operation, nesting
        for index, region in enumerate(operation.regions):
            for inner in region.blocks:
                yield from _find_launches(inner, (*nesting, (operation.operation, index)))


def _find_name(parameters: dict[Any, Parameter], value: Any) -> str | None:
    """Return the name of a value that is one of these parameters or a member of one, or None."""
    if value in parameters:
        return parameters[value].name
    source = defining_operation(value)
    if source is None or source.name != "llvm.extractvalue":
        return None
    struct = source.operands[0]
    if struct not in parameters:
        return None
    index = flat_member_index(str(struct.type), list(source.attributes["position"]))
    return list(parameters[struct].values)[index]


def _read_part(part: str, launch: Any, nesting: _Nesting, reader: ExpressionReader) -> Sizes:
    """Return the expressions for one of `Launch.parts`, such as the grid."""
    if part == "when":
        return (_read_condition(nesting, reader),)
    if part == "dynamic_lds":
        size = launch.dynamicSharedMemorySize
        return (0 if size is None else reader.read(size),)
    sizes = []
    for axis in "XYZ":
        size = getattr(launch, f"{part}Size{axis}")
        sizes.append(1 if size is None else reader.read(size))
    return tuple(sizes)


def _read_condition(nesting: _Nesting, reader: ExpressionReader) -> Expression:
    """Return the condition under which a launch happens, from the `scf.if` operations around it."""
    condition: Expression = 1
    for operation, region_index in nesting:
        if operation.name != "scf.if":
            continue
        test = reader.read(operation.operands[0])
        if region_index:  # The launch is in the `else` branch.
            test = call("==", test, 0)
        condition = test if condition == 1 else call("&", condition, test)
    return condition
