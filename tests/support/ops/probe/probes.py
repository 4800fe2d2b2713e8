"""An op whose kernels have a few LLVM instructions each, and its reference.

Every kernel takes the arguments `data`, `out` and `n`. Some are sound, and some have a fault.
"""

from collections.abc import Callable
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
# Each of these probes has its declarations, its body, and the result of each of its 128 threads.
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
            ptr addrspace(1) %data, i16 0, i64 40, i32 BUFFER_FLAGS)
        %at = mul i32 %lane, 4
        %result = call i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(
            ptr addrspace(8) %buffer, i32 %at, i32 0, i32 0)""",
        np.where(LANES < 10, LANES + 1, 0),
    ),
    "clipped_with_its_offset": (
        "declare ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1), i16, i64, i32)\n"
        "declare i32 @llvm.amdgcn.raw.ptr.buffer.load.i32(ptr addrspace(8), i32, i32, i32)",
        """%buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(
            ptr addrspace(1) %data, i16 0, i64 40, i32 BUFFER_FLAGS)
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
    # The even lanes skip the second ballot, and must not run ahead into the next iteration.
    "ballots_in_a_loop": (
        "declare i64 @llvm.amdgcn.ballot.i64(i1)",
        """%own = alloca i64, addrspace(5)
        %iterations = add i32 %n, 3
        br label %loop
        loop: %count = phi i32 [0, %0], [%next, %join]
        %least = phi i64 [-1, %0], [%all, %join]
        %votes = call i64 @llvm.amdgcn.ballot.i64(i1 1)
        br i1 %odd, label %vote, label %join
        vote: %others = call i64 @llvm.amdgcn.ballot.i64(i1 1)
        store volatile i64 %others, ptr addrspace(5) %own
        br label %join
        join: %all = and i64 %least, %votes
        %next = add i32 %count, 1
        %again = icmp ult i32 %next, %iterations
        br i1 %again, label %loop, label %done
        done: %result = trunc i64 %all to i32""",
        -1,
    ),
    "sum_of_distances": (
        "declare i32 @llvm.amdgcn.sad.u8(i32, i32, i32)",
        "%result = call i32 @llvm.amdgcn.sad.u8(i32 %lane, i32 0, i32 0)",
        LANES,
    ),
    "not_modelled": (
        "declare i32 @llvm.amdgcn.lerp(i32, i32, i32)",
        "%result = call i32 @llvm.amdgcn.lerp(i32 %lane, i32 %lane, i32 0)",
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
    # A wave runs both branches, and a barrier counts waves and not lanes, so this does not deadlock.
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
}


@dataclass(frozen=True)
class MatrixProbe:
    """One f16 matrix instruction, which adds a product to a matrix of ones."""

    intrinsic: str
    size: int
    depth: int
    lanes: int
    # These return the lane and the position in it, of element [i][k] of A and of [i][j] of D. B is
    # laid out as the transpose of A.
    input_place: Callable
    result_place: Callable
    has_copies: bool = False  # On gfx11, every 16 lanes repeat the operands of the first 16.
    arguments: str = "{a}, {b}, {c}"

    @property
    def inputs_per_lane(self):
        return self.depth if self.has_copies else self.size * self.depth // self.lanes

    @property
    def results_per_lane(self):
        return self.size * self.size // self.lanes


def mfma(intrinsic, size, depth, input_place, result_place):
    arguments = "{a}, {b}, {c}, i32 0, i32 0, i32 0"
    return MatrixProbe(intrinsic, size, depth, 64, input_place, result_place, arguments=arguments)


