"""Signals at seeded moments. KREPRO_INTERRUPTIONS=60 runs more of them."""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from krepro.workspace.checks.leftovers import JOURNAL
from support import SCALE, SHARDS, counts

# By step: its command, what shows that it has begun, and for how many seconds it may go on.
STEPS = {
    "compile": ("snakemake regen", "build/runs/*/progress-regen", 0.3),
    "swap": ("snakemake regen", "build/swap", 0.01),
    "dvc add": ("snakemake regen", JOURNAL, 1.0),
    "pack": ("krepro pack", f"{SHARDS}/*", 0.02),
    "publish": ("krepro publish", ".git/krepro/remote/files", 0.05),
}
SIGNALS = (signal.SIGKILL, signal.SIGINT, signal.SIGTERM)


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            found += [link.parent.name] if link.readlink().is_relative_to(folder) else []
    return found


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def interrupt(project, step, number, share):
    command, sign, seconds = STEPS[step]
    with (project.root.parent / "log").open("w+") as log:
        process = subprocess.Popen(
            command.split(),
            cwd=project.root,
            env=os.environ | project.env | {"KREPRO_VERBOSE": "1"},
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_until(lambda: any(project.root.glob(sign)) or process.poll() is not None)
        time.sleep(share * seconds)
        assert process.returncode is None, "it ended before the step was seen"
        # A terminal sends Ctrl-C to the whole group; `kill` reaches the parent alone.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        process.wait(60)
        wait_until(lambda: not processes_in(project.root))
        log.seek(0)
        return log.read()


@pytest.mark.parametrize("seed", range(int(os.environ.get("KREPRO_INTERRUPTIONS", len(STEPS)))))
@pytest.mark.long
def test_the_same_command_then_succeeds(built, pristine, seed):
    step = list(STEPS)[seed % len(STEPS)]
    shutil.rmtree(built / "build")
    is_regeneration = step not in ("pack", "publish")
    if is_regeneration:
        built.edit(f"{SCALE}/op.yaml", "n: 64", "n: [64, 128]")
    said = interrupt(built, step, SIGNALS[seed % len(SIGNALS)], random.Random(seed).random())

    if not (built / JOURNAL).exists():  # or else the next run completes the new state
        built.sh(f"cd {SCALE} && sha256sum --check *.sha256")
    built.sh(STEPS[step][0])
    if is_regeneration:
        assert counts(built.last_regeneration)[0] <= 4 - len(re.findall(r"\] compiled ", said))
        assert len(built.tree(f"{SCALE}/gfx942")) == 5
        assert "up to date" in built.sh(f"dvc status {SCALE}/*.dvc").out
    if step == "pack":
        assert built.tree(SHARDS) == pristine.tree(SHARDS)
    else:
        assert built.krepro("audit", *["--remote"] * (step == "publish")).code == 0
