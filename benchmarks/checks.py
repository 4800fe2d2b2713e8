"""The speed of lint and of numerics."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import (
    CHECKOUT,
    Result,
    clone,
    cpu_and_memory,
    require_built,
    run,
    seconds,
)
from krepro.formats import code_object
from krepro.model.workspace import Workspace
from krepro.toolchain.numerics_tools import find_machine_engine_tools
from krepro.worker.tools import Tools

OBJECTS_VARIABLE = "KREPRO_BENCHMARK_OBJECTS"  # a folder of other objects to lint, such as AITER's
RELEASE = "936f22a"


def lint_speed(scratch: Path) -> Iterator[Result]:
    """A cold `krepro lint`, against `llvm-objdump -d` on the same files."""
    folders = {"the catalog": [CHECKOUT / "flydsl", CHECKOUT / "rocke"]}
    if other := os.environ.get(OBJECTS_VARIABLE):
        folders["other objects"] = [Path(other)]
    objdump = shutil.which("llvm-objdump-22") or "llvm-objdump"
    for title, roots in folders.items():
        by_target: dict[str, list[Path]] = {}
        for root in roots:
            for path in sorted([*root.rglob("*.hsaco"), *root.rglob("*.co")]):
                by_target.setdefault(code_object.read(path.read_bytes()).target.name, []).append(
                    path
                )

        together = one_by_one = 0.0
        for target, paths in by_target.items():
            command = [objdump, "-d", f"--mcpu={target}"]
            together += cpu_and_memory([*command, *paths])[0]
            one_by_one += sum(cpu_and_memory([*command, path])[0] for path in paths)
        ours, megabytes = cpu_and_memory(["krepro", "lint", "--json", *roots], scratch / title)
        for how, theirs in (("file by file", one_by_one), ("once for each target", together)):
            detail = f"{ours:.1f} s against {theirs:.1f} s"
            yield Result(f"CPU of lint / objdump {how}, {title}", ours / theirs, 1, detail)
        yield Result(f"MB of lint's largest process, {title}", megabytes, 500, "")


_LOOP = """
loop{n}:
  global_load_dwordx4 v[4:7], v1, s[4:5] offset:{offset}
  ds_read_b128 v[8:11], v1 offset:{offset}
  s_cbranch_scc1 skip{n}
  s_waitcnt vmcnt(0) lgkmcnt(0)
  v_mfma_f32_16x16x16_f16 v[12:15], v[4:5], v[8:9], v[12:15]
  v_add_u32 v2, {n}, v2
  s_cbranch_vccz loop{n}
skip{n}:
  s_waitcnt vmcnt(0) lgkmcnt(0)
  s_cbranch_execz loop{outer}
"""
_KERNEL = """
.text
.globl k
.p2align 8
.type k,@function
k:
{body}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_next_free_vgpr 16
  .amdhsa_next_free_sgpr 8
  .amdhsa_accum_offset 16
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .max_flat_workgroup_size: 64,
     .wavefront_size: 64, .sgpr_count: 8, .vgpr_count: 16}}
.end_amdgpu_metadata
"""


def lint_scaling(scratch: Path) -> Iterator[Result]:
    """Lint of one kernel of 450,000 instructions in nested loops, against one of 45,000."""
    tools = Tools(scratch, find_machine_engine_tools(Workspace(CHECKOUT)).fallback_zig)
    times = []
    for loops in (1, 5_000, 50_000):
        body = "".join(
            _LOOP.format(n=n, offset=n % 256 * 16, outer=n - n % 8) for n in range(loops)
        )
        source = scratch / "k.s"
        source.write_text(_KERNEL.format(body=body))
        (scratch / "k.co").write_bytes(tools.compile_and_link(source, "gfx942", []))
        command = ["krepro", "lint", scratch / "k.co"]
        times.append(
            min(cpu_and_memory(command, scratch / f"{loops}-{turn}")[0] for turn in range(3))
        )
    start, small, large = times
    detail = f"{large:.1f} s against {small:.1f} s, each less {start:.1f} s to start"
    yield Result(
        "lint of ten times the instructions", (large - start) / (small - start), 12, detail
    )


def numerics_speed(scratch: Path) -> Iterator[Result]:
    """A cold `krepro numerics` of the catalog, against that of the release before races were checked."""
    require_built()
    released = clone(scratch / "released")
    run(f"git checkout -q {RELEASE} && make setup && .venv/bin/snakemake regen", released)

    def cold(checkout: Path, cache: str) -> float:
        command = ".venv/bin/krepro numerics"
        return seconds(lambda: run(command, checkout, KREPRO_CACHE_DIR=str(scratch / cache)))

    ours, theirs = cold(CHECKOUT, "ours"), cold(released, "theirs")
    detail = f"{ours:.0f} s against {theirs:.0f} s"
    yield Result(f"cold numerics / that of {RELEASE}", ours / theirs, 0.5, detail)
