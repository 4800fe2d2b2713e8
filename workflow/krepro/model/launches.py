"""Combines a traced launch with what `op.yaml` declares, checks it, and describes it to users."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from krepro.common import Json
from krepro.common.expression import CHOICE, Call, Expression, as_text, names_in, substitute
from krepro.common.kernel import Kernel
from krepro.common.launch import (
    SCALAR_BYTES,
    Launch,
    Parameter,
    Sizes,
    fixed_block,
    is_integer,
)
from krepro.errors import FormatError
from krepro.formats.amdgpu import TARGETS
from krepro.model.declared_launch import DeclaredLaunch
from krepro.model.equivalence import are_equivalent
from krepro.model.spelling import suggest


def describe_launch(launch: Launch) -> dict[str, str]:
    """Return the text to show for each part of a launch, leaving out parts that have their default."""
    texts = {"arguments": "unknown"}
    if launch.parameters is not None:
        texts["arguments"] = _format_parameters(launch.parameters)
    default_parts = Launch("").parts
    for name, part in launch.parts.items():
        if part is None or part != default_parts[name]:
            texts[name] = _format_part(part)
    optional = {
        "host": _format_parameters(launch.host) if launch.host else "",
        "passed": ", ".join(f"{name} = {value}" for name, value in launch.passed),
        "source names": ", ".join(launch.source_names),
        "repeats": "in a loop" if launch.is_in_a_loop else "",
    }
    return texts | {name: text for name, text in optional.items() if text}


def describe_gap(launch: Launch) -> str | None:
    """Return a message that says what is unknown about a launch, or None if it is fully known."""
    if not launch.unknown_parts:
        return launch.gap
    cause = f", as {launch.gap}" if launch.gap else ""
    unknown = " and ".join(f"`{name}`" for name in launch.unknown_parts)
    return f"its launch lacks {unknown}{cause}; declare that under `kernels` in op.yaml"


def _format_part(part: Sizes | None) -> str:
    if part is None:
        return "unknown"
    text = ", ".join(map(as_text, part))
    return f"({text})" if len(part) > 1 else text


def _format_parameters(parameters: tuple[Parameter, ...]) -> str:
    texts = [f"{parameter.name}: {_format_type(parameter)}" for parameter in parameters]
    return f"({', '.join(texts)})"


def _format_type(parameter: Parameter) -> str:
    first_name, first_kind = parameter.members[0]
    if not first_name:
        return first_kind
    members = ", ".join(f"{name}: {kind}" for name, kind in parameter.members)
    return f"{{{members}}}"


def fit_to_kernel(traced: Launch, kernel: Kernel) -> Launch:
    """Return a traced launch, without its arguments if they do not match the compiled kernel's.

    Every part that names one of the dropped arguments becomes unknown too.
    """
    if traced.parameters is None or _match_arguments(traced.parameters, kernel):
        return traced
    launch = replace(traced, parameters=None, passed=(), gap="its arguments are of an unusual type")
    host_names = {parameter.name for parameter in traced.host}
    for name, part in traced.parts.items():
        if _variables_in(part or ()) - host_names:
            launch = launch.with_part(name, None)
    return launch


def _match_arguments(parameters: tuple[Parameter, ...], kernel: Kernel) -> bool:
    """Return whether parameters have known types, and the sizes of a kernel's arguments."""
    for parameter in parameters:
        if any(kind not in SCALAR_BYTES for _, kind in parameter.members):
            return False
    sizes = [parameter.size for parameter in parameters]
    return sizes == [argument.size for argument in kernel.arguments]


def from_declaration(kernel: Kernel, declared: DeclaredLaunch, spec: Json) -> Launch:
    """Return the launch of a kernel that was not traced, from its declaration and the defaults."""
    all_unknown = Launch(kernel.symbol, cluster=None, condition=None)
    launch = apply_declaration(all_unknown, declared, spec)
    defaults = Launch("", block=kernel.block, dynamic_lds=0)
    for name, part in defaults.parts.items():
        if launch.parts[name] is None:
            launch = launch.with_part(name, part)
    return launch


def apply_declaration(traced: Launch, declared: DeclaredLaunch, spec: Json) -> Launch:
    """Return a traced launch with the declared argument names, and its unknown parts filled in.

    Raise FormatError if the declaration contradicts what was traced.
    """
    launch = _apply_declared_arguments(traced, declared.parameters)
    host = {parameter.name: parameter for parameter in (*declared.host, *launch.host)}
    variables = _integer_names([*(launch.parameters or ()), *host.values()])
    constants = {name: value for name, value in _integer_fields(spec) if name not in variables}
    for name, sizes in declared.parts.items():
        part = tuple(substitute(size, constants) for size in sizes)
        if unknown := _variables_in(part) - variables:
            raise FormatError(
                f"op.yaml's {name} uses {min(unknown)}, but there is no whole number of that name "
                "in `arguments`, in `host` or in the spec; "
                f"{suggest(min(unknown), {*variables, *constants})}"
            )
        _require_agreement(launch, name, part)
        if launch.parts[name] is None:
            launch = launch.with_part(name, part)

    used_names = _variables_in(launch.expressions)
    closes_gap = traced.unknown_parts and not launch.unknown_parts and not launch.is_cut_short
    return replace(
        launch,
        host=tuple(parameter for name, parameter in host.items() if name in used_names),
        gap=None if closes_gap else launch.gap,
    )


