"""Kernels of a few instructions each, with what they must give. Each takes (data, out, n)."""

from dataclasses import dataclass

import numpy as np

from krepro.authoring.llvm import LlvmKernel
from krepro.authoring.numerics import Case, Expect, Launch, Tensor

FRAME = """
@lds = internal addrspace(3) global [4 x i32] undef, align 16
{declarations}
declare i32 @llvm.amdgcn.workitem.id.x()
declare void @llvm.amdgcn.s.barrier()
define amdgpu_kernel void @probe(ptr addrspace(1) %data, ptr addrspace(1) %out, i32 %n) {{
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %odd = trunc i32 %lane to i1
  %slot = getelementptr {result}, ptr addrspace(1) %out, i32 %lane
  {body}
  store {result} %result, ptr addrspace(1) %slot
  ret void
}}
"""
LANES = np.arange(128)
# By name: declarations, the body, and the result of each of 128 lanes.
SCALAR_PROBES = {
    "row_shift": (
        "declare i32 @llvm.amdgcn.update.dpp.i32(i32, i32, i32, i32, i32, i1)",
        "%result = call i32 @llvm.amdgcn.update.dpp.i32(i32 -1, i32 %lane, i32 274, i32 15, i32 15, i1 0)",
        np.where(LANES % 16 < 2, -1, LANES - 2),
    ),
    "ballot_of_odd_lanes": (
        "declare i64 @llvm.amdgcn.ballot.i64(i1)",
        """br i1 %odd, label %vote, label %join
        vote: %votes = call i64 @llvm.amdgcn.ballot.i64(i1 1)
        br label %join
        join: %wide = phi i64 [%votes, %vote], [0, %0]
        %result = trunc i64 %wide to i32""",
        LANES % 2 * -0x55555556,
    ),
    "clipped_load": (
        "declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1), i16, i64, i32)\n"
        "declare i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8), i32, i32, i32)",
        """%buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(
            ptr addrspace(1) %data, i16 0, i64 40, i32 159744)
        %at = mul i32 %lane, 4
        %result = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(
            ptr addrspace(8) %buffer, i32 %at, i32 0, i32 0)""",
        np.where(LANES < 10, LANES + 1, 0),
    ),
    "clipped_with_its_offset": (
        "declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1), i16, i64, i32)\n"
        "declare i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8), i32, i32, i32)",
        """%buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(
            ptr addrspace(1) %data, i16 0, i64 40, i32 159744)
        %at = mul i32 %lane, 4
        %result = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(
            ptr addrspace(8) %buffer, i32 %at, i32 12, i32 0)""",
        np.where(LANES < 7, LANES + 4, 0),
    ),
    "subnormal_reciprocal": (
        "declare float @llvm.amdgcn.rcp.f32(float)\ndeclare float @llvm.amdgcn.rsq.f32(float)",
        """%bits = or i32 %lane, u0x400000
        %small = bitcast i32 %bits to float
        %one = call float @llvm.amdgcn.rcp.f32(float %small)
        %other = call float @llvm.amdgcn.rsq.f32(float %small)
        %least = call float @llvm.minnum.f32(float %one, float %other)
        %result = bitcast float %least to i32""",
        0x7F800000,
    ),
    # The even lanes skip the second ballot, and must not run ahead into the next turn.
    "ballots_in_a_loop": (
        "declare i64 @llvm.amdgcn.ballot.i64(i1)",
        """%own = alloca i64, addrspace(5)
        %turns = add i32 %n, 3
        br label %turn
        turn: %count = phi i32 [0, %0], [%next, %join]
        %least = phi i64 [-1, %0], [%all, %join]
        %votes = call i64 @llvm.amdgcn.ballot.i64(i1 1)
        br i1 %odd, label %vote, label %join
        vote: %others = call i64 @llvm.amdgcn.ballot.i64(i1 1)
        store volatile i64 %others, ptr addrspace(5) %own
        br label %join
        join: %all = and i64 %least, %votes
        %next = add i32 %count, 1
        %again = icmp ult i32 %next, %turns
        br i1 %again, label %turn, label %done
        done: %result = trunc i64 %all to i32""",
        -1,
    ),
    "unknown_intrinsic": (
        "declare i32 @llvm.amdgcn.sad.u8(i32, i32, i32)",
        "%result = call i32 @llvm.amdgcn.sad.u8(i32 %lane, i32 0, i32 0)",
        LANES,
    ),
    "spins_once": (
        "",
        """br label %spin
        spin: %result = load volatile i32, ptr addrspace(1) %data
        %stuck = icmp eq i32 %n, 0
        br i1 %stuck, label %spin, label %free
        free:""",
        1,
    ),
    "wild_pointer": (
        "",
        "%wild = inttoptr i32 %n to ptr addrspace(1)\n%result = load i32, ptr addrspace(1) %wild",
        0,
    ),
    "split_barrier": (
        "",
        """br i1 %odd, label %one, label %other
        one: call void @llvm.amdgcn.s.barrier()
        br label %join
        other: call void @llvm.amdgcn.s.barrier()
        br label %join
        join: %result = add i32 0, 0""",
        0,
    ),
    "first_wave_produces": (
        "",
        """%first = icmp eq i32 %lane, 0
        br i1 %first, label %produce, label %consume
        produce: store i32 7, ptr addrspace(3) @lds
        br label %consume
        consume: %result = load i32, ptr addrspace(3) @lds""",
        7,
    ),
    "lds_overrun": (
        "",
        """%mine = getelementptr i32, ptr addrspace(3) @lds, i32 %lane
        store i32 0, ptr addrspace(3) %mine
        %result = load i32, ptr addrspace(3) @lds""",
        0,
    ),
    "other_every_time": ("", f"%result = add i32 0, {id(None) >> 12 & 0xFFFFFF}", 0),
}


