import pytest

from krepro.common.inputs import Gap, Input, Kind
from krepro.common.responses import (
    CannotRun,
    CasePassed,
    CaseResult,
    CasesRun,
    Compiled,
    Done,
    Failed,
    Observation,
    Response,
    decode,
    encode,
)

OBSERVATION = Observation(
    frozenset({Input("a", Kind.ABSENT), Input("b", Kind.LISTING, ("c", "d/"))}),
    Gap.OUTSIDE,
    ("one",),
)
# A user's values may look like the tags.
ROW = {"n": ["bytes", "AA=="], "tile": {"m": 1.0}}


@pytest.mark.parametrize(
    "result",
    [
        Done(),
        Failed("two\nlines", is_refusal=True),
        Compiled(
            row=ROW,
            spec=ROW,
            symbol=None,
            ir_sha256="0",
            code=b"\n\xff",
            observation=OBSERVATION,
        ),
        CasesRun(
            (CaseResult("a", CasePassed(4, 2)), CaseResult("b", CannotRun("why"))), OBSERVATION
        ),
    ],
)
def test_a_response_round_trips_through_one_line(result):
    line = encode(Response(1, result, 2))
    assert b"\n" not in line and decode(line) == Response(1, result, 2)
