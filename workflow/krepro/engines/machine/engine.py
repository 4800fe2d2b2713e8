"""Load a stored object as a runtime would, and launch its kernels on the interpreter."""

import ctypes
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from krepro.authoring.numerics import HAZARDS, Tensor
from krepro.common.image import Entry, Image
from krepro.common.requests import EngineSettings, NumericsCheck
from krepro.engines.buffers import Buffer
from krepro.engines.host_compiler import Builder
from krepro.engines.interface import (
    EXTREME_COUNT,
    CannotRunError,
    Conditions,
    Device,
    Engine,
    KernelFaultError,
    PreparedLaunch,
)
from krepro.engines.machine.address_space import AddressSpace
from krepro.engines.machine.descriptor import Descriptor, Pointers
from krepro.engines.machine.disassembler import Disassembler
from krepro.engines.machine.faults import explain
from krepro.engines.machine.instructions import Machine
from krepro.engines.machine.instructions.chips import Chip, generation_of
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.library import NO_STEP, Dispatch, Library, Mark, Problem, Region
from krepro.engines.machine.program import Program
from krepro.worker.tools import Tools

_PACKET = struct.Struct("<2x H 3H 2x 3I I I 8x Q 16x")  # HSA's, for a kernel dispatch
_HAZARDS = dict(zip(HAZARDS, (Problem.RACE, Problem.UNWAITED_LDS, Problem.BAD_READ), strict=True))
_QUEUE = struct.pack("<64x I I", steps.LDS_APERTURE >> 32, steps.SCRATCH_APERTURE >> 32)


class MachineEngine(Engine):
    """Needs no compile of the kernel, and so no source."""

    def __init__(self, tools: Tools, order: EngineSettings) -> None:
        builder = Builder(tools, order.cache)
        assert order.library is not None
        self.disassembler = Disassembler(builder, order.library)
        self.library = Library(builder.load(Path(__file__).with_name("native") / "machine.c"))

    def load(self, check: NumericsCheck) -> list[Device]:
        return [Interpreter(self, image) for image in check.images]


