import json
import threading
from dataclasses import replace

import pytest

from krepro.errors import KreproError
from krepro.regen import steps
from krepro.regen.plan import Goal
from krepro.regen.run_folder import Run, new_run_name
from krepro.toolchain import client
from krepro.toolchain.server import Server
from support import SCALE, TILE
from support.tiny import add_builder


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


@pytest.fixture
def servers(monkeypatch):
    """The worker processes that have been started."""
    started = []

    def start(*arguments, **keywords):
        started.append(Server(*arguments, **keywords))
        return started[-1]

    monkeypatch.setattr(client, "Server", start)
    return started


@pytest.mark.long
def test_two_cores_start_two_workers_for_any_number_of_batches(empty, toolchain, servers):
    add_builder(empty, "rocke/k", rows=range(34))
    with empty.entered():
        work = steps.plan_work(empty.root, Goal(), cores=2)
        assert work.fits_in_one_job and work.threads == 2 < len(work.batches)
        assert steps.run_to_completion(work).compiled == 34
    assert len(servers) == 2 and empty.krepro("status").code == 0


def test_an_error_in_one_thread_stops_the_others(tiny):
    work = tiny.prepare(fresh=True)
    work = replace(work, threads=2, batches=[[task] for task in work.plan.tasks] * 20)
    failed, finished = [], []
    has_failed = threading.Event()

    def progress(step):
        if threading.current_thread() is not threading.main_thread():
            failed.append(threading.current_thread())
            has_failed.set()
            raise KreproError("the worker stopped early")
        assert has_failed.wait(100)
        failed[0].join()
        finished.append(step)

    run = Run(tiny.root, new_run_name())
    with tiny.entered(), pytest.raises(KreproError, match="stopped early"):
        steps.run_steps(run, work, progress)
    assert len(finished) <= 1 and tiny.dirty() == ""


@pytest.mark.parametrize(
    ("rows", "cores", "fits"), [(40, 32, True), (32, 64, True), (33, 33, False)]
)
def test_only_many_objects_on_many_cores_need_separate_jobs(empty, rows, cores, fits):
    add_builder(empty, "rocke/k", rows=range(rows))
    with empty.entered():
        assert steps.plan_work(empty.root, Goal(), cores=cores).fits_in_one_job == fits


def test_only_a_few_idle_workers_are_kept(empty, toolchain, servers, monkeypatch):
    monkeypatch.setattr(client, "_MOST_IDLE_PROCESSES", 1)
    for name in "ab":
        add_builder(empty, f"rocke/{name}", more=f"environment: {{OP: {name}}}\n")
    with client.scratch_worker(empty.root) as plain, plain.reuse_processes() as worker:
        assert len(list(worker.validate(empty.prepare().plan.tasks))) == 2
        assert [server.scratch.exists() for server in servers] == [False, True]
