"""Tests whether two integer expressions are equivalent, by evaluating both on sample values."""

import random

from krepro.common.expression import Expression, names_in, substitute, terms
from krepro.errors import FormatError

_SAMPLE_COUNT = 400
_MAX_SAMPLE = 2**31 - 1


def are_equivalent(first: Expression, second: Expression, minimum: int) -> bool:
    """Return whether two expressions agree on samples in which no variable is below `minimum`.

    The seed is fixed, so the answer is the same on every run.
    """
    if first == second:
        return True
    names = sorted(names_in(first) | names_in(second))
    all_terms = (*terms(first), *terms(second))
    constants = sorted({abs(term) for term in all_terms if isinstance(term, int)})
    generator = random.Random(0)
    for _ in range(_SAMPLE_COUNT):
        values = {}
        for name in names:
            sample = _draw_sample(generator, constants)
            values[name] = min(max(minimum, sample), _MAX_SAMPLE)
        if _evaluate(first, values) != _evaluate(second, values):
            return False
    return True


def _draw_sample(generator: random.Random, constants: list[int]) -> int:
    """Return a value near a multiple of a power of two, or near a product of the constants.

    Those are the places where differences in rounding and in limits show.
    """
    centre = generator.randint(1, 12) << generator.randrange(28)
    if generator.random() < 0.5:
        centre = generator.choice([1, *constants]) * generator.choice([1, 1, *constants])
    return centre + generator.choice((-1, 0, 1, generator.randrange(centre + 1)))


def _evaluate(expression: Expression, values: dict[str, int]) -> Expression | None:
    """Return the value of an expression, or None if it has none, as after a division by zero."""
    try:
        return substitute(expression, values)
    except FormatError:
        return None
