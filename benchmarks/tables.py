"""How fast the catalog becomes a table, and what a long history costs the report."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import packing
from benchmarks.history import COMMITS, add_long_history
from benchmarks.measure import Result, clone, medians, run

_CATALOG = "import krepro; assert krepro.catalog().file.nunique() == 15_000"


def catalog(scratch: Path) -> Iterator[Result]:
    """`krepro.catalog` of 15,000 objects in a new Python, against `krepro status`."""
    workspace = scratch / "large"
    packing.import_ops(workspace, 10, packing.catalog())
    ours, status, pandas = medians(
        lambda: run(f"{sys.executable} -c '{_CATALOG}'", workspace),
        lambda: run("krepro status", workspace),
        lambda: run(f"{sys.executable} -c 'import pandas'", workspace),
        rounds=7,
    )
    detail = f"{ours:.2f} s against {status:.2f} s; importing pandas is {pandas:.2f} s of it"
    yield Result("krepro.catalog / krepro status, at 15,000", ours / status, 1, detail)


def trends(scratch: Path) -> Iterator[Result]:
    """The report after 1,000 more commits, each of which rewrites a whole folder's records."""
    short, long = clone(scratch / "short"), clone(scratch / "long")
    add_long_history(long)
    # The last commit restores the true records, so that both reports have the same verdict.
    run(f"git restore --source=HEAD~{COMMITS} .", long)
    run("git -c user.name=b -c user.email=b@b.invalid commit -q -a -m Restore", long)
    many, few = medians(
        lambda: run("krepro report --no-data", long),
        lambda: run("krepro report --no-data", short),
        rounds=5,
    )
    detail = f"{many:.1f} s against {few:.1f} s"
    yield Result(f"report with {COMMITS:,} more commits / without", many / few, 3, detail)
