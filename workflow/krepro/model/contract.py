"""What an op declares about its objects, and the check of an object against that."""

import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass

from krepro.common.kernel import Kernel
from krepro.formats import custom_config
from krepro.formats.amdgpu import TARGETS
from krepro.formats.code_object import CodeObject
from krepro.formats.yaml_text import Node
from krepro.model.spelling import suggest

SCALAR_BYTES = {
    "ptr": 8, "i8": 1, "u8": 1, "i16": 2, "u16": 2, "i32": 4, "u32": 4, "i64": 8, "u64": 8,
    "f32": 4, "f64": 8,
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class Parameter:
    """An argument as op.yaml declares it."""

    name: str
    members: tuple[tuple[str, str], ...]  # (name, type); a scalar has one, with no name

    @property
    def kind(self) -> str:
        return "global_buffer" if self.members == (("", "ptr"),) else "by_value"

    @property
    def size(self) -> int:
        return sum(SCALAR_BYTES[kind] for _, kind in self.members)


@dataclass(frozen=True, slots=True)
class DeclaredKernel:
    """A kernel that each of the op's objects must hold."""

    symbol: str  # may hold `*`
    role: str | None  # of every kernel but the first, such as `reduce`
    parameters: tuple[Parameter, ...] | None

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
    parameters = None
    if "arguments" in values:
        parameters = tuple(_parameter(*item) for item in node["arguments"].value.items())
    return DeclaredKernel(values["symbol"], values.get("role"), parameters)


def _parameter(name: str, node: Node) -> Parameter:
    members: dict[str, Node] = node.value if isinstance(node.value, dict) else {"": node}
    for word in (name, *filter(None, members)):
        if not (word.isascii() and word.isidentifier()):
            raise node.error(f"the argument name {word!r} must be a C identifier")
    for member in members.values():
        if member.value not in SCALAR_BYTES:
            raise member.error(f"{name}: unknown type; {suggest(member.value, SCALAR_BYTES)}")
    return Parameter(name, tuple((key, member.value) for key, member in members.items()))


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
        if not (has_the_type and end <= argument.offset <= natural):
            yield (
                f"argument {parameter.name} of {kernel.symbol} is {argument.kind} of "
                f"{argument.size} bytes at {argument.offset}, but op.yaml declares "
                f"{parameter.kind} of {parameter.size} at {natural}"
            )
            return
        end = argument.offset + argument.size


def _symbols(code: CodeObject) -> str:
    return ", ".join(kernel.symbol for kernel in code.kernels)
