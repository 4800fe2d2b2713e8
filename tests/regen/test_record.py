import json

import pytest

from krepro.errors import CheckFailedError
from krepro.regen.record import record
from krepro.reports.regeneration import scope_lines
from support import SCALE, counts
from support.tiny import objects

OP = f"{SCALE}/op.yaml"


@pytest.mark.long
def test_a_failure_keeps_the_old_folder_and_caches_the_other_objects(built):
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


def test_a_sweep_skips_what_the_predicate_refuses_for_as_long_as_it_does(tiny):
    predicate = (
        "def supports(spec, arch):\n"
        "    return spec.n <= int((HERE / 'most').read_text()), 'too big'\n"
    )
    tiny.append("rocke/k/kernel.py", predicate.replace("return", "return spec.n < 5 or"))
    tiny.write("rocke/k/most", "0")
    tiny.append("rocke/k/op.yaml", "  - {n: 9}\nskip_refused: true\n")
    summary = tiny.regenerate()
    assert summary.skipped == {"too big": 2} and objects(tiny).keys() == {"rocke/k/gfx942/k1"}
    assert "skipped 2 rows: too big" in scope_lines(summary)
    assert "1 object up to date and 2 rows skipped" in tiny.krepro("status").out

    tiny.write("rocke/k/most", "5")  # Only the skipped rows have read this file.
    assert tiny.krepro("status", "--json").findings == {("stale-source", "rocke/k/most")}
    assert tiny.regenerate().skipped == {"too big": 1} and len(objects(tiny)) == 2
    tiny.edit("rocke/k/gfx942.lock.json", '"n": 9', '"n": 8')
    assert "record-altered" in tiny.krepro("status", "--json").codes
    tiny.regenerate()

    tiny.edit("rocke/k/op.yaml", "skip_refused: true", "skip_refused: false")
    assert tiny.krepro("status").code == 1 and "too big" in tiny.validate()[0].cause


@pytest.mark.parametrize(
    ("more", "words"), [("", "refuses every row"), ("  - {m: 1, n: 2}\n", "no field 'm'")]
)
def test_a_sweep_still_fails_for_a_misspelt_field_or_with_no_row_left(tiny, more, words):
    tiny.append("rocke/k/kernel.py", "def supports(spec, arch): return False\n")
    tiny.append("rocke/k/op.yaml", f"{more}skip_refused: true\n")
    with pytest.raises(AssertionError, match=words):
        tiny.regenerate()
