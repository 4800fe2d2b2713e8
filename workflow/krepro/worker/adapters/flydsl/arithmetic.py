"""Read a launcher's integer arithmetic as an expression.

Widths of 32 bits and more are left out, so it holds while nothing overflows and no unsigned
operation is given a negative variable.
"""

import itertools
from collections.abc import Callable
from typing import Any

from krepro.common.expression import CHOICE, MOST_TERMS, Call, Expression, as_text, call, terms
from krepro.errors import FormatError

_OPERATORS = {
    "addi": "+", "subi": "-", "muli": "*", "floordivsi": "//", "divui": "//", "divsi": "div",
    "ceildivsi": "cdiv", "ceildivui": "cdiv", "remui": "%", "remsi": "rem", "shli": "<<",
    "shrsi": ">>", "shrui": ">>", "andi": "&", "ori": "|", "xori": "^", "minsi": "min",
    "minui": "min", "maxsi": "max", "maxui": "max", "select": CHOICE,
}  # fmt: skip
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "<", "<=", ">", ">=")  # by `arith.cmpi`'s number
_FIRST_UNSIGNED_COMPARISON = 6
_CASTS = ("index_cast", "index_castui", "extsi", "extui", "trunci")
_WIDE = 32


class NotArithmeticError(Exception):
    """A value is computed in a way that no expression can say."""


def producer_of(value: Any) -> Any | None:
    """The operation that gives a value. None for an argument."""
    return getattr(value.owner, "operation", None)


def uncast(value: Any) -> Any:
    """What it was before any casts between wide types."""
    while (source := producer_of(value)) and source.name.removeprefix("arith.") in _CASTS:
        if min(_width(value), _width(source.operands[0])) < _WIDE:
            break
        value = source.operands[0]
    return value


def _width(value: Any) -> int:
    kind = str(value.type)
    return 64 if kind == "index" else int(kind[1:])


def _as_unsigned(expression: Expression, width: int) -> Expression:
    """MLIR gives every constant a sign, whatever the source said."""
    if isinstance(expression, Call) and expression.operator == CHOICE:
        condition, *branches = expression.operands
        return call(CHOICE, condition, *(_as_unsigned(each, width) for each in branches))
    if isinstance(expression, int) or 1 < width < _WIDE:
        return call("&", expression, (1 << width) - 1)
    return expression


def _cast(name: str, expression: Expression, before: int, after: int) -> Expression:
    if after < before:
        bits = call("&", expression, (1 << after) - 1)
        sign = 1 << after - 1
        return bits if after == 1 else call("-", call("^", bits, sign), sign)
    if name.endswith("ui"):
        return _as_unsigned(expression, before)
    return call("-", 0, expression) if before == 1 else expression


class Arithmetic:
    """`name_of` gives the name of a value that has one, and so ends the reading there."""

    def __init__(self, name_of: Callable[[Any], str | None]) -> None:
        self._name_of = name_of
        self._known: dict[Any, Expression] = {}

    def read(self, value: Any) -> Expression:
        value = uncast(value)
        if value not in self._known:
            try:
                expression = self._read(value)
            except FormatError as error:
                raise NotArithmeticError(str(error)) from None
            if next(itertools.islice(terms(expression), MOST_TERMS, None), None) is not None:
                raise NotArithmeticError(f"more than {MOST_TERMS} terms")
            self._known[value] = expression
        return self._known[value]

    def in_words(self, value: Any, depth: int = 0) -> str:
        """For any value, such as a float or an address."""
        try:
            return as_text(self.read(value))
        except NotArithmeticError:
            source = producer_of(uncast(value))
        if source is None or depth > 4:
            return "..."
        if source.name == "arith.constant":
            return str(source.attributes["value"]).partition(" :")[0]
        operands = ", ".join(self.in_words(each, depth + 1) for each in source.operands)
        return f"{source.name.rpartition('.')[2]}({operands})"

    def _read(self, value: Any) -> Expression:
        source = producer_of(value)
        name = source.name.removeprefix("arith.") if source else "a value of a loop"
        is_a_whole_number = str(value.type).startswith("i")
        if source and name == "constant" and is_a_whole_number:
            return int(source.attributes["value"].value)
        if name != "constant" and (own_name := self._name_of(value)):
            return own_name
        if source is None or not is_a_whole_number:
            raise NotArithmeticError(name)
        if name in _OPERATORS:
            return call(_OPERATORS[name], *self._operands(source, is_unsigned=name.endswith("ui")))
        if name == "cmpi":
            number = source.attributes["predicate"].value
            operands = self._operands(source, is_unsigned=number >= _FIRST_UNSIGNED_COMPARISON)
            return call(_COMPARISONS[number], *operands)
        if name in _CASTS:
            (operand,) = source.operands
            return _cast(name, self.read(operand), _width(operand), _width(value))
        if name == "scf.if":
            at = list(source.results).index(value)
            ends = (list(region.blocks[0].operations)[-1] for region in source.regions)
            branches = [self.read(end.operands[at]) for end in ends]
            return call(CHOICE, self.read(source.operands[0]), *branches)
        raise NotArithmeticError(name)

    def _operands(self, operation: Any, *, is_unsigned: bool) -> list[Expression]:
        return [
            _as_unsigned(self.read(each), _width(each)) if is_unsigned else self.read(each)
            for each in operation.operands
        ]