class Interpreter(Device):
    """One loaded object."""

    def __init__(self, engine: MachineEngine, image: Image) -> None:
        super().__init__()
        generation = generation_of(image.target)
        if generation is None:
            raise CannotRunError(f"the machine engine does not model {image.target}")
        self._image = image
        self._entries = {entry.symbol: entry for entry in image.entries}
        self._programs: dict[int, tuple[Machine, Program]] = {}  # by the size of their waves
        code = image.memory[image.code.start : image.code.stop]
        for wave_size in {self._descriptor(entry).wave_size for entry in image.entries}:
            machine = Machine(Chip(generation, wave_size), engine.library)
            listing = engine.disassembler.listing(code, image.target, wave_size)
            self._programs[wave_size] = machine, Program(machine, listing, image.code)

    def run(
        self,
        starts: Sequence[PreparedLaunch],
        buffers: Mapping[Tensor, Buffer],
        conditions: Conditions,
    ) -> None:
        space = AddressSpace()
        base = space.next_address
        space.add(
            "the object",
            np.frombuffer(self._image.loaded_at(base), np.uint8),
            self._image.read_only_size,
        )
        addresses = {
            tensor: space.add(
                tensor.name,
                buffer.bytes,
                0 if buffer.is_writable else buffer.size,
                blank_width=tensor.stored.itemsize if tensor.is_blank else 0,
            )
            for tensor, buffer in buffers.items()
        }
        for start in starts:
            self._launch(start, start.segment(addresses), space, base, conditions)

    def _descriptor(self, entry: Entry) -> Descriptor:
        return Descriptor.read(self._image.memory, entry.descriptor)

    def _launch(
        self,
        start: PreparedLaunch,
        segment: bytearray,
        space: AddressSpace,
        base: int,
        conditions: Conditions,
    ) -> None:
        symbol = start.kernel.symbol
        if symbol not in self._entries:
            raise KernelFaultError(f"{symbol} has no kernel descriptor, so nothing can launch it")
        entry = self._entries[symbol]
        descriptor = self._descriptor(entry)
        machine, program = self._programs[descriptor.wave_size]
        first = entry.descriptor + descriptor.first_instruction
        if first not in program.code or (first - program.code.start) not in program.texts:
            raise KernelFaultError(f"the kernel descriptor of {symbol} leads to no instruction")

        _fill_hidden_arguments(segment, entry, start)
        pointers = _with_packet(space, bytes(segment), start, descriptor)
        setup = [steps.packed(step) for step in descriptor.start(machine, pointers, bytes(segment))]
        setup_steps = ctypes.create_string_buffer(b"".join(setup))
        regions = (Region * len(space.regions))(*space.regions)
        workgroups = start.workgroup_ids()
        marks = _marks_for(program, conditions)
        vgprs, agprs = descriptor.registers(machine.chip)
        dispatch = Dispatch(
            steps=program.steps.ctypes.data,
            offsets=program.offsets.ctypes.data,
            step_at=program.step_at.ctypes.data,
            marks=marks.ctypes.data,
            regions=ctypes.addressof(regions),
            region_count=len(regions),
            workgroups=workgroups.ctypes.data,
            workgroup_count=len(workgroups),
            start=ctypes.addressof(setup_steps),
            start_count=len(setup),
            code_address=base + program.code.start,
            code_size=len(program.code),
            entry=program.step_at[(first - program.code.start) // 4],
            block=start.block,
            wave_size=descriptor.wave_size,
            id_count=descriptor.id_count,
            vgprs=vgprs,
            agprs=agprs,
            lds_size=descriptor.lds_size + start.dynamic_lds,
            scratch_size=descriptor.scratch_size,
            queue_depths=(0, 63, 63, 63 if machine.chip.is_rdna else 15, NO_STEP),
            is_rdna=machine.chip.is_rdna,
            is_backwards=conditions.is_backwards,
            sgprs=descriptor.sgprs(machine.chip),
            extreme=EXTREME_COUNT if conditions.extreme is None else conditions.extreme,
            allowed=sum(
                1 << problem for name, problem in _HAZARDS.items() if name in conditions.allowed
            ),
        )
        machine.library.launch(dispatch)

        if conditions.other_garbage is None and conditions.extreme is None:
            every_extreme = Mark.FIRST_EXTREME * ((1 << EXTREME_COUNT) - 1)
            of_readers = marks[marks & Mark.READS_GARBAGE != 0]
            self.has_untried_extremes |= bool((of_readers & every_extreme != every_extreme).any())
        self.has_read_an_output |= bool((marks & Mark.READS_AN_OUTPUT).any())
        noted = (
            (Mark.READS_GARBAGE, self.garbage_readers),
            (Mark.READS_BLANK_OUTPUT, self.blank_readers),
        )
        for mark, readers in noted:
            for step in np.flatnonzero(marks & mark).tolist():
                readers[program.address_of(step)] = program.place_of(step)

        fault = dispatch.fault
        if fault.problem == Problem.NO_MEMORY:
            raise MemoryError
        if fault.problem:
            who = f"wave {fault.wave} of workgroup {tuple(workgroups[fault.workgroup].tolist())} of {symbol}"
            error = CannotRunError if fault.problem == Problem.UNMODELLED else KernelFaultError
            raise error(f"{who}, {explain(dispatch, program, space)}")


def _marks_for(program: Program, conditions: Conditions) -> np.typing.NDArray[np.uint8]:
    marks = np.zeros(len(program.steps), np.uint8)
    chosen = conditions.other_garbage
    for part in [slice(None)] if chosen is None else map(program.steps_at, chosen):
        marks[part] = Mark.GETS_OTHER_GARBAGE
    return marks


def _fill_hidden_arguments(segment: bytearray, entry: Entry, start: PreparedLaunch) -> None:
    """Any other stays 0."""
    values = {
        **{f"block_count_{axis}": size for axis, size in zip("xyz", start.grid, strict=True)},
        **{f"group_size_{axis}": size for axis, size in zip("xyz", start.block, strict=True)},
        "grid_dims": 3,
        "dynamic_lds_size": start.dynamic_lds,
        "shared_base": steps.LDS_APERTURE >> 32,
        "private_base": steps.SCRATCH_APERTURE >> 32,
    }
    for kind, size, offset, _ in entry.hidden_arguments:
        segment[offset : offset + size] = values.get(kind.removeprefix("hidden_"), 0).to_bytes(
            size, "little"
        )


def _with_packet(
    space: AddressSpace, segment: bytes, start: PreparedLaunch, descriptor: Descriptor
) -> Pointers:
    arguments = space.add_constant("the arguments", segment)
    threads = (
        groups * size % (1 << 32) for groups, size in zip(start.grid, start.block, strict=True)
    )
    sizes = (descriptor.scratch_size, descriptor.lds_size + start.dynamic_lds)
    packet = _PACKET.pack(3, *start.block, *threads, *sizes, arguments)
    return Pointers(
        space.add_constant("the dispatch packet", packet),
        space.add_constant("the queue", _QUEUE),
        arguments,
    )
