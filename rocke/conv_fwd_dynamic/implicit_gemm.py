"""Forward convolution with its shape in the kernel's arguments.

The tiles, the MFMAs and the use of LDS are those of `conv_fwd`. This kernel differs in how it
addresses the tensors: it reads extents and strides from its arguments, divides by multiplying with
reciprocals that the host computed, and takes its group from the grid's z.
"""

from ir_builder import GLOBAL, I32, I64, Int, Kernel, ir
from kernel import ACCUMULATOR, Convolution
from problem import VECTOR
from spec import Spec

from krepro.authoring.llvm import LlvmKernel

SYMBOL = "conv_fwd_dynamic"
# The provider compares these names, and their order, with its own before it launches.
SCALARS = """
    A_bytes B_bytes D_bytes
    p_N p_Hi p_Wi p_C p_K p_Y p_X p_sH p_sW p_pH p_pW p_dH p_dW
    p_groups p_Ho p_Wo p_cpg p_kpg p_K_gemm p_M
    p_A_stride_n p_A_stride_hi p_A_stride_wi
    p_B_stride_k p_B_stride_y p_B_stride_x
    p_D_stride_n p_D_stride_ho p_D_stride_wo
    p_magic_m_Ho_mult p_magic_m_Ho_shift p_magic_m_Wo_mult p_magic_m_Wo_shift
    p_magic_k_X_mult p_magic_k_X_shift p_magic_k_cpg_mult p_magic_k_cpg_shift
    p_num_pid_m p_num_pid_n
""".split()
PARAMETERS = dict.fromkeys("ABD", GLOBAL) | dict.fromkeys(SCALARS, I32)


class DynamicConvolution(Convolution):
    """One group's GEMM, of p_M pixels by p_kpg output channels, over a depth of p_K_gemm."""

    def __init__(self, spec: Spec, kernel: Kernel) -> None:
        super().__init__(spec, kernel)
        self.group = kernel.index("workgroup.id.z")

    def argument(self, name: str) -> Int:
        """Return the argument `p_<name>`."""
        return Int(self.kernel.builder, self.kernel.arguments[f"p_{name}"])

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

        steps, _ = divmod(self.argument("K_gemm") + (spec.tile_k - 1), spec.tile_k)
        zeros = [ir.Constant(ACCUMULATOR, None)] * blocks
        first_slice = self.fetch(Int(kernel.builder, I32(0)))
        self.write_through_lds(kernel.loop(steps, [*zeros, *first_slice], step)[:blocks])

    def divide(self, number: Int, axis: str, divisor: str) -> tuple[Int, Int]:
        """Return the quotient and remainder of a number below 2³¹ by the argument `p_<divisor>`."""
        builder = self.kernel.builder
        multiplier = self.argument(f"magic_{axis}_{divisor}_mult")
        shift = self.argument(f"magic_{axis}_{divisor}_shift")
        product = builder.mul(builder.zext(number.value, I64), builder.zext(multiplier.value, I64))
        high_half = builder.trunc(builder.lshr(product, I64(32)), I32)
        quotient = Int(builder, builder.lshr(builder.add(high_half, number.value), shift.value))
        return quotient, number - quotient * self.argument(divisor)

    def split_pixel(self, pixel: Int) -> tuple[Int, Int, Int]:
        """Return the image, the row and the column of an output pixel."""
        rest, wo = self.divide(pixel, "m", "Wo")
        n, ho = self.divide(rest, "m", "Ho")
        return n, ho, wo

    def split_depth(self, depth: Int) -> tuple[Int, Int, Int]:
        """Return the row, the column and the channel of an element of a filter."""
        tap, c = self.divide(depth, "k", "cpg")
        y, x = self.divide(tap, "k", "X")
        return y, x, c

    def offset(self, tensor: str, **coordinates: Int) -> Int:
        """Return the index of the first channel at the coordinates of a tensor's other axes."""
        first, second, third = (
            coordinate * self.argument(f"{tensor}_stride_{axis}")
            for axis, coordinate in coordinates.items()
        )
        return first + second + third

    def gather_patch(self, pixel: Int, first: Int) -> list[ir.Value]:
        argument, run = self.argument, self.spec.vector_size_a
        n, ho, wo = self.split_pixel(pixel)
        elements = []
        for depth in (first + start for start in range(0, VECTOR, run)):
            y, x, c = self.split_depth(depth)
            # In the padding these are negative, which as unsigned numbers is too large.
            hi = ho * argument("sH") + y * argument("dH") - argument("pH")
            wi = wo * argument("sW") + x * argument("dW") - argument("pW")
            is_in_image = (hi < argument("Hi")) & (wi < argument("Wi"))
            is_valid = is_in_image & (pixel < argument("M")) & (depth < argument("K_gemm"))
            index = self.offset("A", n=n, hi=hi, wi=wi) + self.group * argument("cpg") + c
            elements += self.image.load(index, is_valid, run)
        return elements

    def read_filter(self, channel: Int, first: Int) -> list[ir.Value]:
        argument, run = self.argument, self.spec.vector_size_b
        k = self.group * argument("kpg") + channel
        elements = []
        for depth in (first + start for start in range(0, VECTOR, run)):
            y, x, c = self.split_depth(depth)
            is_valid = (channel < argument("kpg")) & (depth < argument("K_gemm"))
            elements += self.filters.load(self.offset("B", k=k, y=y, x=x) + c, is_valid, run)
        return elements

    def write(self, tile_pixel: Int, tile_channel: Int, values: list[ir.Value]) -> None:
        argument, run = self.argument, self.spec.vector_size_c
        pixel = self.first_pixel + tile_pixel
        n, ho, wo = self.split_pixel(pixel)
        group_start = self.offset("D", n=n, ho=ho, wo=wo) + self.group * argument("kpg")
        for start in range(0, len(values), run):
            channel = self.first_channel + tile_channel + start
            is_valid = (pixel < argument("M")) & (channel < argument("kpg"))
            self.output.store(group_start + channel, is_valid, values[start : start + run])


def supports(spec: Spec, arch: str) -> tuple[bool, str]:
    return arch == "gfx950", "the 32x32x16 MFMA exists only on gfx950"


def build(spec: Spec, arch: str) -> LlvmKernel:
    kernel = Kernel(SYMBOL, PARAMETERS, spec.threads, spec.lds_elements)
    DynamicConvolution(spec, kernel).emit()
    return LlvmKernel(kernel.finish(), SYMBOL, ["-O3"])
