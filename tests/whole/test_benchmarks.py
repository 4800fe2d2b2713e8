"""The benchmarks still run. Their figures are no test's business."""

import re
import sys

import pytest

from support import CHECKOUT, Project


def test_each_benchmark_has_its_row_in_the_docs():
    listed = (
        Project(CHECKOUT).sh(f"{sys.executable} -m benchmarks --help").out.rpartition("\n\n")[2]
    )
    documented = re.findall(
        r"(?m)^\| `([\w-]+)` \|", (CHECKOUT / "docs/reference/benchmarks.md").read_text()
    )
    assert sorted(line.split()[0] for line in listed.splitlines()) == sorted(documented)


@pytest.mark.long
def test_the_baseline_still_compiles(toolchain):
    outcome = Project(CHECKOUT).sh(f"{sys.executable} -m benchmarks object", check=False)
    assert outcome.out.startswith("cost of an object"), outcome.text
