"""Compare a kernel's results with the expected values, and describe any difference."""

import numpy as np

from krepro.authoring.numerics import ROUNDING, Array, Expect, decode

_ELEMENTS_AT_ONCE = 1 << 18


def are_equal(first: Array, second: Array) -> bool:
    """Return whether two arrays of one shape are equal, without a huge temporary array for huge ones."""
    if first.size <= _ELEMENTS_AT_ONCE:
        return bool(np.array_equal(first, second))
    rows = _ELEMENTS_AT_ONCE * len(first) // first.size
    if rows == 0:
        return all(map(are_equal, first, second))
    parts = (slice(start, start + rows) for start in range(0, len(first), rows))
    return all(are_equal(first[part], second[part]) for part in parts)


def describe_wrong_values(expect: Expect, codes: Array) -> str | None:
    """Return a message about the values that miss an expectation, or None if all of them meet it.

    `codes` holds the bit patterns of `expect.tensor[expect.where]` after the run.
    """
    tensor = expect.tensor
    stored = codes.view(tensor.stored.dtype)
    with np.errstate(invalid="ignore"):
        actual = decode(stored, tensor.dtype)
        expected = np.broadcast_to(np.asarray(expect.values, dtype=np.float64), actual.shape)
        tolerance = expect.atol + expect.rtol * np.abs(expected)
        is_close = np.abs(actual - expected) <= tolerance
        is_wrong = ~np.where(np.isfinite(expected), is_close, actual == expected)
    if _needs_integer_comparison(expect):
        actual, expected = stored, np.broadcast_to(expect.values, actual.shape)
        is_wrong = is_wrong | (stored != expected.astype(stored.dtype))
    if not is_wrong.any():
        return None

    first = tuple(int(index) for index in np.argwhere(is_wrong)[0])
    element = f"{tensor.name}{list(first)}"
    if expect.where is not ...:
        element += " (of the checked part)"
    actual_text, expected_text = _format_distinctly(actual[first], expected[first])
    if 0 < tolerance[first] < np.inf:
        expected_text += f" ± {tolerance[first]:.2g}"
    count = f"{int(is_wrong.sum())} of {is_wrong.size} values are wrong"
    hint = _rounding_hint(actual[is_wrong], expected[is_wrong], tensor.dtype)
    return f"{element} is {actual_text}, not {expected_text}; {count}{hint}"


def _needs_integer_comparison(expect: Expect) -> bool:
    """Return whether 64-bit integers must match exactly, which float64 cannot tell beyond 53 bits."""
    if expect.tensor.dtype not in ("i64", "u64"):
        return False
    has_tolerance = expect.rtol or np.any(expect.atol)
    return np.asarray(expect.values).dtype.kind in "iu" and not has_tolerance


def _rounding_hint(actual: Array, expected: Array, dtype: str) -> str:
    """Return advice to raise the tolerance if all errors are small enough to be rounding, or ""."""
    if dtype not in ROUNDING or not np.isfinite(actual + expected).all():
        return ""
    worst_error = np.abs(actual - expected).max()
    if worst_error > min(8 * ROUNDING[dtype], 0.01) * np.abs(expected).max():
        return ""
    return f", by {worst_error:.2g} at most. If that is only rounding, raise `rtol` or `atol`"


def _format_distinctly(first: Array, second: Array) -> tuple[str, str]:
    """Format two numbers with 6 digits, or with 12 if they would otherwise look the same."""
    digits = 6 if _format_number(first, 6) != _format_number(second, 6) else 12
    return _format_number(first, digits), _format_number(second, digits)


def _format_number(number: Array, digits: int) -> str:
    if float(number).is_integer() and abs(number) < 2**64:
        return str(int(number))
    return f"{number:.{digits}g}"
