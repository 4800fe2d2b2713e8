"""Recognise numbers in a table's cells whose meaning depends on the locale."""

import re

_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]000")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?", re.ASCII)


def is_ambiguous_number(text: str) -> bool:
    """Return whether the text is like `16.000` or `16,000`, which may mean 16 or 16000."""
    return _GROUPED_THOUSANDS.fullmatch(text) is not None


def has_decimal_comma(text: str) -> bool:
    """Return whether the text reads as a number such as `0,25`."""
    return _DECIMAL_COMMA.fullmatch(text) is not None
