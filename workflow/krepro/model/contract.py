"""What an op declares about its objects, and the check of an object against that."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.kernel import Kernel
from krepro.common.launch import SCALAR_BYTES, Launch, Parameter
from krepro.errors import FormatError
from krepro.formats import custom_config
from krepro.formats.amdgpu import TARGETS
from krepro.formats.code_object import CodeObject
from krepro.formats.yaml_text import Node
from krepro.model import declared_launch, launches
from krepro.model.declared_launch import DeclaredLaunch


@dataclass(frozen=True, slots=True)
class DeclaredKernel:
    """A kernel that each of the op's objects must hold."""

    symbol: str  # may hold `*`
    role: str | None  # of every kernel but the first, such as `reduce`
    launch: DeclaredLaunch

    @property
    def parameters(self) -> tuple[Parameter, ...] | None:
        return self.launch.parameters

    def matches(self, kernel: Kernel) -> bool:
        return fnmatch.fnmatchcase(kernel.symbol, self.symbol)


@dataclass(frozen=True, slots=True)
class Contract:
    """The kernels and the most spills that op.yaml declares."""

    kernels: tuple[DeclaredKernel, ...] = ()
    vgpr_spills: int | None = None
    sgpr_spills: int | None = None

    def ordered_kernels(self, code: CodeObject, symbol: str | None) -> tuple[Kernel, ...]:
        """The object's kernels: first the one that descriptors name, then as declared."""

        def rank(kernel: Kernel) -> tuple[bool, int]:
            is_other = kernel.symbol != symbol
            for position, declared in enumerate(self.kernels):
                if declared.matches(kernel):
                    return is_other, position
            return is_other, len(self.kernels)

        return tuple(sorted(code.kernels, key=rank))

    def breaches(self, code: CodeObject, target: str, symbol: str | None) -> Iterator[str]:
        """Every way in which an object is unfit to ship for `target`."""
        yield from load_faults(code, target)
        yield from custom_config.faults(code)
        if symbol is not None and code.kernel(symbol) is None:
            yield f"has no kernel {symbol}, only {_symbols(code)}"
        kernels = self.ordered_kernels(code, symbol)
        for position, declared in enumerate(self.kernels):
            found = kernels[position] if position < len(kernels) else None
            if found is None or not declared.matches(found):
                yield f"has no kernel {declared.symbol}, which op.yaml declares, only {_symbols(code)}"
            elif declared.parameters is not None:
                yield from _layout_faults(found, declared.parameters)
        for kernel in kernels:
            for registers, spilt, allowed in (
                ("VGPRs", kernel.vgpr_spills, self.vgpr_spills),
                ("SGPRs", kernel.sgpr_spills, self.sgpr_spills),
            ):
                if allowed is not None and spilt > allowed:
                    yield f"{kernel.symbol} spills {spilt} {registers}; op.yaml allows {allowed}"

    def launches(
        self, kernels: Sequence[Kernel], traced: Sequence[Launch], spec: Json, target: str
    ) -> tuple[Launch, ...]:
        """For an object with no breach, whose kernels are in order. Raises FormatError for a false one."""
        by_symbol = {kernel.symbol: kernel for kernel in kernels}
        declared = {
            kernel.symbol: each.launch for kernel, each in zip(kernels, self.kernels, strict=False)
        }
        if traced:
            found = [launches.fitted(each, by_symbol[each.symbol]) for each in traced]
        else:
            symbols = [symbol for symbol, each in declared.items() if each.parts]
            order = {symbol: declared[symbol].order or at for at, symbol in enumerate(symbols, 1)}
            found = [Launch(symbol) for symbol in sorted(symbols, key=order.__getitem__)]
        for position, launch in enumerate(found):
            kernel = by_symbol[launch.symbol]
            if its := declared.get(launch.symbol):
                try:
                    _require_order(its, [each.symbol for each in found].index(launch.symbol) + 1)
                    found[position] = (
                        launches.completed(launch, its, spec)
                        if traced
                        else launches.from_a_declaration(kernel, its, spec)
                    )
                except FormatError as error:
                    raise FormatError(f"{launch.symbol}: {error}") from None
            if fault := next(launches.faults(found[position], kernel, target), None):
                raise FormatError(fault)
        return tuple(found)


def _require_order(declared: DeclaredLaunch, place: int) -> None:
    if declared.order not in (None, place):
        raise FormatError(f"it is launch {place}, but op.yaml declares `order: {declared.order}`")


def load_faults(code: CodeObject, target: str) -> Iterator[str]:
    """What would stop the runtime from loading or launching an object."""
    if code.target.name != target:
        yield f"is built for {code.target.name}, not {target}"
    elif code.target.is_generic and (code.version < 6 or code.generic_version < 1):
        yield "is generic, but lacks code object version 6 or a generic version"
    for kernel in code.kernels:
        if kernel.symbol not in code.loadable:
            yield f"does not export the kernel descriptor of {kernel.symbol}"
        if kernel.lds_bytes > TARGETS[target].lds_bytes:
            limit = TARGETS[target].lds_bytes
            yield f"{kernel.symbol} needs {kernel.lds_bytes} bytes of LDS; {target} has {limit}"


def read(op: Node) -> Contract:
    kernels = tuple(
        _declared_kernel(node, is_first=position == 0)
        for position, node in enumerate(op.get("kernels", ()))
    )
    spills = op["spills"].plain() if "spills" in op.value else {}
    if (spills.get("vgpr") or spills.get("sgpr")) and not spills.get("reason"):
        raise op["spills"].error("spills: say why they are acceptable, under `reason`")
    return Contract(kernels, spills.get("vgpr"), spills.get("sgpr"))


def _declared_kernel(node: Node, *, is_first: bool) -> DeclaredKernel:
    values = node.plain()
    if ("role" in values) == is_first:
        raise node.error("kernels: give a `role` to every kernel but the first")
    return DeclaredKernel(values["symbol"], values.get("role"), declared_launch.read(node))


def _layout_faults(kernel: Kernel, parameters: tuple[Parameter, ...]) -> Iterator[str]:
    if len(kernel.arguments) != len(parameters):
        found = len(kernel.arguments)
        yield f"{kernel.symbol} takes {found} arguments, but op.yaml declares {len(parameters)}"
        return
    end = 0
    for argument, parameter in zip(kernel.arguments, parameters, strict=True):
        # A struct may be packed, and so start before its natural alignment.
        alignment = max((SCALAR_BYTES[kind] for _, kind in parameter.members), default=1)
        natural = end + -end % alignment
        has_the_type = argument.kind == parameter.kind and argument.size == parameter.size
        is_in_place = end <= argument.offset <= natural or argument.name == parameter.name
        if not (has_the_type and is_in_place):
            yield (
                f"argument {parameter.name} of {kernel.symbol} is {argument.kind} of "
                f"{argument.size} bytes at {argument.offset}, but op.yaml declares "
                f"{parameter.kind} of {parameter.size} at {natural}"
            )
            return
        end = argument.offset + argument.size


def _symbols(code: CodeObject) -> str:
    return ", ".join(kernel.symbol for kernel in code.kernels)
