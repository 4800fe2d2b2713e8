"""Generate a C function that works out a kernel's launch from its arguments."""

import textwrap
from collections.abc import Mapping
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
_OPERATOR_FUNCTIONS = {"//": "floor", "%": "mod"}  # C's own operators round towards zero
_RESERVED_NAMES = ("arch", "name", "args", "launch")
_LINE_WIDTH = 100
_OR = " ||\n      "


@dataclass(frozen=True)
class ObjectLaunch:
    """One object's launch of the function's kernel."""

    target: str
    name: str
    launch: Launch
    order: int  # among all launches of the object, from 1


def function_lines(
    name: str,
    struct_name: str,
    struct: Struct,
    launches: list[ObjectLaunch],
    object_counts: Mapping[str, int],
) -> list[str]:
    """Return the lines of a C function that gives the launch for an architecture and an object name.

    `object_counts` says how many objects the op has for each target.
    """
    known = [each for each in launches if None not in each.launch.parts.values()]
    host_parameters = _name_host_parameters(known)
    by_body: dict[tuple[str, ...], list[ObjectLaunch]] = {}
    bodies: dict[tuple[int, int], tuple[str, ...]] = {}  # A lock's objects share their launches.
    for each in known:
        key = id(each.launch), each.order
        if key not in bodies:
            bodies[key] = tuple(_body_lines(each, struct, host_parameters))
        by_body.setdefault(bodies[key], []).append(each)

    lines = []
    if unknown := len(launches) - len(known):
        lines.append(f"/* The launch of {unknown} objects is not known; see `krepro trace`. */")
    if any(each.launch.is_in_a_loop for each in launches):
        lines.append("/* A launcher repeats this launch in a loop; see its source. */")
    if any(each.launch.is_cut_short for each in launches):
        lines.append("/* A builder failed after this launch, so a later one may be missing. */")

    args_type = "void" if struct.obstacle else struct_name
    parameters = ["const char *arch", "const char *name", f"const {args_type} *args"]
    parameters += [f"int64_t {parameter}" for parameter in host_parameters.values()]
    maybe_unused = ["arch", "name", "args", *host_parameters.values()]
    lines.append(f"static inline krepro_launch {name}({', '.join(parameters)}) {{")
    lines.append("  krepro_launch launch = {{0}, {0}, {0}, 0, 0};")
    lines.append("  " + " ".join(f"(void){parameter};" for parameter in maybe_unused))
    for body, with_this_body in by_body.items():
        lines.append(f"  if ({_condition(with_this_body, object_counts)}) {{")
        lines += [f"    {line}" for line in body]
        lines.append("  }")
    return [*lines, "  return launch;", "}"]


def _name_host_parameters(launches: list[ObjectLaunch]) -> dict[str, str]:
    """Return a C parameter name for each value that the host knows and the kernel does not get."""
    names: set[str] = set()
    for each in launches:
        names.update(value.name for value in each.launch.host)
    parameters = {}
    for name in sorted(names):
        suffix = "_" if name in _RESERVED_NAMES else ""
        parameters[name] = identifier(name) + suffix
    return parameters


def _body_lines(
    object_launch: ObjectLaunch, struct: Struct, host_parameters: dict[str, str]
) -> list[str]:
    """Return the C statements that fill in `launch` for one object."""
    launch = object_launch.launch
    values: list[str] = []
    for parameter in launch.parameters or ():
        values += parameter.values
    variables = dict(host_parameters)
    for value, path in zip(values, struct.paths(), strict=False):
        variables[value] = f"(int64_t)args->{path}"

    lines = []
    for name in ("grid", "block", "cluster"):
        for axis, size in enumerate(launch.parts[name] or ()):
            lines.append(f"launch.{name}[{axis}] = {_size_in_c(size, variables)};")
    lines.append(f"launch.dynamic_lds = {_size_in_c(launch.dynamic_lds or 0, variables)};")
    lines.append(f"launch.order = {object_launch.order};")
    if launch.condition != 1:
        grid = " = ".join(f"launch.grid[{axis}]" for axis in range(3))
        lines.append(f"if (!{_in_c(launch.condition or 0, variables)}) {grid} = 0;")
    return lines


def _size_in_c(expression: Expression, variables: dict[str, str]) -> str:
    if isinstance(expression, int):
        return str(expression)
    return f"(uint32_t){_in_c(expression, variables)}"


def _in_c(expression: Expression, variables: dict[str, str]) -> str:
    """Translate an expression to 64-bit C arithmetic. `variables` has the C code for each name."""
    if isinstance(expression, int):
        return f"{expression}LL"
    if isinstance(expression, str):
        return variables[expression]
    operands = [_in_c(operand, variables) for operand in expression.operands]
    operator = _OPERATOR_FUNCTIONS.get(expression.operator, expression.operator)
    if operator == CHOICE:
        return "({} != 0 ? {} : {})".format(*operands)
    if operator.isalpha():
        return f"krepro_{operator}({', '.join(operands)})"
    return f"({operands[0]} {operator} {operands[1]})"


def _condition(launches: list[ObjectLaunch], object_counts: Mapping[str, int]) -> str:
    """Return the C condition on `arch` and `name` that holds for just these objects.

    It tests the name only if some objects of a target are not among them, and the architecture only
    if some targets are not.
    """
    names_by_target: dict[str, list[str]] = {}
    for each in launches:
        names_by_target.setdefault(each.target, []).append(each.name)
    targets_by_names: dict[tuple[str, ...], list[str]] = {}
    for target, names in names_by_target.items():
        names_to_test = () if len(names) == object_counts[target] else tuple(names)
        targets_by_names.setdefault(names_to_test, []).append(target)

    alternatives = []
    for names_to_test, targets in targets_by_names.items():
        tests = []
        if len(targets) < len(object_counts):
            arches: list[str] = []
            for target in targets:
                arches += TARGETS[target].members
            tests.append(_membership_test("arch", arches))
        if names_to_test:
            tests.append(_membership_test("name", list(names_to_test)))
        if not tests:
            alternatives.append("1")
        elif len(tests) == 1:
            alternatives.append(tests[0])
        else:
            alternatives.append(f"({' && '.join(tests)})")
    return _OR.join(alternatives)


def _membership_test(variable: str, words: list[str]) -> str:
    """Return a C test of whether a string variable is one of these words."""
    text = " ".join(words)
    lines = textwrap.wrap(text, _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
    tests = _OR.join(f'krepro_among({variable}, "{line}")' for line in lines)
    return f"({tests})" if len(lines) > 1 else tests