# Where AMD's matrix instruction calculator puts element [i][k] of A, and [i][j] of D, as
# (lane, position). B is A's mirror. It does not know gfx950; those two instructions take the
# layouts of gfx942's 8-bit ones of the same shape.
LAYOUTS = {
    "mfma_16x16x16": (
        lambda i, k: (16 * (k // 4) + i, k % 4),
        lambda i, j: (16 * (i // 4) + j, i % 4),
    ),
    "mfma_16x16x32": (
        lambda i, k: (16 * (k // 8) + i, k % 8),
        lambda i, j: (16 * (i // 4) + j, i % 4),
    ),
    "mfma_32x32x8": (
        lambda i, k: (32 * (k // 4) + i, k % 4),
        lambda i, j: (32 * (i // 4) % 64 + j, 4 * (i // 8) + i % 4),
    ),
    "mfma_32x32x16": (
        lambda i, k: (32 * (k // 8) + i, k % 8),
        lambda i, j: (32 * (i // 4) % 64 + j, 4 * (i // 8) + i % 4),
    ),
    # On gfx11, the upper half of the wave repeats the lower half's operands.
    "wmma_gfx11": (lambda i, k: (i, k), lambda i, j: (16 * (i % 2) + j, i // 2)),
    "wmma_gfx12": (
        lambda i, k: (16 * (k // 4 % 2) + i, k % 4 + 4 * (k // 8)),
        lambda i, j: (16 * (i // 8) + j, i % 8),
    ),
}


@dataclass(frozen=True)
class Spec:
    probe: str


def shape_of(probe):
    """The tile's size and depth, the lanes, and each lane's inputs and results."""
    if probe.startswith("wmma"):
        return 16, 16, 32, 16 if probe == "wmma_gfx11" else 8, 8
    size, _, depth = map(int, probe.split("_")[1].split("x"))
    return size, depth, 64, size * depth // 64, size * size // 64


def build(spec: Spec, arch):
    if spec.probe in SCALAR_PROBES:
        declarations, body, _ = SCALAR_PROBES[spec.probe]
        return LlvmKernel(FRAME.format(declarations=declarations, body=body, result="i32"), "probe")
    size, depth, _, inputs, results = shape_of(spec.probe)
    fragment, result = f"<{inputs} x half>", f"<{results} x float>"
    name = f"@llvm.amdgcn.mfma.f32.{size}x{size}x{depth}{'.' if inputs == 8 else ''}f16"
    modifiers = ["i32"] * 3
    if spec.probe.startswith("wmma"):
        name, modifiers = f"@llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v{inputs}f16", []
    zeros = "".join(f", {kind} 0" for kind in modifiers)
    body = f"""
      %first = getelementptr [2 x {fragment}], ptr addrspace(1) %data, i32 %lane
      %second = getelementptr {fragment}, ptr addrspace(1) %first, i32 1
      %a = load {fragment}, ptr addrspace(1) %first, align 2
      %b = load {fragment}, ptr addrspace(1) %second, align 2
      %result = call {result} {name}(
          {fragment} %a, {fragment} %b, {result} splat (float 1.0){zeros})"""
    declaration = f"declare {result} {name}({', '.join([fragment, fragment, result, *modifiers])})"
    return LlvmKernel(FRAME.format(declarations=declaration, body=body, result=result), "probe")


def cases(spec: Spec, arch):
    if spec.probe in SCALAR_PROBES:
        for n in (0, 16):
            data, out = (
                Tensor("data", np.arange(1, 11), "i32"),
                Tensor("out", LANES * 0 + 99, "i32"),
            )
            launch = Launch((1, 1, 1), [data, out, n], block=(128, 1, 1))
            yield Case(f"n={n}", [launch], [Expect(out, SCALAR_PROBES[spec.probe][2])])
        return
    size, depth, lanes, inputs, results = shape_of(spec.probe)
    input_place, result_place = LAYOUTS[spec.probe]
    a, b = np.random.default_rng(1).integers(-8, 8, (2, size, depth))
    fragments, expected = np.zeros((lanes, 2, inputs)), np.zeros((lanes, results))
    for i, k in np.ndindex(size, depth):
        lane, position = input_place(i, k)
        fragments[lane, :, position] = a[i, k], b[i, k]
    if spec.probe == "wmma_gfx11":
        fragments[16:] = fragments[:16]
    for i, j in np.ndindex(size, size):
        expected[result_place(i, j)] = a[i] @ b[j] + 1
    out = Tensor.output("out", expected.shape, "f32")
    launch = Launch((1, 1, 1), [Tensor("data", fragments, "f16"), out, 0], block=(lanes, 1, 1))
    yield Case("random integers", [launch], [Expect(out, expected)])
