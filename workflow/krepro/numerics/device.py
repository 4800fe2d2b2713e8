"""Compile a translated kernel for the host, and launch it on the runtime."""

import ctypes
import itertools
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from krepro.authoring.numerics import POISON, Launch, Tensor
from krepro.common.kernel import Kernel
from krepro.numerics.memory import Region
from krepro.numerics.translate import CannotRunError, translate
from krepro.worker.errors import BuildError
from krepro.worker.isolation import first_diagnostic
from krepro.worker.tools import Tools

_Triple = ctypes.c_uint32 * 3
_BAD_READ, _BAD_WRITE, _UNMODELLED = 1, 2, 6
_OUTCOMES = {
    3: "trapped: an integer division by zero, or code that must not be reached",
    4: "would deadlock: lanes of one wave wait at different barriers",
    5: "ran a matrix instruction with only part of its wave",
    7: "gave a gfx11 WMMA operands that differ between the halves of its wave",
}
_HIDDEN = struct.Struct("<3I 3H")  # the first hidden arguments: the grid and the block
_DYNAMIC_LDS_BYTES = 320 << 10


class KernelFaultError(Exception):
    """The kernel did something wrong."""


def load_runtime(tools: Tools) -> ctypes.CDLL:
    ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
    source = Path(__file__).with_name("runtime.c")
    flags = ["-O2", "-nostdinc", "-ffreestanding", "-fno-strict-aliasing", "-fno-math-errno", "-w"]
    return ctypes.CDLL(_shared_library(tools, source, flags), ctypes.RTLD_GLOBAL)


class Device:
    """One object's kernels, compiled for the host."""

    def __init__(
        self, runtime: ctypes.CDLL, tools: Tools, ir: str, kernels: Sequence[Kernel], target: str
    ) -> None:
        """`kernels` is what the stored object says of its kernels."""
        self._runtime = runtime
        self._kernels = kernels
        self._is_rdna = target.startswith("gfx1")
        self._lds: list[Region] = []
        self._dynamic_lds: Region | None = None
        offsets = {
            kernel.symbol: [argument.offset for argument in kernel.arguments] for kernel in kernels
        }
        source = tools.private_folder() / "host.ll"
        source.write_text(translate(ir, offsets, self._place_in_lds))
        try:
            # Unoptimised: compiling takes longer than running, and nothing is reordered.
            library = _shared_library(tools, source, ["-O0", "-w"])
            self._library = ctypes.CDLL(library)
        except (BuildError, OSError) as error:
            raise CannotRunError(
                f"the host cannot build it: {first_diagnostic() or error}"
            ) from None

    def launch(self, launch: Launch, regions: Mapping[Tensor, Region], *, backwards: bool) -> None:
        kernel = self._kernels[launch.kernel]
        block = launch.block
        assert block is not None
        if not 0 < block[0] * block[1] * block[2] <= 1024:
            raise BuildError(f"a block of {block} cannot be launched; set Launch.block")
        arguments = _pack(kernel, launch, regions)
        hidden = (ctypes.c_char * _HIDDEN.size).in_dll(self._runtime, "krepro_launch_shape")
        _HIDDEN.pack_into(hidden, 0, *launch.grid, *block)
        entry = self._library[f"krepro_enter_{kernel.symbol}"]
        everywhere = (index[::-1] for index in itertools.product(*map(range, launch.grid[::-1])))
        workgroups = list(everywhere if launch.workgroups is None else launch.workgroups)
        for workgroup in reversed(workgroups) if backwards else workgroups:
            for variable in self._lds:
                variable.bytes[:] = POISON
            outcome = self._runtime.krepro_run_workgroup(
                entry,
                arguments,
                _Triple(*workgroup),
                _Triple(*block),
                kernel.wave_size,
                self._is_rdna,
                backwards,
            )
            where = f"workgroup {tuple(workgroup)} of {kernel.symbol}"
            if outcome == _UNMODELLED:
                raise CannotRunError(
                    "it uses a mode of a buffer, lane or matrix operation that is not modelled"
                )
            if outcome:
                raise KernelFaultError(f"{where} {self._explain(outcome, [*regions.values()])}")
            if (
                self._dynamic_lds
                and (self._dynamic_lds.bytes[launch.dynamic_lds :] != POISON).any()
            ):
                raise KernelFaultError(
                    f"{where} wrote past its {launch.dynamic_lds} bytes of dynamic LDS"
                )
        for region in (*regions.values(), *self._lds):
            if address := region.stray_write():
                raise KernelFaultError(f"{kernel.symbol} wrote {region.describe(address)}")

    def _place_in_lds(self, name: str, size: int) -> int:
        if size:
            self._lds.append(Region(f"the LDS array {name}", size, is_lds=True))
            return self._lds[-1].address
        if self._dynamic_lds is None:  # every array of no size is the same memory
            self._dynamic_lds = Region("the dynamic LDS", _DYNAMIC_LDS_BYTES, is_lds=True)
            self._lds.append(self._dynamic_lds)
        return self._dynamic_lds.address

    def _explain(self, outcome: int, regions: list[Region]) -> str:
        if outcome not in (_BAD_READ, _BAD_WRITE):
            return _OUTCOMES[outcome]
        address = ctypes.c_uint64.in_dll(self._runtime, "krepro_fault_address").value
        places = (region.describe(address) for region in (*regions, *self._lds))
        place = next(filter(None, places), "at a null, misaligned or wild address")
        return f"{'wrote' if outcome == _BAD_WRITE else 'read'} {place}"


def _shared_library(tools: Tools, source: Path, flags: list[str]) -> str:
    folder = tools.private_folder()
    level = "x86-64-v3" if " avx2 " in Path("/proc/cpuinfo").read_text() else "x86-64"
    host = ["-target", "x86_64-linux-gnu", f"-march={level}", "-fPIC"]
    tools.run("clang", *host, *flags, "-c", source, "-o", folder / "host.o")
    tools.run("ld.lld", "--threads=1", "-shared", folder / "host.o", "-o", folder / "host.so")
    return str(folder / "host.so")


def _pack(kernel: Kernel, launch: Launch, regions: Mapping[Tensor, Region]) -> bytes:
    if len(launch.arguments) != len(kernel.arguments):
        counts = f"{len(kernel.arguments)} arguments, but the case passes {len(launch.arguments)}"
        raise KernelFaultError(f"{kernel.symbol} takes {counts}")
    segment = bytearray(kernel.kernarg_segment_size)
    for position, (kind, size, offset, _) in enumerate(kernel.arguments):
        value = launch.arguments[position]
        is_pointer = value is None or isinstance(value, Tensor)
        if value is None or isinstance(value, Tensor):
            packed = struct.pack("<Q", 0 if value is None else regions[value].address)
        elif isinstance(value, bytes):
            packed = value
        elif isinstance(value, float):
            packed = struct.pack({2: "<e", 8: "<d"}.get(size, "<f"), value)
        else:
            packed = int(value).to_bytes(size, "little", signed=bool(value < 0))
        if len(packed) != size or is_pointer != (kind == "global_buffer"):
            raise KernelFaultError(
                f"argument {position} of {kernel.symbol} is {kind} of {size} bytes, "
                f"but the case passes a {type(value).__name__}"
            )
        segment[offset : offset + size] = packed
    return bytes(segment)
