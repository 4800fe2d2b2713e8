"""Lower an object's source again, compile its IR for the host, and launch that on the runtime."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from krepro.authoring.numerics import POISON, Tensor
from krepro.common.digests import sha256
from krepro.common.kernel import Kernel
from krepro.common.orders import EngineOrder
from krepro.numerics.engines import (
    CannotRunError,
    Conditions,
    Device,
    Engine,
    KernelFaultError,
    OtherObjectError,
    Start,
    Subject,
)
from krepro.numerics.engines.ir.translate import translate
from krepro.numerics.engines.memory import Buffer
from krepro.numerics.engines.native import Builder, shared_library
from krepro.worker.actions import ir_digest
from krepro.worker.errors import BuildError
from krepro.worker.isolation import first_diagnostic, generate_checked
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


class IrEngine(Engine):
    """It needs the source, and proves that that still gives the stored object."""

    def __init__(self, tools: Tools, order: EngineOrder) -> None:
        self._tools = tools
        self._runtime = Builder(tools, order.cache).load(
            Path(__file__).with_name("runtime.c"), is_global=True
        )

    def load(self, subject: Subject) -> list[Device]:
        group, check = subject.context.group, subject.check
        emitted = subject.context.adapter.emit(subject.argument)
        if emitted.llvm_ir is None:
            raise CannotRunError("it was not made from LLVM IR")
        ir = emitted.llvm_ir()
        digest = sha256(generate_checked(emitted.generate))
        # For an object that is known not to reproduce, equal IR is the most that can be shown.
        if digest != check.sha256 and ir_digest(subject.context, emitted) != check.pinned_ir:
            raise OtherObjectError(digest)
        return [HostModule(self._runtime, self._tools, ir, check.kernels, group.target)]


class HostModule(Device):
    """One object's kernels, compiled for the host."""

    def __init__(
        self, runtime: ctypes.CDLL, tools: Tools, ir: str, kernels: Sequence[Kernel], target: str
    ) -> None:
        """`kernels` is what the stored object says of its kernels."""
        super().__init__()
        self._runtime = runtime
        self._is_rdna = target.startswith("gfx1")
        ctypes.c_uint32.in_dll(runtime, "krepro_flushes_matrices").value = target == "gfx90a"
        self._lds: list[Buffer] = []
        self._dynamic_lds: Buffer | None = None
        offsets = {
            kernel.symbol: [argument.offset for argument in kernel.arguments] for kernel in kernels
        }
        source = tools.private_folder() / "host.ll"
        source.write_text(translate(ir, offsets, self._place_in_lds))
        try:
            # Unoptimised: compiling takes longer than running, and nothing is reordered.
            self._library = ctypes.CDLL(str(shared_library(tools, source, ["-O0"])))
        except (BuildError, OSError) as error:
            raise CannotRunError(
                f"the host cannot build it: {first_diagnostic() or error}"
            ) from None

    def run(
        self, starts: Sequence[Start], buffers: Mapping[Tensor, Buffer], conditions: Conditions
    ) -> None:
        for start in starts:
            self._launch(start, buffers, backwards=conditions.is_backwards)

    def _launch(self, launch: Start, buffers: Mapping[Tensor, Buffer], *, backwards: bool) -> None:
        kernel, block = launch.kernel, launch.block
        arguments = bytes(
            launch.segment({tensor: each.address for tensor, each in buffers.items()})
        )
        hidden = (ctypes.c_char * _HIDDEN.size).in_dll(self._runtime, "krepro_launch_shape")
        _HIDDEN.pack_into(hidden, 0, *launch.grid, *block)
        entry = self._library[f"krepro_enter_{kernel.symbol}"]
        workgroups = launch.workgroup_ids().tolist()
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
                raise KernelFaultError(f"{where} {self._explain(outcome, [*buffers.values()])}")
            if (
                self._dynamic_lds
                and (self._dynamic_lds.bytes[launch.dynamic_lds :] != POISON).any()
            ):
                raise KernelFaultError(
                    f"{where} wrote past its {launch.dynamic_lds} bytes of dynamic LDS"
                )
        for variable in self._lds:
            if address := variable.stray_write():
                raise KernelFaultError(f"{kernel.symbol} wrote {variable.describe(address)}")

    def _place_in_lds(self, name: str, size: int) -> int:
        if size:
            self._lds.append(Buffer(f"the LDS array {name}", size, is_lds=True))
            return self._lds[-1].address
        if self._dynamic_lds is None:  # every array of no size is the same memory
            self._dynamic_lds = Buffer("the dynamic LDS", _DYNAMIC_LDS_BYTES, is_lds=True)
            self._lds.append(self._dynamic_lds)
        return self._dynamic_lds.address

    def _explain(self, outcome: int, buffers: list[Buffer]) -> str:
        if outcome not in (_BAD_READ, _BAD_WRITE):
            return _OUTCOMES[outcome]
        address = ctypes.c_uint64.in_dll(self._runtime, "krepro_fault_address").value
        places = (each.describe(address) for each in (*buffers, *self._lds))
        place = next(filter(None, places), "at a null, misaligned or wild address")
        return f"{'wrote' if outcome == _BAD_WRITE else 'read'} {place}"
