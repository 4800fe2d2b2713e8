"""Put what was traced of a launch together with what `op.yaml` declares, and hold it to its kernel."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace

from krepro.common import Json
from krepro.common.expression import CHOICE, Call, Expression, as_text, names_in, substituted, terms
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
from krepro.model.spelling import suggest

_SAMPLES = 400
_LARGEST_SAMPLE = 2**31 - 1


def part_as_text(part: Sizes | None) -> str:
    if part is None:
        return "unknown"
    text = ", ".join(map(as_text, part))
    return f"({text})" if len(part) > 1 else text


def launch_in_words(launch: Launch) -> dict[str, str]:
    """Each part that says something, by its name."""
    known = launch.parameters
    words = {"arguments": "unknown" if known is None else _parameters_as_text(known)}
    usual = Launch("").parts
    for name, part in launch.parts.items():
        if part is None or part != usual[name]:
            words[name] = part_as_text(part)
    others = {
        "host": _parameters_as_text(launch.host) if launch.host else "",
        "passed": ", ".join(f"{name} = {value}" for name, value in launch.passed),
        "source names": ", ".join(launch.source_names),
        "repeats": "in a loop" if launch.is_in_a_loop else "",
    }
    return words | {name: text for name, text in others.items() if text}


def _parameters_as_text(parameters: tuple[Parameter, ...]) -> str:
    def type_of(parameter: Parameter) -> str:
        members = ", ".join(f"{name}: {kind}" for name, kind in parameter.members)
        return f"{{{members}}}" if parameter.members[0][0] else parameter.members[0][1]

    return "(" + ", ".join(f"{each.name}: {type_of(each)}" for each in parameters) + ")"


def gap_in_words(launch: Launch) -> str | None:
    if not launch.unknown_parts:
        return launch.gap
    cause = f", as {launch.gap}" if launch.gap else ""
    unknown = " and ".join(f"`{name}`" for name in launch.unknown_parts)
    return f"its launch lacks {unknown}{cause}; declare that under `kernels` in op.yaml"


def fitted(traced: Launch, kernel: Kernel) -> Launch:
    """Without what was traced of arguments that the object turns out not to have."""
    sizes = [each.size for each in kernel.arguments]
    if traced.parameters is None:
        return traced
    are_known = all(kind in SCALAR_BYTES for each in traced.parameters for _, kind in each.members)
    if are_known and [each.size for each in traced.parameters] == sizes:
        return traced
    launch = replace(traced, parameters=None, passed=(), gap="its arguments are of an unusual type")
    host = {each.name for each in traced.host}
    for name, part in traced.parts.items():
        if any(names_in(each) - host for each in part or ()):
            launch = launch.with_part(name, None)
    return launch


def from_a_declaration(kernel: Kernel, declared: DeclaredLaunch, spec: Json) -> Launch:
    """For a kernel of which nothing was traced."""
    blank = Launch(kernel.symbol, cluster=None, condition=None)
    launch = completed(blank, declared, spec)
    for name, part in Launch("", block=kernel.block, dynamic_lds=0).parts.items():
        if launch.parts[name] is None:
            launch = launch.with_part(name, part)
    return launch


def completed(traced: Launch, declared: DeclaredLaunch, spec: Json) -> Launch:
    """A declaration names the arguments and fills what is unknown. Raises FormatError if it is untrue."""
    launch = _with_declared_arguments(traced, declared.parameters)
    host = {each.name: each for each in (*declared.host, *launch.host)}
    values = [each.values for each in (*(launch.parameters or ()), *host.values())]
    integers = {name for each in values for name, kind in each.items() if is_integer(kind)}
    constants = {name: value for name, value in _numbers_in(spec) if name not in integers}
    for name, sizes in declared.parts.items():
        part = tuple(substituted(size, constants) for size in sizes)
        if unknown := set().union(*map(names_in, part)) - integers:
            raise FormatError(
                f"op.yaml's {name} names {min(unknown)}, which is no whole number among its "
                f"`arguments`, under `host` or in the spec; {suggest(min(unknown), {*integers, *constants})}"
            )
        known = launch.parts[name]
        least = 0 if name == "when" else 1  # no problem of size 0 is launched
        if known is None:
            launch = launch.with_part(name, part)
            for its_name, axis, size in traced.fixed_sizes:
                if its_name == name and not _agree(size, part[axis], least):
                    raise FormatError(
                        f"its {name} is {size} along {'xyz'[axis]}, "
                        f"but op.yaml declares {part_as_text(part)}"
                    )
        elif not all(_agree(ours, theirs, least) for ours, theirs in zip(known, part, strict=True)):
            raise FormatError(
                f"its {name} is {part_as_text(known)}, but op.yaml declares {part_as_text(part)}"
            )
    used = set().union(*map(names_in, launch.expressions))
    is_mended = traced.unknown_parts and not launch.unknown_parts
    return replace(
        launch,
        host=tuple(each for name, each in host.items() if name in used),
        gap=None if is_mended and not launch.is_cut_short else launch.gap,
    )


def faults(launch: Launch, kernel: Kernel, target: str) -> Iterator[str]:
    """What would stop the runtime from launching it."""
    for name in ("grid", "block", "cluster"):
        if any(isinstance(size, int) and size < 1 for size in launch.parts[name] or ()):
            yield f"{kernel.symbol} has the empty {name} {part_as_text(launch.parts[name])}"
        if any(isinstance(size, int) and size >> 32 for size in launch.parts[name] or ()):
            yield f"{kernel.symbol} has a size beyond 32 bits in its {name}"
    if block := fixed_block(launch):
        if kernel.block not in (None, block):
            yield f"{kernel.symbol} needs the block {kernel.block}, but is launched with {block}"
        elif math.prod(block) > (kernel.most_threads or math.inf):
            yield f"{kernel.symbol} takes at most {kernel.most_threads} threads, but its block is {block}"
    limit = TARGETS[target].lds_bytes
    for dynamic in _fixed_outcomes(launch.dynamic_lds or 0):
        if dynamic < 0 or kernel.lds_bytes <= limit < kernel.lds_bytes + dynamic:
            yield (
                f"{kernel.symbol} needs {kernel.lds_bytes + dynamic} bytes of LDS, "
                f"{dynamic} of them dynamic; {target} has {limit}"
            )


def _fixed_outcomes(expression: Expression) -> Iterator[int]:
    """The number that it is, or those among which it chooses."""
    if isinstance(expression, int):
        yield expression
    elif isinstance(expression, Call) and expression.operator == CHOICE:
        for branch in expression.operands[1:]:
            yield from _fixed_outcomes(branch)


def _numbers_in(spec: Json, prefix: str = "") -> Iterator[tuple[str, int]]:
    for name, value in spec.items():
        if isinstance(value, dict):
            yield from _numbers_in(value, f"{prefix}{name}.")
        elif isinstance(value, int):
            yield prefix + name, int(value)


def _with_declared_arguments(traced: Launch, declared: tuple[Parameter, ...] | None) -> Launch:
    """They may have other names than in the source, but not each other's."""
    if declared is None or traced.parameters is None:
        return replace(traced, parameters=traced.parameters if declared is None else declared)
    source_names = tuple(each.name for each in traced.parameters)
    renamed: dict[str, str] = {}
    for ours, theirs in zip(traced.parameters, declared, strict=True):
        if theirs.name != ours.name and theirs.name in source_names:
            raise FormatError(f"it takes {ours.name} where op.yaml declares {theirs.name}")
        kinds = [list(each.values.values()) for each in (ours, theirs)]
        if list(map(_type_class, kinds[0])) != list(map(_type_class, kinds[1])):
            traced_types, declared_types = (", ".join(each) for each in kinds)
            raise FormatError(
                f"{ours.name} is {traced_types}, but op.yaml declares {declared_types}"
            )
        renamed |= dict(zip(ours.values, theirs.values, strict=True)) | {ours.name: theirs.name}
    taken = {each.name for each in declared}
    renamed |= {each.name: f"host_{each.name}" for each in traced.host if each.name in taken}
    return replace(
        traced.mapped(lambda each: substituted(each, renamed)),
        parameters=declared,
        host=tuple(replace(each, name=renamed.get(each.name, each.name)) for each in traced.host),
        passed=tuple((renamed[name], value) for name, value in traced.passed),
        source_names=source_names if set(source_names) != taken else (),
    )


