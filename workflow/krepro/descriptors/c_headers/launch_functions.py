"""A C function that works out a kernel's launch from its arguments."""

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from krepro.common.expression import CHOICE, Expression
from krepro.common.launch import Launch
from krepro.descriptors.c_headers.structs import Struct, identifier
from krepro.formats.amdgpu import TARGETS

SHARED = """\
#ifndef KREPRO_LAUNCH
#define KREPRO_LAUNCH
#include <string.h>

/* All is 0 where the launch is not known. Only the grid is 0 where it is not to be made. */
typedef struct krepro_launch {
  uint32_t grid[3], block[3], cluster[3], dynamic_lds;
  uint32_t order; /* among the object's launches, from 1 */
} krepro_launch;

static inline int64_t krepro_div(int64_t a, int64_t b) { return b ? a / b : 0; }
static inline int64_t krepro_rem(int64_t a, int64_t b) { return b ? a % b : 0; }
static inline int64_t krepro_floor(int64_t a, int64_t b) {
  return krepro_div(a, b) - (krepro_rem(a, b) && (a < 0) != (b < 0));
}
static inline int64_t krepro_mod(int64_t a, int64_t b) { return a - b * krepro_floor(a, b); }
static inline int64_t krepro_cdiv(int64_t a, int64_t b) { return -krepro_floor(-a, b); }
static inline int64_t krepro_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t krepro_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int krepro_among(const char *word, const char *words) {
  size_t size = strlen(word), next;
  for (; (next = strcspn(words, " ")) != 0; words += next + (words[next] == ' '))
    if (next == size && !strncmp(words, word, size)) return 1;
  return 0;
}
#endif"""
_FUNCTIONS = {"//": "floor", "%": "mod"}
_OWN_NAMES = ("arch", "name", "args", "launch")
_WIDTH = 100


@dataclass(frozen=True)
class Start:
    """One object's launch of the function's kernel."""

    target: str
    name: str
    launch: Launch
    order: int


def function(
    name: str, struct_name: str, struct: Struct, starts: list[Start], objects: Mapping[str, int]
) -> Iterator[str]:
    """`objects` is how many the op has, by target."""
    known = [each for each in starts if None not in each.launch.parts.values()]
    hosts = sorted({value.name for each in known for value in each.launch.host})
    host = {value: identifier(value) + "_" * (value in _OWN_NAMES) for value in hosts}
    by_body: dict[tuple[str, ...], list[Start]] = {}
    for each in known:
        by_body.setdefault(tuple(_body(each, struct, host)), []).append(each)

    pointed_to = "void" if struct.obstacle else struct_name
    parameters = ["const char *arch", "const char *name", f"const {pointed_to} *args"]
    parameters += [f"int64_t {each}" for each in host.values()]
    if len(known) < len(starts):
        yield f"/* The launch of {len(starts) - len(known)} objects is not known; see `krepro trace`. */"
    if any(each.launch.is_in_a_loop for each in starts):
        yield "/* A launcher repeats this launch in a loop; see its source. */"
    if any(each.launch.is_cut_short for each in starts):
        yield "/* A builder failed after this launch, so a later one may be missing. */"
    yield f"static inline krepro_launch {name}({', '.join(parameters)}) {{"
    yield "  krepro_launch launch = {{0}, {0}, {0}, 0, 0};"
    yield "  " + " ".join(f"(void){each};" for each in ("arch", "name", "args", *host.values()))
    for body, sharing in by_body.items():
        yield f"  if ({_condition(sharing, objects)}) {{"
        yield from (f"    {line}" for line in body)
        yield "  }"
    yield "  return launch;"
    yield "}"


def _body(start: Start, struct: Struct, host: dict[str, str]) -> Iterator[str]:
    launch = start.launch
    values = [value for each in launch.parameters or () for value in each.values]
    places = host | {
        value: f"(int64_t)args->{path}" for value, path in zip(values, struct.paths(), strict=False)
    }
    for name in ("grid", "block", "cluster"):
        for axis, size in enumerate(launch.parts[name] or ()):
            yield f"launch.{name}[{axis}] = {_as_a_size(size, places)};"
    yield f"launch.dynamic_lds = {_as_a_size(launch.dynamic_lds or 0, places)};"
    yield f"launch.order = {start.order};"
    if launch.condition != 1:
        grid = " = ".join(f"launch.grid[{axis}]" for axis in range(3))
        yield f"if (!{_in_c(launch.condition or 0, places)}) {grid} = 0;"


def _as_a_size(expression: Expression, places: dict[str, str]) -> str:
    return (
        str(expression) if isinstance(expression, int) else f"(uint32_t){_in_c(expression, places)}"
    )


def _in_c(expression: Expression, places: dict[str, str]) -> str:
    if isinstance(expression, int):
        return f"{expression}LL"
    if isinstance(expression, str):
        return places[expression]
    operands = [_in_c(each, places) for each in expression.operands]
    operator = _FUNCTIONS.get(expression.operator, expression.operator)
    if operator == CHOICE:
        return "({} != 0 ? {} : {})".format(*operands)
    if operator.isalpha():
        return f"krepro_{operator}({', '.join(operands)})"
    return f"({operands[0]} {operator} {operands[1]})"


def _condition(starts: list[Start], objects: Mapping[str, int]) -> str:
    """A name is tested only where a target's objects differ, and likewise the architecture."""
    names: dict[str, list[str]] = {}
    for each in starts:
        names.setdefault(each.target, []).append(each.name)
    targets: dict[tuple[str, ...], list[str]] = {}
    for target, its_names in names.items():
        are_all = len(its_names) == objects[target]
        targets.setdefault(() if are_all else tuple(its_names), []).append(target)
    choices = []
    for some_names, some_targets in targets.items():
        tests = []
        if len(some_targets) < len(objects):
            tests.append(
                _among("arch", [arch for each in some_targets for arch in TARGETS[each].members])
            )
        if some_names:
            tests.append(_among("name", list(some_names)))
        choices.append(f"({' && '.join(tests)})" if len(tests) > 1 else "".join(tests) or "1")
    return " ||\n      ".join(choices)


def _among(variable: str, words: list[str]) -> str:
    lines = textwrap.wrap(" ".join(words), _WIDTH, break_long_words=False, break_on_hyphens=False)
    tests = " ||\n      ".join(f'krepro_among({variable}, "{line}")' for line in lines)
    return f"({tests})" if len(lines) > 1 else tests
