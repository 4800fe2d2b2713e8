import json

import pytest

from krepro.errors import CheckFailedError
from krepro.operations.regenerate.record import record
from support import SCALE, counts

OP = f"{SCALE}/op.yaml"


def test_a_failure_keeps_the_old_folder_and_the_others_work(built):
    before = built.tree(SCALE)
    built.append(OP, "  - {dtype: [f32, f64], n: 128, targets: gfx942}\n")
    outcome = built.sh("snakemake regen", check=False)
    assert outcome.code == 1
    assert "KeyError: 'f64'" in outcome.err and f"scale_f64_n128 ({OP}:8)" in outcome.err
    assert json.loads((built / "build/regen.json").read_text())["failed"] == 1
    assert built.tree(SCALE) | {"op.yaml": b""} == before | {"op.yaml": b""}

    built.edit(OP, "[f32, f64]", "f32")
    assert counts(built.regenerate()) == (0, 1, 4)


def test_a_source_edited_before_the_record_step_records_nothing(built):
    built.edit(f"{SCALE}/factors.py", "3.0", "4.0")
    work = built.prepare()
    results = list(built.compilation(work).compile(work.plan.tasks))
    built.edit(f"{SCALE}/factors.py", "4.0", "6.0")
    with pytest.raises(CheckFailedError, match=r"factors\.py changed during"):
        record(work.workspace, work.plan, results)
    assert built.dirty() == f" M {SCALE}/factors.py\n"
