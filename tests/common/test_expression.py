import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from krepro.common.expression import Call, as_text, read, substitute
from krepro.errors import FormatError

SIGNS = "+ - * // % & | ^ < <= == min max cdiv".split()
EXPRESSIONS = st.recursive(
    st.integers(-9, 99) | st.sampled_from(["n", "m"]),
    lambda inner: (
        st.builds(Call, st.sampled_from(SIGNS), st.tuples(inner, inner))
        | st.builds(Call, st.just("if"), st.tuples(inner, inner, inner))
    ),
    max_leaves=8,
)


@given(EXPRESSIONS, st.integers(-50, 5000), st.integers(1, 50))
def test_an_expression_evaluates_as_its_text_does_in_python(expression, n, m):
    text = as_text(expression)
    try:
        expected = eval(text, {"n": n, "m": m, "cdiv": lambda a, b: -(-a // b)})
        read_back = read(text)
    except (ZeroDivisionError, FormatError):
        assume(False)
    for version in (expression, read_back):
        assert substitute(version, {"n": n, "m": m}) == expected


def test_div_and_rem_round_as_c_does():
    assert [read(text) for text in ("div(-7, 2)", "rem(-7, 2)", "div(7, -2)")] == [-3, -1, -3]


@pytest.mark.parametrize(
    "text",
    [
        "n / 2",
        "1.5",
        "f(n, 1)",
        "a.b.c",
        "n +",
        "1 // 0",
        "1 << 9999",
        "+".join("n" * 300),
        "(" * 9999,
        "-" * 9999,
    ],
    ids=lambda text: text[:12],
)
def test_an_unsupported_or_oversized_expression_is_refused(text):
    with pytest.raises(FormatError):
        read(text)
