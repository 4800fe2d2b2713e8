"""A table's cell that no reader can be sure of."""

import re

_GROUPED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.000")


def is_ambiguous_number(text: str) -> bool:
    """`16.000` is sixteen in some countries, and sixteen thousand in others."""
    return _GROUPED_THOUSANDS.fullmatch(text) is not None