def _type_class(kind: str) -> tuple[int, bool]:
    """The bits alone have no sign, and C has no type for a half or for an address on a GPU."""
    return SCALAR_BYTES[kind], kind in ("f32", "f64")


def _agree(one: Expression, other: Expression, least: int) -> bool:
    """Two spellings of one size are told apart by trying them, on small and on large values."""
    if one == other:
        return True
    names = sorted(names_in(one) | names_in(other))
    numbers = sorted({abs(each) for each in (*terms(one), *terms(other)) if isinstance(each, int)})
    chance = random.Random(0)
    for _ in range(_SAMPLES):
        values = {
            name: min(max(least, _sample(chance, numbers)), _LARGEST_SAMPLE) for name in names
        }
        if _value(one, values) != _value(other, values):
            return False
    return True


def _sample(chance: random.Random, numbers: list[int]) -> int:
    """Near a multiple of a power of two, where rounding shows, or near their own numbers."""
    centre = chance.randint(1, 12) << chance.randrange(28)
    if chance.random() < 0.5:
        centre = chance.choice([1, *numbers]) * chance.choice([1, 1, *numbers])
    return centre + chance.choice((-1, 0, 1, chance.randrange(centre + 1)))


def _value(expression: Expression, values: dict[str, int]) -> Expression | None:
    try:
        return substituted(expression, values)
    except FormatError:
        return None
