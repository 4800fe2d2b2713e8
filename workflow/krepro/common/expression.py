"""Integer expressions in Python's syntax, such as the size of a grid.

`cdiv` rounds up. `div` and `rem` round towards zero, as `/` and `%` do in C.
"""

import ast
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from krepro.errors import FormatError

MAX_TERMS = 200
_MAX_TEXT_LENGTH = 16_000
_MAX_SHIFT = 63


@dataclass(frozen=True)
class Call:
    """An operator or a function, with its operands."""

    operator: str
    operands: tuple["Expression", ...]


Expression = int | str | Call  # a string is the name of a value, such as `n` or `x_layout.rows`


def _div(left: int, right: int) -> int:
    """Divide and round towards zero."""
    return -(-left // right) if (left < 0) != (right < 0) else left // right


def _shift_left(value: int, bits: int) -> int:
    if bits > _MAX_SHIFT:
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
_EVALUATORS = {
    sign: function for sign, (_, function) in (_BINARY | _COMPARISONS).items()
} | _FUNCTIONS
CHOICE = "if"  # The operands are the condition, the value if true, and the value if false.


def call(name: str, *operands: Expression) -> Expression:
    """Apply an operator, and fold the result to a constant where the operands allow it.

    Raises FormatError if the result is undefined, as in a division by zero.
    """
    match name, operands:
        case "if", (int(condition), if_true, if_false):
            return if_true if condition else if_false
        case _, (int(left), int(right)):
            try:
                return int(_EVALUATORS[name](left, right))
            except (ArithmeticError, ValueError):
                raise FormatError(f"{as_text(Call(name, operands))} has no value") from None
    return Call(name, operands)


def substitute(expression: Expression, values: Mapping[str, Expression]) -> Expression:
    """Replace names by their values. The result is a number if every name is given a number."""
    if isinstance(expression, str):
        return values.get(expression, expression)
    if not isinstance(expression, Call):
        return expression
    first, *others = expression.operands
    first = substitute(first, values)
    if expression.operator == CHOICE and isinstance(first, int):
        # Only the chosen branch is evaluated, because the other may be undefined.
        return substitute(others[0 if first else 1], values)
    return call(expression.operator, first, *(substitute(other, values) for other in others))


def terms(expression: Expression) -> Iterator[Expression]:
    """Yield an expression and all of its subexpressions."""
    yield expression
    if isinstance(expression, Call):
        for operand in expression.operands:
            yield from terms(operand)


def names_in(expression: Expression) -> set[str]:
    """Return the names of the values that an expression depends on."""
    return {term for term in terms(expression) if isinstance(term, str)}


def as_text(expression: Expression) -> str:
    """Return an expression as Python source text."""
    return ast.unparse(_as_node(expression))


def read(text: str) -> Expression:
    """Parse an expression. Raises FormatError if it is malformed, unsupported or too long."""
    try:
        tree = ast.parse(text.strip()[: _MAX_TEXT_LENGTH + 1], mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise FormatError(f"{text[:80]!r} is not a valid expression") from None
    operations = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.IfExp)
    operation_count = sum(isinstance(node, operations) for node in ast.walk(tree))
    if len(text) > _MAX_TEXT_LENGTH or operation_count > MAX_TERMS:
        raise FormatError(f"{text[:80]!r} has more than {MAX_TERMS} terms")
    return _from_node(tree)


def _as_node(expression: Expression) -> ast.expr:
    """Convert an expression to a Python syntax tree."""
    if isinstance(expression, int):
        return ast.Constant(expression)
    if isinstance(expression, str):
        return ast.Name(expression)
    name = expression.operator
    operands = [_as_node(operand) for operand in expression.operands]
    if name == CHOICE:
        return ast.IfExp(*operands)
    if name in _BINARY:
        return ast.BinOp(operands[0], _BINARY[name][0](), operands[1])
    if name in _COMPARISONS:
        return ast.Compare(operands[0], [_COMPARISONS[name][0]()], operands[1:])
    return ast.Call(ast.Name(name), operands, [])


def _from_node(node: ast.expr) -> Expression:
    """Convert a Python syntax tree to an expression. Raises FormatError if it is unsupported."""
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
