"""How packing and checking fare against upstream's writer, and at ten times the size."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.measure import CHECKOUT, ENVIRONMENT, Result, medians, require_built, run
from krepro.common.digests import sha256
from krepro.formats import kpack
from krepro.formats.amdgpu import TARGETS

OBJECTS_IN_AN_OP = 1500
ROWS_IN_AN_OP = 10_000
COMMANDS = ("status", "pack", "check-shards", "audit")


def catalog() -> list[Path]:
    require_built()
    return sorted(CHECKOUT.glob("flydsl/*/gfx*/*.hsaco"))


def writer(scratch: Path) -> Iterator[Result]:
    """Writing an archive of the catalog, against the rocm_kpack that --rocm-kpack names."""
    try:
        from rocm_kpack.compression import ZstdCompressor
        from rocm_kpack.kpack import PackedKernelArchive
    except ImportError:
        print("writer: skipped; give --rocm-kpack the folder that holds rocm_kpack/")
        return
    digests = {str(path): sha256(path.read_bytes()) for path in catalog()}

    def verified() -> Iterator[tuple[str, bytes]]:
        for path, digest in digests.items():
            content = Path(path).read_bytes()
            if sha256(content) != digest:
                raise SystemExit(f"{path} has changed")
            yield path, content

    def ours() -> None:
        compress = kpack.Compressor()
        entries = [(key, compress(content)) for key, content in verified()]
        (scratch / "ours").write_bytes(kpack.write("group", "gfx942", entries))

    def theirs() -> None:
        archive = PackedKernelArchive("group", "gfx942", ["gfx942"], compressor=ZstdCompressor())
        for key, content in verified():
            archive.add_kernel(archive.prepare_kernel(key, "gfx942", content, {"variant_key": key}))
        archive.finalize_archive()
        archive.write(scratch / "theirs")

    mine, upstream = medians(ours, theirs, rounds=9)
    detail = f"{len(digests):,} objects: {mine:.3f} s against {upstream:.3f} s"
    yield Result("archive writer, times as fast as upstream's", upstream / mine, 1, detail, True)


def _import(workspace: Path, op: str, objects: list[Path], *, salt: str = "") -> None:
    """Bytes after an ELF file's end make each copy distinct, so that none is stored once for all."""
    tree = workspace.with_name(f"{workspace.name}-{op}")
    tree.mkdir(exist_ok=True)
    for number, path in zip(range(OBJECTS_IN_AN_OP), itertools.cycle(objects)):
        tail = f"{op}{number}{salt if number == 0 else ''}".encode()
        (tree / f"k{number}.hsaco").write_bytes(path.read_bytes() + tail)
    run(f"krepro import '{tree}' --op {op} --origin benchmark --license MIT --replace", workspace)


def import_ops(workspace: Path, count: int, objects: list[Path]) -> None:
    """Make a workspace of `count` ops, each with 1,500 imported copies of these objects."""
    run(f"krepro init --empty '{workspace}'", workspace.parent)
    for number in range(count):
        _import(workspace, f"op{number}", objects)


def _cost(command: str, workspace: Path) -> tuple[float, float]:
    """Return a command's CPU seconds and its peak of resident megabytes, both with its children."""
    process = subprocess.Popen(
        ["krepro", command], cwd=workspace, env=ENVIRONMENT, stdout=subprocess.DEVNULL
    )
    # The system gives only the peak of the largest process, so their sum is sampled.
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        with contextlib.suppress(psutil.NoSuchProcess):
            parent = psutil.Process(process.pid)
            family = [parent, *parent.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    _, process.returncode, usage = ended
    if process.returncode:
        raise SystemExit(f"`krepro {command}` failed in {workspace}")
    return usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss * 1024) / 1e6


def scale(scratch: Path) -> Iterator[Result]:
    """100,000 copies of compiled objects in one shard, against 10,000."""
    objects, small, large = catalog(), scratch / "small", scratch / "large"
    for workspace, ops in ((small, 1), (large, 10)):
        # It has a process of its own, since a child starts with its parent's peak of memory.
        maker = f"{sys.executable} -m benchmarks.large_workspace --without-dvc"
        run(f"{maker} '{workspace}' {ops} {ROWS_IN_AN_OP}", CHECKOUT)
        run("krepro descriptors", workspace)
    for command in COMMANDS:
        (few, _), (many, megabytes) = _cost(command, small), _cost(command, large)
        detail = f"{many:.1f} s against {few:.1f} s"
        yield Result(f"CPU time of {command} at 100,000 / at 10,000", many / few, 11, detail)
        yield Result(f"{command} at 100,000, MB", megabytes, 1000, "")
    yield from _repacking(scratch / "imported", objects)


def _repacking(workspace: Path, objects: list[Path]) -> Iterator[Result]:
    """Yield the work that `pack` does after one object has changed, with objects of every target."""
    import_ops(workspace, 1, objects)
    run("krepro pack", workspace)
    _import(workspace, "op0", objects, salt="changed")
    packed = json.loads(run("krepro pack --json", workspace))
    detail = f"{packed['entries']:,} entries"
    yield Result("compressions for each object", packed["compressed"] / OBJECTS_IN_AN_OP, 1, detail)
    detail = f"{objects[0].parent.name} changed; written: {' '.join(packed['written'])}"
    holders = len(TARGETS[objects[0].parent.name].members)
    yield Result(
        "shards rewritten / shards that hold the object",
        len(packed["written"]) / holders,
        1,
        detail,
    )
