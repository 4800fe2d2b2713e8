"""Numbers in a table's cells that countries write differently."""

import re

_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]000")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?", re.ASCII)


def is_ambiguous_number(text: str) -> bool:
    """`16.000` is sixteen in some countries, and sixteen thousand in others. So is `16,000`."""
    return _GROUPED_THOUSANDS.fullmatch(text) is not None


def has_decimal_comma(text: str) -> bool:
    """Return whether the text reads as a number such as `0,25`."""
    return _DECIMAL_COMMA.fullmatch(text) is not None
