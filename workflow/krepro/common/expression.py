"""Arithmetic on whole numbers, such as the size of a grid. It is written as in Python.

`cdiv` rounds up. `div` and `rem` round towards zero, as `/` and `%` do in C.
"""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from krepro.errors import FormatError

MOST_TERMS = 200
_LONGEST_TEXT = 16_000
_WIDEST_SHIFT = 63


@dataclass(frozen=True)
class Call:
    """An operator or a function, and what it is applied to."""

    operator: str
    operands: tuple["Expression", ...]


Expression = int | str | Call  # text is the name of a value, such as `n` or `x_layout.rows`


def _div(left: int, right: int) -> int:
    return -(-left // right) if (left < 0) != (right < 0) else left // right


def _shift_left(value: int, bits: int) -> int:
    if bits > _WIDEST_SHIFT:
        raise ValueError
    return value << bits


_BINARY: dict[str, tuple[type[ast.operator], Callable[[int, int], int]]] = {
    "+": (ast.Add, operator.add),
    "-": (ast.Sub, operator.sub),
    "*": (ast.Mult, operator.mul),
    "//": (ast.FloorDiv, operator.floordiv),
    "%": (ast.Mod, operator.mod),
    "<<": (ast.LShift, _shift_left),
    ">>": (ast.RShift, operator.rshift),
    "&": (ast.BitAnd, operator.and_),
    "|": (ast.BitOr, operator.or_),
    "^": (ast.BitXor, operator.xor),
}
_COMPARISONS: dict[str, tuple[type[ast.cmpop], Callable[[int, int], int]]] = {
    "==": (ast.Eq, operator.eq),
    "!=": (ast.NotEq, operator.ne),
    "<": (ast.Lt, operator.lt),
    "<=": (ast.LtE, operator.le),
    ">": (ast.Gt, operator.gt),
    ">=": (ast.GtE, operator.ge),
}
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "min": min,
    "max": max,
    "cdiv": lambda left, right: -(-left // right),
    "div": _div,
    "rem": lambda left, right: left - right * _div(left, right),
}
_SIGNS: dict[type, str] = {node: sign for sign, (node, _) in (_BINARY | _COMPARISONS).items()}
_MEANINGS = {sign: meaning for sign, (_, meaning) in (_BINARY | _COMPARISONS).items()} | _FUNCTIONS
CHOICE = "if"  # its operands: the condition, the value if that holds, and the value if not


def call(name: str, *operands: Expression) -> Expression:
    """Worked out as far as its operands are numbers. Raises FormatError if it has no value."""
    match name, operands:
        case "if", (int(condition), if_true, if_false):
            return if_true if condition else if_false
        case _, (int(left), int(right)):
            try:
                return int(_MEANINGS[name](left, right))
            except (ArithmeticError, ValueError):
                raise FormatError(f"{as_text(Call(name, operands))} has no value") from None
    return Call(name, operands)


def substituted(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """It becomes a number if every name in it is given one."""
    if not isinstance(expression, Call):
        return values.get(expression, expression) if isinstance(expression, str) else expression
    first, *others = expression.operands
    first = substituted(first, values)
    if expression.operator == CHOICE and isinstance(first, int):
        return substituted(others[0 if first else 1], values)  # the other may have no value
    return call(expression.operator, first, *(substituted(each, values) for each in others))


def terms(expression: Expression) -> Iterator[Expression]:
    yield expression
    for operand in expression.operands if isinstance(expression, Call) else ():
        yield from terms(operand)


def names_in(expression: Expression) -> set[str]:
    return {term for term in terms(expression) if isinstance(term, str)}


def as_text(expression: Expression) -> str:
    return ast.unparse(_as_node(expression))


def read(text: str) -> Expression:
    try:
        node = ast.parse(text.strip()[: _LONGEST_TEXT + 1], mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormatError(f"{text[:80]!r} is no expression") from None
    operations = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.IfExp)
    if (
        len(text) > _LONGEST_TEXT
        or sum(isinstance(n, operations) for n in ast.walk(node)) > MOST_TERMS
    ):
        raise FormatError(f"{text[:80]!r} has more than {MOST_TERMS} terms")
    return _from_node(node)


def _as_node(expression: Expression) -> ast.expr:
    if isinstance(expression, int):
        return ast.Constant(expression)
    if isinstance(expression, str):
        return ast.Name(expression)
    name = expression.operator
    operands = [_as_node(each) for each in expression.operands]
    if name == CHOICE:
        return ast.IfExp(*operands)
    if name in _BINARY:
        return ast.BinOp(operands[0], _BINARY[name][0](), operands[1])
    if name in _COMPARISONS:
        return ast.Compare(operands[0], [_COMPARISONS[name][0]()], operands[1:])
    return ast.Call(ast.Name(name), operands, [])


def _from_node(node: ast.expr) -> Expression:
    match node:
        case ast.Constant(int(value)):
            return int(value)
        case ast.Name() | ast.Attribute(ast.Name()):
            return ast.unparse(node)
        case ast.UnaryOp(ast.USub(), operand):
            return call("-", 0, _from_node(operand))
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if (
            type(sign) in _SIGNS
        ):
            return call(_SIGNS[type(sign)], _from_node(left), _from_node(right))
        case ast.Call(ast.Name(name), [left, right], []) if name in _FUNCTIONS:
            return call(name, _from_node(left), _from_node(right))
        case ast.IfExp(condition, if_true, if_false):
            return call(CHOICE, *map(_from_node, (condition, if_true, if_false)))
    raise FormatError(
        f"{ast.unparse(node)[:80]!r} is not supported: only whole numbers, names, "
        f"{' '.join(_BINARY)}, comparisons, `if` and {', '.join(_FUNCTIONS)} are"
    )
