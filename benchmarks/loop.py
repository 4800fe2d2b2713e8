"""A maintainer's loop: nothing to do, or one new row."""

import itertools
import resource
import shutil
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks import large_workspace
from benchmarks.measure import CHECKOUT, Result, medians, require_built, run
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace

ROUNDS = 7
_OP = "flydsl/rmsnorm"
_MANY = Folder("rocke/many", "gfx942")


def nothing_to_do(_: Path) -> Iterator[Result]:
    """A run on the whole built catalog, against Snakemake's own start."""
    require_built()
    ours, bare = medians(
        lambda: run("snakemake regen", CHECKOUT),
        lambda: run("snakemake --version", CHECKOUT),
        rounds=ROUNDS,
    )
    yield Result(
        "idle regen / snakemake --version", ours / bare, 1.5, f"{ours:.2f} s against {bare:.2f} s"
    )


def one_row(scratch: Path) -> Iterator[Result]:
    """A new row among the 90 of RMSNorm for gfx942, against Snakemake's own start."""
    workspace = _empty_workspace(scratch / "row")
    for folder in ("flydsl/blocks", _OP):
        shutil.copytree(
            CHECKOUT / folder, workspace / folder, ignore=shutil.ignore_patterns("gfx*")
        )
    op_file = workspace / _OP / "op.yaml"
    lines = op_file.read_text().splitlines(keepends=True)
    op_file.write_text(
        "".join("targets: [gfx942]\n" if each.startswith("targets:") else each for each in lines)
    )
    _run("snakemake", workspace)
    widths = itertools.count(4104, 8)

    def add_a_row(command: str) -> None:
        row = f"  - {{dtype: f16, N: {next(widths)}, scale_f32: 0, store_rstd: 0}}\n"
        op_file.write_text(op_file.read_text().replace("instances:\n", f"instances:\n{row}"))
        _run(command, workspace)

    pointer, shards, bare = medians(
        lambda: add_a_row("snakemake regen"),
        lambda: add_a_row("snakemake"),
        lambda: run("snakemake --version", workspace),
        rounds=ROUNDS,
    )
    for end, ours, limit in (("its pointer", pointer, 2.3), ("checked shards", shards, 3.3)):
        detail = f"{ours:.2f} s against {bare:.2f} s"
        yield Result(f"a new row to {end} / snakemake --version", ours / bare, limit, detail)


def many_rows(scratch: Path) -> Iterator[Result]:
    """A new row in a folder of 20,000 objects, against one in a folder of 2,000."""
    large, small = scratch / "large", scratch / "small"
    _make_folder_of(large, 20_000)
    _make_folder_of(small, 2_000)

    times: dict[Path, list[float]] = {large: [], small: []}
    for turn in range(ROUNDS):
        for workspace, its_times in times.items():
            before = _cpu_seconds()
            _add_rows(workspace, [20_000 + turn])
            its_times.append(_cpu_seconds() - before)
    many, few = map(statistics.median, times.values())
    detail = f"{many:.1f} s against {few:.1f} s"
    yield Result("CPU time of a new row among 20,000 / among 2,000", many / few, 2, detail)


def _make_folder_of(workspace: Path, rows: int) -> None:
    """Make a workspace with one folder, whose last object is compiled. The others are copies of one."""
    _add_an_op(_empty_workspace(workspace) / _MANY.op_path)
    _add_rows(workspace, [0])
    _append_to_table(workspace, range(1, rows - 1))
    large_workspace.fill(workspace, Workspace(workspace), _MANY)
    _add_rows(workspace, [rows - 1])


def _add_rows(workspace: Path, rows: Iterable[int]) -> None:
    _append_to_table(workspace, rows)
    _run("snakemake regen", workspace)


def _append_to_table(workspace: Path, rows: Iterable[int]) -> None:
    with (workspace / _MANY.op_path / "rows.csv").open("a") as table:
        table.writelines(f"{row}\n" for row in rows)


def _add_an_op(folder: Path) -> None:
    """Its objects compile in a blink, and no two are the same."""
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("one_store.py"), folder / "kernel.py")
    (folder / "rows.csv").write_text("n\n")
    (folder / "op.yaml").write_text(
        'producer: rocke\nsource: kernel.py\nbuilder: build\ntargets: [gfx942]\nname: "k{n}"\n'
        "instances: [{table: rows.csv}]\n"
    )


def _empty_workspace(place: Path) -> Path:
    run(f"krepro init --empty '{place}'", place.parent)
    return place


def _run(command: str, workspace: Path) -> None:
    run(command, workspace, KREPRO_CACHE_DIR=str(workspace / "build/cache"))


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
