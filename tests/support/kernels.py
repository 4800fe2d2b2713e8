"""A HIP op with a reference, for tests of verdicts."""

OP = "external/twice"
SOURCE = """\
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(64, 64))) void
#define THREAD __builtin_amdgcn_workitem_id_x()
KERNEL twice(const float *x, float *y) { y[THREAD] = 2 * x[THREAD]; }
"""
REFERENCE = """\
import numpy as np
from krepro.authoring.numerics import Case, Expect, Launch, Tensor


def cases(spec, arch):
    x, y = Tensor("x", np.arange(64), "f32"), Tensor.output("y", [64], "f32")
    yield Case("twice", [Launch((1, 1, 1), [x, y], block=(64, 1, 1))], [Expect(y, 2 * x[...])])
"""


def add_twice(project):
    project.write(f"{OP}/twice.hip", SOURCE)
    project.write(f"{OP}/reference.py", REFERENCE)
    project.write(
        f"{OP}/op.yaml",
        "producer: hip\nsource: twice.hip\ntargets: [gfx942]\nreference: reference.py\n",
    )


# With a large constant, an object looks costly to check, and takes no time.
_PAIR_SOURCE = """\
#define KERNEL extern "C" __attribute__((global, amdgpu_flat_work_group_size(64, 64))) void
#define THREAD __builtin_amdgcn_workitem_id_x()
__attribute__((device, used)) const char padding[PADDING] = {1};
KERNEL twice(const float *x, float *y) {
  float value = x[THREAD];
  if (FAULTY) asm volatile("global_load_dword %0, %1, off" : "=v"(value) : "v"(x + THREAD));
  y[THREAD] = 2 * value;
}
"""


def add_pair(project, padding):
    """Add `external/pair` with two objects: `faulty0` is right, and `faulty1` lacks a wait."""
    project.write("external/pair/twice.hip", _PAIR_SOURCE.replace("PADDING", str(padding)))
    project.write("external/pair/reference.py", REFERENCE)
    project.write(
        "external/pair/op.yaml",
        "producer: hip\nsource: twice.hip\ntargets: [gfx942]\nreference: reference.py\n"
        "name: faulty{FAULTY}\ninstances: [{FAULTY: [0, 1]}]\n",
    )
