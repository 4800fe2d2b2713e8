"""How quickly the command starts."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import ENVIRONMENT, Result, medians


def start(_: Path) -> Iterator[Result]:
    """`krepro --help`, against a Python that does nothing."""

    def launch(*command: str) -> None:
        subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)

    ours, bare = medians(
        lambda: launch("krepro", "--help"), lambda: launch(sys.executable, "-c", ""), rounds=21
    )
    yield Result(
        "krepro --help / bare Python", ours / bare, 8, f"{ours:.3f} s against {bare:.3f} s"
    )