def _require_agreement(launch: Launch, name: str, declared: Sizes) -> None:
    """Raise FormatError if a declared part of a launch differs from what was traced of that part."""
    # A problem of size 0 is never launched, so only the condition must agree at 0.
    minimum = 0 if name == "when" else 1
    traced = launch.parts[name]
    if traced is None:
        for part_name, axis, size in launch.fixed_sizes:
            if part_name == name and not are_equivalent(size, declared[axis], minimum):
                raise FormatError(
                    f"its {name} is {size} along {'xyz'[axis]}, "
                    f"but op.yaml declares {_format_part(declared)}"
                )
        return
    for traced_size, declared_size in zip(traced, declared, strict=True):
        if not are_equivalent(traced_size, declared_size, minimum):
            raise FormatError(
                f"its {name} is {_format_part(traced)}, "
                f"but op.yaml declares {_format_part(declared)}"
            )


def _apply_declared_arguments(traced: Launch, declared: tuple[Parameter, ...] | None) -> Launch:
    """Return a launch whose arguments have their declared names and types, in expressions too."""
    if declared is None:
        return traced
    if traced.parameters is None:
        return replace(traced, parameters=declared)

    source_names = tuple(parameter.name for parameter in traced.parameters)
    new_names: dict[str, str] = {}
    for old, new in zip(traced.parameters, declared, strict=True):
        # An argument may be renamed, but taking another argument's name is a wrong order.
        if new.name != old.name and new.name in source_names:
            raise FormatError(f"it takes {old.name} where op.yaml declares {new.name}")
        _require_compatible_types(old, new)
        new_names.update(zip(old.values, new.values, strict=True))
        new_names[old.name] = new.name

    declared_names = {parameter.name for parameter in declared}
    host = []
    for parameter in traced.host:
        if parameter.name in declared_names:
            new_names[parameter.name] = f"host_{parameter.name}"
        host.append(replace(parameter, name=new_names.get(parameter.name, parameter.name)))
    return replace(
        traced.mapped(lambda expression: substitute(expression, new_names)),
        parameters=declared,
        host=tuple(host),
        passed=tuple((new_names[name], value) for name, value in traced.passed),
        source_names=source_names if set(source_names) != declared_names else (),
    )


def _require_compatible_types(traced: Parameter, declared: Parameter) -> None:
    traced_types = list(traced.values.values())
    declared_types = list(declared.values.values())
    if list(map(_type_class, traced_types)) != list(map(_type_class, declared_types)):
        raise FormatError(
            f"{traced.name} is {', '.join(traced_types)}, "
            f"but op.yaml declares {', '.join(declared_types)}"
        )


def _type_class(kind: str) -> tuple[int, bool]:
    """Return a type's compatibility key: its size, and whether it is `f32` or `f64`.

    A traced integer has no sign, and C passes a half or a GPU address as an integer.
    """
    return SCALAR_BYTES[kind], kind in ("f32", "f64")


def _variables_in(expressions: Iterable[Expression]) -> set[str]:
    """Return the names that any of the expressions uses."""
    return set().union(*map(names_in, expressions))


def _integer_names(parameters: Iterable[Parameter]) -> set[str]:
    """Return the names of the parameters and struct members that have an integer type."""
    names: set[str] = set()
    for parameter in parameters:
        names.update(name for name, kind in parameter.values.items() if is_integer(kind))
    return names


def _integer_fields(spec: Json, prefix: str = "") -> Iterator[tuple[str, int]]:
    """Yield the dotted name and the value of each integer or boolean field of a spec."""
    for name, value in spec.items():
        if isinstance(value, dict):
            yield from _integer_fields(value, f"{prefix}{name}.")
        elif isinstance(value, int):
            yield prefix + name, int(value)


def find_faults(launch: Launch, kernel: Kernel, target: str) -> Iterator[str]:
    """Yield a message for each fault that would stop the runtime from launching a kernel."""
    for name in ("grid", "block", "cluster"):
        part = launch.parts[name]
        constant_sizes = [size for size in part or () if isinstance(size, int)]
        if any(size < 1 for size in constant_sizes):
            yield f"{kernel.symbol} has the empty {name} {_format_part(part)}"
        if any(size >> 32 for size in constant_sizes):
            yield f"{kernel.symbol} has a size beyond 32 bits in its {name}"
    if block := fixed_block(launch):
        if kernel.block not in (None, block):
            yield f"{kernel.symbol} needs the block {kernel.block}, but is launched with {block}"
        elif kernel.most_threads and math.prod(block) > kernel.most_threads:
            yield f"{kernel.symbol} takes at most {kernel.most_threads} threads, but its block is {block}"
    limit = TARGETS[target].lds_bytes
    for dynamic in _constant_outcomes(launch.dynamic_lds or 0):
        # Static LDS that exceeds the limit alone is a fault of the object, not of the launch.
        if dynamic < 0 or kernel.lds_bytes <= limit < kernel.lds_bytes + dynamic:
            yield (
                f"{kernel.symbol} needs {kernel.lds_bytes + dynamic} bytes of LDS, "
                f"{dynamic} of them dynamic; {target} has {limit}"
            )


def _constant_outcomes(expression: Expression) -> Iterator[int]:
    """Yield the value of a constant expression, or the constant branches of a conditional one."""
    if isinstance(expression, int):
        yield expression
    elif isinstance(expression, Call) and expression.operator == CHOICE:
        for branch in expression.operands[1:]:
            yield from _constant_outcomes(branch)
