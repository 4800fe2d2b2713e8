"""Reads an op's contract (the kernels and spill limits it declares), and checks objects against it."""

import fnmatch
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from krepro.common import Json
from krepro.common.kernel import Kernel
from krepro.common.launch import SCALAR_BYTES, Launch, Parameter
from krepro.common.mangling import names_of, source_name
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

    symbol: str  # or the kernel's name in its C++ source; `*` matches any text
    role: str | None  # such as `reduce`; None for the first kernel
    launch: DeclaredLaunch

    @property
    def parameters(self) -> tuple[Parameter, ...] | None:
        """The declared `arguments`, or None if op.yaml leaves them out."""
        return self.launch.parameters

    def matches(self, kernel: Kernel) -> bool:
        """Return whether a kernel's symbol, or its name in the source, matches the declared pattern."""
        return any(fnmatch.fnmatchcase(name, self.symbol) for name in names_of(kernel.symbol))


@dataclass(frozen=True, slots=True)
class Contract:
    """The kernels and the spill limits that op.yaml declares. A limit of None allows any number."""

    kernels: tuple[DeclaredKernel, ...] = ()
    vgpr_spills: int | None = None
    sgpr_spills: int | None = None

    def ordered_kernels(self, code: CodeObject, symbol: str | None) -> tuple[Kernel, ...]:
        """Return an object's kernels with `symbol` first, and the rest in their declared order."""

        def rank(kernel: Kernel) -> tuple[bool, int]:
            is_secondary = kernel.symbol != symbol
            for position, declared in enumerate(self.kernels):
                if declared.matches(kernel):
                    return is_secondary, position
            return is_secondary, len(self.kernels)

        return tuple(sorted(code.kernels, key=rank))

    def violations(self, code: CodeObject, target: str, symbol: str | None) -> Iterator[str]:
        """Yield a message for each reason why an object must not ship for `target`."""
        yield from find_load_errors(code, target)
        yield from custom_config.find_problems(code)
        symbols = ", ".join(map(_describe, code.kernels))
        if symbol is not None and code.kernel(symbol) is None:
            yield f"has no kernel {symbol}, only {symbols}"
        kernels = self.ordered_kernels(code, symbol)
        for position, declared in enumerate(self.kernels):
            if position >= len(kernels) or not declared.matches(kernels[position]):
                yield f"has no kernel {declared.symbol}, which op.yaml declares, only {symbols}"
            elif declared.parameters is not None:
                yield from _check_arguments(kernels[position], declared.parameters)
        for kernel in kernels:
            for registers, spills, limit in (
                ("VGPRs", kernel.vgpr_spills, self.vgpr_spills),
                ("SGPRs", kernel.sgpr_spills, self.sgpr_spills),
            ):
                if limit is not None and spills > limit:
                    yield f"{kernel.symbol} spills {spills} {registers}; op.yaml allows {limit}"

    def launches(
        self, kernels: Sequence[Kernel], traced: Sequence[Launch], spec: Json, target: str
    ) -> tuple[Launch, ...]:
        """Return an object's launches, combining what was traced with what op.yaml declares.

        The object must satisfy the contract, and `kernels` must come from `ordered_kernels`.
        Raise FormatError if a declaration contradicts the trace, or if a launch could not run.
        """
        by_symbol = {kernel.symbol: kernel for kernel in kernels}
        declarations = {}
        for kernel, declared_kernel in zip(kernels, self.kernels, strict=False):
            declarations[kernel.symbol] = declared_kernel.launch
        if traced:
            drafts = [launches.fit_to_kernel(launch, by_symbol[launch.symbol]) for launch in traced]
        else:
            drafts = [Launch(symbol) for symbol in _order_declared_launches(declarations)]
        symbols = [draft.symbol for draft in drafts]

        result = []
        for launch in drafts:
            symbol = launch.symbol
            kernel = by_symbol[symbol]
            if declared := declarations.get(symbol):
                try:
                    _require_order(declared, symbols.index(symbol) + 1)
                    if traced:
                        launch = launches.apply_declaration(launch, declared, spec)
                    else:
                        launch = launches.from_declaration(kernel, declared, spec)
                except FormatError as error:
                    raise FormatError(f"{symbol}: {error}") from None
            if fault := next(launches.find_faults(launch, kernel, target), None):
                raise FormatError(fault)
            result.append(launch)
        return tuple(result)


