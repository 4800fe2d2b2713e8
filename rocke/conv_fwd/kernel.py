"""Forward convolution as an implicit GEMM, on gfx950's 32x32x16 MFMA.

The output is a matrix of pixels by output channels. A workgroup makes one tile of it. Each step
stages a slice of the patches and of the filters in LDS; the patches are gathered from the image on
the way and never exist in memory. The next slice is fetched while the MFMAs work on this one.
"""

import hashlib
import itertools
import json
import math
from dataclasses import asdict

from ir_builder import F32, GLOBAL, I16, I32, BFloatType, Buffer, Int, Kernel, ir
from problem import ROW_PADDING, VECTOR, Gfx950ConvFwdSpec
from problem import supports_gfx950_conv_fwd as supports_gfx950_conv_fwd

from krepro.authoring.llvm import LlvmKernel

PARAMETERS = {"A": GLOBAL, "B": GLOBAL, "D": GLOBAL, "A_bytes": I32, "B_bytes": I32, "D_bytes": I32}
ACCUMULATOR = ir.VectorType(F32, 16)


class Convolution:
    def __init__(self, spec: Gfx950ConvFwdSpec, kernel: Kernel) -> None:
        self.spec, self.kernel = spec, kernel
        self.element = ir.HalfType() if spec.dtype == "fp16" else BFloatType()
        self.image, self.filters, self.output = (Buffer(kernel, name) for name in "ABD")
        self.thread = kernel.index("workitem.id.x")
        self.first_pixel = kernel.index("workgroup.id.y") * spec.tile_m
        self.first_channel = kernel.index("workgroup.id.x") * spec.tile_n

        wave, lane = divmod(self.thread, spec.wave_size)
        wave_row, wave_column = divmod(wave, spec.warp_n)
        self.lane_half, self.lane = divmod(lane, 32)
        # Where this wave's 32x32 blocks start within the tile.
        height, width = spec.tile_m // spec.warp_m, spec.tile_n // spec.warp_n
        self.block_pixels = [wave_row * height + start for start in range(0, height, 32)]
        self.block_channels = [wave_column * width + start for start in range(0, width, 32)]

    def emit(self) -> None:
        spec, kernel = self.spec, self.kernel
        blocks = len(self.block_pixels) * len(self.block_channels)

        def step(number: Int, state: list[ir.Value]) -> list[ir.Value]:
            self.stage(state[blocks:])
            kernel.barrier()
            following = self.fetch((number + 1) * spec.tile_k)
            sums = self.multiply(state[:blocks])
            kernel.barrier()
            return [*sums, *following]

        start = [
            *[ir.Constant(ACCUMULATOR, None)] * blocks,
            *self.fetch(Int(kernel.builder, I32(0))),
        ]
        sums = kernel.loop(math.ceil(spec.depth / spec.tile_k), start, step)[:blocks]
        if spec.epilogue == "cshuffle":
            self.write_through_lds(sums)
        else:
            self.write_directly(sums)

    def share_of(self, height: int, width: int) -> tuple[list[Int], Int]:
        """The rows of a tile of which this thread moves one vector, and that vector's column."""
        row, column = divmod(self.thread, width // VECTOR)
        step = self.spec.threads * VECTOR // width
        return [row + first for first in range(0, height, step)], column * VECTOR

    def fetch(self, first: Int) -> list[ir.Value]:
        """This thread's vectors of the slice that starts at depth `first`: patches, then filters."""
        spec = self.spec
        pixels, column = self.share_of(spec.tile_m, spec.tile_k)
        channels, _ = self.share_of(spec.tile_n, spec.tile_k)
        patches = [self.gather_patch(self.first_pixel + row, first + column) for row in pixels]
        filters = [self.read_filter(self.first_channel + row, first + column) for row in channels]
        return [self.kernel.vector_of(elements) for elements in (*patches, *filters)]

    def gather_patch(self, pixel: Int, first: Int) -> list[ir.Value]:
        spec = self.spec
        rest, wo = divmod(pixel, spec.Wo)
        n, ho = divmod(rest, spec.Ho)
        run = math.gcd(spec.C, VECTOR)  # so that no access spans two taps
        elements = []
        for depth in (first + offset for offset in range(0, VECTOR, run)):
            tap, c = divmod(depth, spec.C)
            y, x = divmod(tap, spec.X)
            # In the padding these are negative, which as unsigned numbers is too large.
            hi = ho * spec.sH + y * spec.dH - spec.pH
            wi = wo * spec.sW + x * spec.dW - spec.pW
            is_valid = (hi < spec.Hi) & (wi < spec.Wi) & (depth < spec.depth) & (n < spec.N)
            elements += self.image.load(
                ((n * spec.Hi + hi) * spec.Wi + wi) * spec.C + c, is_valid, run
            )
        return elements

    def read_filter(self, channel: Int, first: Int) -> list[ir.Value]:
        spec = self.spec
        run = math.gcd(spec.depth, VECTOR)
        elements = []
        for depth in (first + offset for offset in range(0, VECTOR, run)):
            is_valid = (channel < spec.K) & (depth < spec.depth)
            elements += self.filters.load(channel * spec.depth + depth, is_valid, run)
        return elements

    def stage(self, vectors: list[ir.Value]) -> None:
        """In LDS the filters' rows follow the patches'."""
        spec = self.spec
        rows, column = self.share_of(spec.tile_m + spec.tile_n, spec.tile_k)
        for row, vector in zip(rows, vectors, strict=True):
            self.kernel.store_lds(row * (spec.tile_k + ROW_PADDING) + column, vector)

    def multiply(self, sums: list[ir.Value]) -> list[ir.Value]:
        """Filters are the MFMA's rows, so that a lane's results are runs of adjacent channels."""
        spec, kernel = self.spec, self.kernel
        name = "mfma.f32.32x32x16." + ("f16" if spec.dtype == "fp16" else "bf16")

        def fragment(first_row: Int, depth: int) -> ir.Value:
            row_start = (first_row + self.lane) * (spec.tile_k + ROW_PADDING)
            bits = kernel.load_lds(row_start + self.lane_half * VECTOR + depth, VECTOR)
            return kernel.builder.bitcast(bits, ir.VectorType(self.element, VECTOR))

        for depth in range(0, spec.tile_k, spec.warp_tile_k):
            patches = [fragment(first, depth) for first in self.block_pixels]
            filters = [fragment(first + spec.tile_m, depth) for first in self.block_channels]
            sums = [
                kernel.intrinsic(name, ACCUMULATOR, weights, patch, total, I32(0), I32(0), I32(0))
                for (patch, weights), total in zip(
                    itertools.product(patches, filters), sums, strict=True
                )
            ]
        return sums

    def results(self, sums: list[ir.Value]) -> list[tuple[Int, Int, list[ir.Value]]]:
        """This lane's rounded results: a pixel and a first channel of the tile, and four values."""
        builder, runs = self.kernel.builder, []
        blocks = itertools.product(self.block_pixels, self.block_channels)
        for (pixel, channel), total in zip(blocks, sums, strict=True):
            values = [
                builder.bitcast(builder.fptrunc(value, self.element), I16)
                for value in self.kernel.elements_of(total)
            ]
            runs += [
                (
                    pixel + self.lane,
                    channel + self.lane_half * 4 + 8 * run,
                    values[4 * run : 4 * run + 4],
                )
                for run in range(4)
            ]
        return runs

    def write_through_lds(self, sums: list[ir.Value]) -> None:
        """Rearranged in LDS, neighbouring threads write neighbouring 16 bytes."""
        spec, kernel = self.spec, self.kernel
        pitch = spec.tile_n + ROW_PADDING
        for pixel, channel, values in self.results(sums):
            kernel.store_lds(pixel * pitch + channel, kernel.vector_of(values))
        kernel.barrier()
        pixels, channel = self.share_of(spec.tile_m, spec.tile_n)
        for pixel in pixels:
            self.write(
                pixel, channel, kernel.elements_of(kernel.load_lds(pixel * pitch + channel, VECTOR))
            )

    def write_directly(self, sums: list[ir.Value]) -> None:
        for pixel, channel, values in self.results(sums):
            self.write(pixel, channel, values)

    def write(self, tile_pixel: Int, tile_channel: Int, values: list[ir.Value]) -> None:
        spec = self.spec
        pixel, run = self.first_pixel + tile_pixel, math.gcd(spec.K, len(values))
        for offset in range(0, len(values), run):
            channel = self.first_channel + tile_channel + offset
            is_valid = (pixel < spec.pixels) & (channel < spec.K)
            self.output.store(pixel * spec.K + channel, is_valid, values[offset : offset + run])


def build_gfx950_conv_fwd(spec: Gfx950ConvFwdSpec, arch: str) -> LlvmKernel:
    fields = json.dumps(asdict(spec), sort_keys=True, separators=(",", ":"))
    symbol = f"hkp_conv_fwd_gfx950_{hashlib.sha256(fields.encode()).hexdigest()[:24]}"
    kernel = Kernel(symbol, PARAMETERS, spec.threads, spec.lds_elements)
    Convolution(spec, kernel).emit()
    return LlvmKernel(kernel.finish(), symbol, ["-O3"])
