import pytest

from krepro.common.answers import (
    CannotRun,
    CasePassed,
    CaseResult,
    CasesRun,
    Compiled,
    Done,
    Failed,
    Observation,
    Reply,
    decode,
    encode,
)
from krepro.common.inputs import Gap, Input, Kind

SEEN = Observation(
    frozenset({Input("a", Kind.ABSENT), Input("b", Kind.LISTING, ("c", "d/"))}),
    Gap.OUTSIDE,
    ("one",),
)
# A user's values may look like the tags.
ROW = {"n": ["bytes", "AA=="], "tile": {"m": 1.0}}


@pytest.mark.parametrize(
    "answer",
    [
        Done(),
        Failed("two\nlines", is_refusal=True),
        Compiled(
            row=ROW,
            spec=ROW,
            symbol=None,
            ir_sha256="0",
            code=b"\n\xff",
            observation=SEEN,
        ),
        CasesRun((CaseResult("a", CasePassed(4, 2)), CaseResult("b", CannotRun("why"))), SEEN),
    ],
)
def test_an_answer_arrives_whole_on_one_line(answer):
    line = encode(Reply(1, answer, 2))
    assert b"\n" not in line and decode(line) == Reply(1, answer, 2)
