"""Timing, and scratch copies of this repository to time things in."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    "DVC_NO_ANALYTICS": "1",
    "KREPRO_SHARED_CACHE": "",  # so that a cold run is cold
}


@dataclass(frozen=True)
class Result:
    what: str
    value: float
    limit: float
    detail: str
    at_least: bool = False

    @property
    def holds(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit

    def __str__(self) -> str:
        target = f"{'>=' if self.at_least else '<='} {self.limit:g}"
        verdict = "ok" if self.holds else "MISSED"
        return f"{self.what:58} {self.value:7.2f}  {target:8} {verdict:6} {self.detail}"


def run(command: str, cwd: Path, **environment: str) -> str:
    done = subprocess.run(
        command, shell=True, cwd=cwd, env=ENVIRONMENT | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"`{command}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*works: Callable[[], object], rounds: int) -> list[float]:
    """The works take turns, so that a busy spell of the machine falls on all of them."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def clone(place: Path) -> Path:
    """The committed state of this repository, with no objects."""
    subprocess.run(["git", "clone", "-q", CHECKOUT, place], check=True)
    return place


def require_built() -> None:
    run("krepro gate && krepro check-shards", CHECKOUT)


def cpu_and_memory(
    command: list[str | Path], cache: Path | None = None, cwd: Path | None = None
) -> tuple[float, float]:
    """Return the CPU seconds of a command with its children, and the peak megabytes of the largest."""
    environment = ENVIRONMENT | ({"KREPRO_CACHE_DIR": str(cache)} if cache else {})
    process = subprocess.Popen(
        command, cwd=cwd, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        raise SystemExit(f"{command[0]} failed with status {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
