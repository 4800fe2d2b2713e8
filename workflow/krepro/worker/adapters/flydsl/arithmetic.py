"""Read the integer arithmetic in a launcher's IR as an expression.

An expression ignores the width of integers with 32 bits or more. So it is exact as long as nothing
overflows, and no unsigned operation is given a negative variable.
"""

import itertools
from collections.abc import Callable
from typing import Any

from krepro.common.expression import CHOICE, MAX_TERMS, Call, Expression, as_text, call, terms
from krepro.errors import FormatError

_OPERATORS = {
    "addi": "+", "subi": "-", "muli": "*", "floordivsi": "//", "divui": "//", "divsi": "div",
    "ceildivsi": "cdiv", "ceildivui": "cdiv", "remui": "%", "remsi": "rem", "shli": "<<",
    "shrsi": ">>", "shrui": ">>", "andi": "&", "ori": "|", "xori": "^", "minsi": "min",
    "minui": "min", "maxsi": "max", "maxui": "max", "select": CHOICE,
}  # fmt: skip
# These are indexed by the predicate of `arith.cmpi`.
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">=")
_FIRST_UNSIGNED_COMPARISON = 6
_CASTS = ("index_cast", "index_castui", "extsi", "extui", "trunci")
_WIDE_BITS = 32  # An expression treats an integer with this many bits, or more, as unbounded.
_DEEPEST_DESCRIPTION = 4


class NotArithmeticError(Exception):
    """A value cannot be written as an expression. A launch's `gap` stores the message."""


def defining_operation(value: Any) -> Any | None:
    """Return the operation that computes a value, or None if the value is a block's argument."""
    return getattr(value.owner, "operation", None)


def strip_wide_casts(value: Any) -> Any:
    """Return a value with any casts between wide integer types removed."""
    while source := defining_operation(value):
        if source.name.removeprefix("arith.") not in _CASTS:
            break
        if min(_width(value), _width(source.operands[0])) < _WIDE_BITS:
            break
        value = source.operands[0]
    return value


def _width(value: Any) -> int:
    kind = str(value.type)
    return 64 if kind == "index" else int(kind[1:])


def _as_unsigned(expression: Expression, width: int) -> Expression:
    """Return an expression that reads a value of `width` bits as unsigned.

    Even a wide constant needs this, since MLIR stores every constant as a signed number.
    """
    if isinstance(expression, Call) and expression.operator == CHOICE:
        condition, *branches = expression.operands
        return call(CHOICE, condition, *(_as_unsigned(branch, width) for branch in branches))
    if isinstance(expression, int) or 1 < width < _WIDE_BITS:
        return call("&", expression, (1 << width) - 1)
    return expression


def _narrow_cast(name: str, expression: Expression, from_bits: int, to_bits: int) -> Expression:
    """Return an expression for a cast from or to a narrow type."""
    if to_bits < from_bits:
        bits = call("&", expression, (1 << to_bits) - 1)
        sign = 1 << (to_bits - 1)
        return bits if to_bits == 1 else call("-", call("^", bits, sign), sign)
    if name.endswith("ui"):
        return _as_unsigned(expression, from_bits)
    return call("-", 0, expression) if from_bits == 1 else expression


class ExpressionReader:
    """Turns IR values into expressions.

    `name_of` returns a value's name, or None. A named value becomes a variable of the expression.
    """

    def __init__(self, name_of: Callable[[Any], str | None]) -> None:
        self._name_of = name_of
        self._cache: dict[Any, Expression] = {}

    def read(self, value: Any) -> Expression:
        """Return the expression for an integer value. Raise NotArithmeticError if it has none."""
        value = strip_wide_casts(value)
        if value not in self._cache:
            try:
                expression = self._read_uncached(value)
            except FormatError as error:
                raise NotArithmeticError(str(error)) from None
            first_terms = list(itertools.islice(terms(expression), MAX_TERMS + 1))
            if len(first_terms) > MAX_TERMS:
                raise NotArithmeticError(f"more than {MAX_TERMS} terms")
            self._cache[value] = expression
        return self._cache[value]

    def describe(self, value: Any, depth: int = 0) -> str:
        """Return readable text for any value, even one with no expression, such as a float."""
        try:
            return as_text(self.read(value))
        except NotArithmeticError:
            source = defining_operation(strip_wide_casts(value))
        if source is None or depth > _DEEPEST_DESCRIPTION:
            return "..."
        if source.name == "arith.constant":
            return str(source.attributes["value"]).partition(" :")[0]
        operands = ", ".join(self.describe(operand, depth + 1) for operand in source.operands)
        return f"{source.name.rpartition('.')[2]}({operands})"

    def _read_uncached(self, value: Any) -> Expression:
        source = defining_operation(value)
        name = source.name.removeprefix("arith.") if source else "a value of a loop"
        is_integer = str(value.type).startswith("i")
        if source and name == "constant" and is_integer:
            return int(source.attributes["value"].value)
        if name != "constant" and (variable := self._name_of(value)):
            return variable
        if source is None or not is_integer:
            raise NotArithmeticError(name)
        if name in _OPERATORS:
            return call(
                _OPERATORS[name], *self._read_operands(source, is_unsigned=name.endswith("ui"))
            )
        if name == "cmpi":
            predicate = source.attributes["predicate"].value
            operands = self._read_operands(
                source, is_unsigned=predicate >= _FIRST_UNSIGNED_COMPARISON
            )
            return call(_COMPARISONS[predicate], *operands)
        if name in _CASTS:
            (operand,) = source.operands
            return _narrow_cast(name, self.read(operand), _width(operand), _width(value))
        if name == "scf.if":
            index = list(source.results).index(value)
            branches = []
            for region in source.regions:
                terminator = list(region.blocks[0].operations)[-1]
                branches.append(self.read(terminator.operands[index]))
            return call(CHOICE, self.read(source.operands[0]), *branches)
        raise NotArithmeticError(name)

    def _read_operands(self, operation: Any, *, is_unsigned: bool) -> list[Expression]:
        expressions = []
        for operand in operation.operands:
            expression = self.read(operand)
            if is_unsigned:
                expression = _as_unsigned(expression, _width(operand))
            expressions.append(expression)
        return expressions
