import json

import pytest

from krepro.regen import steps
from krepro.regen.plan import Goal
from krepro.regen.run_folder import Run, new_run_name
from support import SCALE, TILE


def test_the_first_run_makes_checkable_records(pristine):
    assert "regen: 4 compiled, 0 cached, 0 unchanged" in pristine.first_run.err
    assert pristine.sh(f"cd {SCALE} && sha256sum -c gfx942.sha256").out.count("OK") == 3
    manifest = json.loads((pristine / SCALE / "gfx942/manifest.json").read_text())
    assert manifest["toolchain"]["flydsl_version"] == "0.5.0"
    assert f"{SCALE}/half_factor.py" in manifest["inputs"]
    assert manifest["instances"][0]["knobs"] == {"n": 64}


@pytest.mark.long
def test_a_refused_row_stops_snakemake_before_anything_compiles(empty, toolchain):
    empty.add_op(TILE)
    empty.append(f"{TILE}/op.yaml", "  - {steps: 5, stesp: 1}\n")
    assert "did you mean 'steps'" in empty.sh("snakemake regen", check=False).err
    assert json.loads((empty / "build/regen.json").read_text())["compiled"] == 0


def test_a_record_job_that_is_retried_after_validation_still_compiles(tiny, monkeypatch):
    tiny.write("rocke/k/factor.py", "VALUE = 2\n")
    monkeypatch.setenv("KREPRO_CACHE_DIR", str(tiny.cache))
    work = steps.plan_work(tiny.root, Goal())
    run = Run(tiny.root, new_run_name())
    run.begin()
    try:
        steps.save_work(run, work)
        steps.validate(run, work)
        tiny.sh(f"krepro job record {run.folder.name}")
    finally:
        run.end()
    assert tiny.krepro("status").code == 0
