"""How fast a cold regeneration is."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import CHECKOUT, Result, clone, run, seconds
from krepro.common import Json
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.workspace import Workspace
from krepro.toolchain.setup import toolchains_of

OP = "flydsl/rmsnorm"
# Plain FlyDSL cannot compile for a generic target.
TARGETS = ("gfx90a", "gfx942", "gfx950")
TURNS = 3


def plain_flydsl(python: Path, target: str, specs: list[Json], **environment: str) -> str:
    """The last line that `plain_flydsl.py` prints."""
    script = Path(__file__).with_name("plain_flydsl.py")
    with tempfile.TemporaryDirectory() as scratch:
        output = subprocess.check_output(
            [python, "-P", script, CHECKOUT / OP, target, json.dumps(specs)],
            env={"FLYDSL_DUMP_DIR": scratch, "OPENBLAS_NUM_THREADS": "1", **environment},
            text=True,
        )
    return output.splitlines()[-1]


def cold_regeneration(scratch: Path, prefix: str = "", flags: str = "") -> float:
    workspace = clone(scratch / "cold")
    command = f"{prefix} snakemake regen {flags} --config ops={OP} targets={','.join(TARGETS)}"
    elapsed = seconds(
        lambda: run(command, workspace, KREPRO_CACHE_DIR=str(workspace / "build/cache"))
    )
    if run("git status --porcelain", workspace):
        raise SystemExit("a cold regeneration did not give the committed pointers")
    shutil.rmtree(workspace)
    return elapsed


def against_baseline(scratch: Path) -> Iterator[Result]:
    """A cold run, against a new interpreter and an IR dump for each object on as many cores."""
    workspace = Workspace(CHECKOUT)
    python = toolchains_of(workspace)[0].python
    locks = {target: workspace.lock(Folder(OP, target)) for target in TARGETS}
    work = [(t, built) for t, lock in locks.items() if lock for built in lock.objects.values()]

    def baseline(share: list[tuple[str, BuiltObject]]) -> None:
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            digests = pool.map(
                lambda w: plain_flydsl(python, w[0], [w[1].row], FLYDSL_DUMP_IR="1"), share
            )
            if list(digests) != [built.sha256 for _, built in share]:
                raise SystemExit("the baseline did not give the same objects")

    # They take turns, since a shared machine's speed drifts within minutes.
    ours = theirs = 0.0
    for turn in range(TURNS):
        ours += cold_regeneration(scratch) / TURNS
        theirs += seconds(functools.partial(baseline, work[turn::TURNS]))
    detail = f"{len(work)} identical objects: {ours:.0f} s against {theirs:.0f} s"
    yield Result(
        "cold regen, times as fast as a process and dump each", theirs / ours, 4, detail, True
    )


def two_cores(scratch: Path) -> Iterator[Result]:
    """A cold run held to two cores, against one held to one."""
    first, second, *_ = sorted(os.sched_getaffinity(0))
    two = cold_regeneration(scratch, f"taskset -c {first},{second}", "--cores 2")
    one = cold_regeneration(scratch, f"taskset -c {first}", "--cores 1")
    detail = f"{two:.0f} s against {one:.0f} s"
    yield Result("cold regen, two cores times as fast as one", one / two, 1.8, detail, True)