def _describe(kernel: Kernel) -> str:
    """Return a kernel's symbol, after its name in the source if that is different."""
    name = source_name(kernel.symbol)
    return name if name == kernel.symbol else f"{name} ({kernel.symbol})"


def _order_declared_launches(declarations: dict[str, DeclaredLaunch]) -> list[str]:
    """Return the symbols of the kernels that declare a launch, in the order of their launches."""
    symbols = [symbol for symbol, declared in declarations.items() if declared.parts]
    positions = {}
    for listed_position, symbol in enumerate(symbols, start=1):
        positions[symbol] = declarations[symbol].order or listed_position
    return sorted(symbols, key=lambda symbol: positions[symbol])


def _require_order(declared: DeclaredLaunch, position: int) -> None:
    if declared.order not in (None, position):
        raise FormatError(
            f"it is launch {position}, but op.yaml declares `order: {declared.order}`"
        )


def find_load_errors(code: CodeObject, target: str) -> Iterator[str]:
    """Yield a message for each fault that would stop the runtime from loading or launching an object."""
    if code.target.name != target:
        yield f"is built for {code.target.name}, not {target}"
    elif code.target.is_generic and (code.version < 6 or code.generic_version < 1):
        yield "is generic, but lacks code object version 6 or a generic version"
    for kernel in code.kernels:
        if kernel.symbol not in code.loadable:
            yield f"does not export the kernel descriptor of {kernel.symbol}"
        limit = TARGETS[target].lds_bytes
        if kernel.lds_bytes > limit:
            yield f"{kernel.symbol} needs {kernel.lds_bytes} bytes of LDS; {target} has {limit}"


def read(op: Node) -> Contract:
    """Read the keys `kernels` and `spills` of an op.yaml."""
    kernels = tuple(
        _read_kernel(node, is_first=position == 0)
        for position, node in enumerate(op.get("kernels", ()))
    )
    spills = op["spills"].plain() if "spills" in op.value else {}
    if (spills.get("vgpr") or spills.get("sgpr")) and not spills.get("reason"):
        raise op["spills"].error("spills: say why they are acceptable, under `reason`")
    return Contract(kernels, spills.get("vgpr"), spills.get("sgpr"))


def _read_kernel(node: Node, *, is_first: bool) -> DeclaredKernel:
    values = node.plain()
    needs_role = not is_first
    if ("role" in values) != needs_role:
        raise node.error("kernels: give a `role` to every kernel but the first")
    if "<" in values["symbol"]:
        raise node["symbol"].error(
            "symbol: leave out the template arguments. A HIP op gives those under `kernel`"
        )
    return DeclaredKernel(values["symbol"], values.get("role"), declared_launch.read(node))


def _check_arguments(kernel: Kernel, parameters: tuple[Parameter, ...]) -> Iterator[str]:
    """Yield a message for the first difference between a kernel's arguments and the declared ones."""
    count = len(kernel.arguments)
    if count != len(parameters):
        yield f"{kernel.symbol} takes {count} arguments, but op.yaml declares {len(parameters)}"
        return
    previous_end = 0
    for argument, parameter in zip(kernel.arguments, parameters, strict=True):
        alignment = max((SCALAR_BYTES[kind] for _, kind in parameter.members), default=1)
        aligned_offset = previous_end + -previous_end % alignment
        has_same_type = argument.kind == parameter.kind and argument.size == parameter.size
        # A struct may be packed, and so start before its natural alignment.
        is_in_place = previous_end <= argument.offset <= aligned_offset
        if not (has_same_type and (is_in_place or argument.name == parameter.name)):
            yield (
                f"argument {parameter.name} of {kernel.symbol} is {argument.kind} of "
                f"{argument.size} bytes at {argument.offset}, but op.yaml declares "
                f"{parameter.kind} of {parameter.size} at {aligned_offset}"
            )
            return
        previous_end = argument.offset + argument.size
