"""Ops that compile in a blink. Each stores one number, which the test's own lines work out."""

import json
import re
import textwrap

from krepro.regen.compile import ReadyObject

BUILDER = """\
from dataclasses import dataclass
from pathlib import Path

from krepro.authoring.llvm import LlvmKernel

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Spec:
    n: int


def value(spec):
{body}


def build(spec: Spec, arch):
    store = f"store i32 {{1000 * spec.n + value(spec)}}, ptr addrspace(1) %p"
    return LlvmKernel(f"define amdgpu_kernel void @k(ptr addrspace(1) %p) {{{{ {{store}} ret void }}}}", "k")
"""
# Other in each worker, since memory addresses are among the few things that a compile can still see.
UNSTABLE = "(id(None) >> 12 & 0xFFFFFF)"
HIP = '{head}\nextern "C" __attribute__((global)) void k(int *p) {{ *p = VALUE; }}\n'
ASSEMBLY = """\
{head}
.text
.globl k
.p2align 8
.type k,@function
k:
  s_mov_b32 s0, VALUE
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_next_free_vgpr 1
  .amdhsa_next_free_sgpr 1
  .amdhsa_accum_offset 4
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .max_flat_workgroup_size: 64,
     .wavefront_size: 64, .sgpr_count: 1, .vgpr_count: 1}}
...
.end_amdgpu_metadata
"""


def add_builder(project, path, body="return 1", rows=(1,), more=""):
    """A rocKE op whose objects are `k1`, `k2` and so on, for gfx942."""
    project.write(f"{path}/kernel.py", BUILDER.format(body=textwrap.indent(body, "    ")))
    head = 'producer: rocke\nsource: kernel.py\nbuilder: build\ntargets: [gfx942]\nname: "k{n}"\n'
    project.write(
        f"{path}/op.yaml", f"{head}{more}instances:\n" + "".join(f"  - {{n: {n}}}\n" for n in rows)
    )


def add_native(project, path, source, head, more=""):
    """A HIP or assembly op, by the suffix of `source`. `head` must define VALUE."""
    producer, text = ("hip", HIP) if source.endswith(".hip") else ("assembly", ASSEMBLY)
    project.write(f"{path}/{source}", text.format(head=head))
    project.write(
        f"{path}/op.yaml", f"producer: {producer}\nsource: {source}\ntargets: [gfx942]\n{more}"
    )


def add_measured(project, path):
    """An assembly op with the one object `m`, whose row sets what its metadata says."""
    text = ASSEMBLY.format(head="#define VALUE 1").replace(
        ".vgpr_count: 1", ".vgpr_count: VGPRS, .vgpr_spill_count: SPILLS"
    )
    text = text.replace("private_segment_fixed_size: 0", "private_segment_fixed_size: SCRATCH")
    project.write(
        f"{path}/k.S", text.replace("kernarg_segment_size: 0", "kernarg_segment_size: ARGUMENTS")
    )
    head = "producer: assembly\nsource: k.S\ntargets: [gfx942]\nname: m\n"
    project.write(
        f"{path}/op.yaml", f"{head}instances: [{{SPILLS: 0, SCRATCH: 0, VGPRS: 1, ARGUMENTS: 0}}]\n"
    )


def set_measures(project, path, **fields):
    """Change the row of such an op, and regenerate."""
    text = (project / path / "op.yaml").read_text()
    for name, value in fields.items():
        text = re.sub(rf"{name}: \d+", f"{name}: {value}", text)
    project.write(f"{path}/op.yaml", text)
    project.regenerate()


def objects(project):
    """Every stored object, by its path less the suffix."""
    return {
        str(path.relative_to(project.root).with_suffix("")): path.read_bytes()
        for path in project.root.glob("*/*/gfx*/*.hsaco")
        if not path.is_relative_to(project / "build")
    }


def cold_objects(project, place):
    """What a build gives that has only the sources: no lock, no object and no cache."""
    cold = project.sources_at(place)
    work = cold.prepare()
    results = list(cold.compilation(work).compile(work.plan.tasks))
    assert all(isinstance(result, ReadyObject) for result in results), results
    return {result.label: result.code for result in results}


def lock_of(project, op, target="gfx942"):
    return json.loads((project / op / f"{target}.lock.json").read_text())


def locks(project):
    return {
        path.relative_to(project.root): path.read_text()
        for path in project.root.glob("*/*/*.lock.json")
    }