# The layouts are those of AMD's matrix instruction calculator. It does not know gfx950, whose two deeper
# instructions have the layouts of gfx942's 8-bit ones. gfx1250's is from the manual for CDNA5.
MATRIX_PROBES = {
    "mfma_16x16x16": mfma(
        "mfma.f32.16x16x16f16", 16, 16,
        lambda i, k: (16 * (k // 4) + i, k % 4),
        lambda i, j: (16 * (i // 4) + j, i % 4),
    ),
    "mfma_16x16x32": mfma(
        "mfma.f32.16x16x32.f16", 16, 32,
        lambda i, k: (16 * (k // 8) + i, k % 8),
        lambda i, j: (16 * (i // 4) + j, i % 4),
    ),
    "mfma_32x32x8": mfma(
        "mfma.f32.32x32x8f16", 32, 8,
        lambda i, k: (32 * (k // 4) + i, k % 4),
        lambda i, j: (32 * (i // 4) % 64 + j, 4 * (i // 8) + i % 4),
    ),
    "mfma_32x32x16": mfma(
        "mfma.f32.32x32x16.f16", 32, 16,
        lambda i, k: (32 * (k // 8) + i, k % 8),
        lambda i, j: (32 * (i // 4) % 64 + j, 4 * (i // 8) + i % 4),
    ),
    "wmma_gfx11": MatrixProbe(
        "wmma.f32.16x16x16.f16", 16, 16, 32,
        lambda i, k: (i, k),
        lambda i, j: (16 * (i % 2) + j, i // 2),
        has_copies=True,
    ),
    "wmma_gfx11_wave64": MatrixProbe(
        "wmma.f32.16x16x16.f16", 16, 16, 64,
        lambda i, k: (i, k),
        lambda i, j: (16 * i % 64 + j, i // 4),
        has_copies=True,
    ),
    "wmma_gfx12": MatrixProbe(
        "wmma.f32.16x16x16.f16", 16, 16, 32,
        lambda i, k: (16 * (k // 4 % 2) + i, k % 4 + 4 * (k // 8)),
        lambda i, j: (16 * (i // 8) + j, i % 8),
    ),
    "wmma_gfx12_wave64": MatrixProbe(
        "wmma.f32.16x16x16.f16", 16, 16, 64,
        lambda i, k: (16 * (k // 4) + i, k % 4),
        lambda i, j: (32 * (i // 4 % 2) + 16 * (i // 8) + j, i % 4),
    ),
    "wmma_gfx1250": MatrixProbe(
        "wmma.f32.16x16x32.f16", 16, 32, 32,
        lambda i, k: (16 * (k // 8 % 2) + i, k % 8 + 8 * (k // 16)),
        lambda i, j: (16 * (i // 8) + j, i % 8),
        arguments="i1 0, {a}, i1 0, {b}, i16 0, {c}, i1 0, i1 0",
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Spec:
    probe: str


def build(spec: Spec, arch):
    if spec.probe in MATRIX_PROBES:
        options = ["-O3", "-mwavefrontsize64"] if spec.probe.endswith("wave64") else ["-O3"]
        return LlvmKernel(matrix_ir(MATRIX_PROBES[spec.probe]), "probe", options)
    declarations, body, _ = SCALAR_PROBES[spec.probe]
    raw_buffer = 0x31027000 if arch.startswith("gfx1") else 0x27000
    body = body.replace("BUFFER_FLAGS", str(raw_buffer))
    return LlvmKernel(FRAME.format(declarations=declarations, body=body, result="i32"), "probe")


def matrix_ir(probe):
    fragment, result = f"<{probe.inputs_per_lane} x half>", f"<{probe.results_per_lane} x float>"
    arguments = probe.arguments.format(
        a=f"{fragment} %a", b=f"{fragment} %b", c=f"{result} splat (float 1.0)"
    )
    body = f"""
      %first = getelementptr [2 x {fragment}], ptr addrspace(1) %data, i32 %lane
      %second = getelementptr {fragment}, ptr addrspace(1) %first, i32 1
      %a = load {fragment}, ptr addrspace(1) %first, align 2
      %b = load {fragment}, ptr addrspace(1) %second, align 2
      %result = call {result} @llvm.amdgcn.{probe.intrinsic}({arguments})"""
    return FRAME.format(declarations="", body=body, result=result)


def cases(spec: Spec, arch):
    if spec.probe in MATRIX_PROBES:
        yield matrix_case(MATRIX_PROBES[spec.probe])
        return
    _, _, expected = SCALAR_PROBES[spec.probe]
    for n in (0, 16):
        data = Tensor("data", np.arange(1, 11), "i32")
        out = Tensor("out", np.full(128, 99), "i32")
        launch = Launch((1, 1, 1), [data, out, n], block=(128, 1, 1))
        yield Case(f"n={n}", [launch], [Expect(out, expected)])


def matrix_case(probe):
    a, b = np.random.default_rng(1).integers(-8, 8, (2, probe.size, probe.depth))
    fragments = np.zeros((probe.lanes, 2, probe.inputs_per_lane))
    for i, k in np.ndindex(probe.size, probe.depth):
        lane, position = probe.input_place(i, k)
        fragments[lane, :, position] = a[i, k], b[i, k]
    if probe.has_copies:
        fragments = fragments[np.arange(probe.lanes) % 16]
    expected = np.zeros((probe.lanes, probe.results_per_lane))
    for i, j in np.ndindex(probe.size, probe.size):
        expected[probe.result_place(i, j)] = a[i] @ b[j] + 1
    out = Tensor.output("out", expected.shape, "f32")
    arguments = [Tensor("data", fragments, "f16"), out, 0]
    launch = Launch((1, 1, 1), arguments, block=(probe.lanes, 1, 1))
    return Case("random integers", [launch], [Expect(out, expected)])
