"""Load a stored object as a runtime would, and launch its kernels on the interpreter."""

import ctypes
import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from krepro.authoring.number_types import Array
from krepro.authoring.numerics import Tensor
from krepro.common.image import Image
from krepro.common.requests import EngineSettings, NumericsCheck
from krepro.engines.buffers import Buffer
from krepro.engines.host_compiler import HostCompiler
from krepro.engines.interface import (
    EXTREME_COUNT,
    CannotRunError,
    Conditions,
    DeadlineError,
    Device,
    Engine,
    KernelFaultError,
    PreparedLaunch,
    RaceLimitError,
)
from krepro.engines.machine import runtime
from krepro.engines.machine.address_space import AddressSpace
from krepro.engines.machine.faults import describe_fault
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.loader import Code, Loader, disassemble
from krepro.engines.machine.memory_model import rules_of
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.library import (
    SHORTCUT_BYTES,
    SOURCE,
    Dispatch,
    Library,
    Mark,
    Problem,
    Region,
)
from krepro.engines.machine.program import Program
from krepro.engines.machine.wave_setup import LaunchAddresses, setup_steps
from krepro.isa.descriptor import KernelDescriptor
from krepro.isa.disassembler import Line, Llvm
from krepro.isa.waits import Queue, wait_rules
from krepro.worker.tools import Tools

# These are the problems that a case can allow, by their names in `Case.allow`.
_HAZARDS = {
    "race": Problem.RACE,
    "global-race": Problem.GLOBAL_RACE,
    "unwaited-lds": Problem.UNWAITED_LDS,
    "stray-read": Problem.BAD_READ,
}
_RACE_MEMORY = 2 << 30  # the most bytes that the check for races may use for one launch


class MachineEngine(Engine):
    """The engine that interprets stored objects, and so needs neither their source nor their compiler."""

    needs_process_per_case = False  # The interpreter checks every access, and keeps to a deadline.

    def __init__(self, tools: Tools, settings: EngineSettings) -> None:
        compiler = HostCompiler(tools, settings.cache)
        assert settings.library is not None
        self._llvm = Llvm(settings.library)
        self.library = Library(compiler.load(SOURCE))

    @functools.cached_property
    def loader(self) -> Loader:
        """The loader, whose programs call the rows of `library`."""
        return Loader(self._llvm, self.library)

    def prepare(self, checks: Iterable[NumericsCheck]) -> None:
        """Disassemble and lower the next objects, if that has not been done yet."""
        self.loader.prepare(image for check in checks for image in check.images)

    def load(self, check: NumericsCheck) -> list[Device]:
        """Return a device for each variant of the object."""
        return [Interpreter(self, image) for image in check.images]

    def listing(self, code: bytes, target: str, wave_size: int) -> Sequence[Line]:
        """Return the offset and the text of each instruction in `code`."""
        return disassemble(self._llvm, [Code(code, target, wave_size)])[0]


class Interpreter(Device):
    """One object, disassembled and lowered to steps, whose kernels can be launched."""

    def __init__(self, engine: MachineEngine, image: Image) -> None:
        super().__init__()
        if clustered := [entry.symbol for entry in image.entries if entry.cluster_size > 1]:
            raise CannotRunError(f"the machine engine lacks clusters, which {clustered[0]} needs")
        self._image = image
        self._entries = {entry.symbol: entry for entry in image.entries}
        self._programs_by_wave_size = engine.loader.programs_of(image)
        self._shortcuts = {
            program: np.zeros((len(program.steps), SHORTCUT_BYTES), np.uint8)
            for program in self._programs_by_wave_size.values()
        }

    def run(
        self,
        starts: Sequence[PreparedLaunch],
        buffers: Mapping[Tensor, Buffer],
        conditions: Conditions,
    ) -> None:
        """Run the launches in order, on a fresh copy of the object's own data."""
        space = AddressSpace()
        base = space.next_address
        loaded = np.frombuffer(self._image.loaded_at(base), np.uint8)
        space.add("the object", loaded, self._image.read_only_size)
        addresses = {}
        for tensor, buffer in buffers.items():
            read_only_size = 0 if buffer.is_writable else buffer.size
            blank_width = tensor.stored.itemsize if tensor.is_blank else 0
            addresses[tensor] = space.add(
                tensor.name, buffer.bytes, read_only_size, blank_width=blank_width
            )
        for start in starts:
            self._launch(start, start.segment(addresses), space, base, conditions)

    def _launch(
        self,
        start: PreparedLaunch,
        segment: bytearray,
        space: AddressSpace,
        base: int,
        conditions: Conditions,
    ) -> None:
        """Run one launch. `segment` holds its arguments, and `base` is the object's address."""
        symbol = start.kernel.symbol
        if symbol not in self._entries:
            raise KernelFaultError(f"{symbol} has no kernel descriptor, so nothing can launch it")
        entry = self._entries[symbol]
        descriptor = KernelDescriptor.read(self._image.memory, entry.descriptor)
        program = self._programs_by_wave_size[descriptor.wave_size]
        machine, chip = program.machine, program.machine.chip
        first_step = program.first_step_at(entry.descriptor + descriptor.first_instruction(chip))
        if first_step is None:
            raise KernelFaultError(f"the kernel descriptor of {symbol} leads to no instruction")

        runtime.fill_hidden_arguments(segment, entry, start)
        arguments = bytes(segment)
        addresses = runtime.add_launch_data(space, arguments, start, descriptor)
        setup = _pack_setup(
            descriptor, machine, addresses, arguments if descriptor.preload else b""
        )

        # The dispatch holds only the addresses of these arrays, so each needs a name that keeps it alive.
        setup_array = ctypes.create_string_buffer(setup)
        regions = (Region * len(space.regions))(*space.regions)
        workgroups = start.workgroup_ids()
        marks = _initial_marks(program, conditions)
        vgprs, agprs = descriptor.vector_registers(chip)
        dispatch = Dispatch(
            steps=program.steps.ctypes.data,
            shortcuts=self._shortcuts[program].ctypes.data,
            next_offsets=program.next_offsets.ctypes.data,
            step_at=program.step_at.ctypes.data,
            marks=marks.ctypes.data,
            regions=ctypes.addressof(regions),
            step_count=len(program.steps),
            region_count=len(regions),
            workgroups=workgroups.ctypes.data,
            workgroup_count=len(workgroups),
            setup=ctypes.addressof(setup_array),
            setup_count=len(setup) // steps.STEP_BYTES,
            code_address=base + program.code.start,
            code_size=len(program.code),
            race_memory=_RACE_MEMORY,
            deadline=conditions.deadline,
            entry=first_step,
            block=start.block,
            wave_size=descriptor.wave_size,
            id_count=descriptor.id_count,
            packs_ids=chip.packs_ids,
            sgprs=descriptor.scalar_registers(chip),
            vgprs=vgprs,
            agprs=agprs,
            lds_size=descriptor.lds_size + start.dynamic_lds,
            scratch_size=descriptor.scratch_size,
            queue_depths=tuple(wait_rules(chip.major).depths[queue] for queue in Queue),
            resource_format=chip.resource_format,
            rules=rules_of(chip, descriptor),
            is_backwards=conditions.is_backwards,
            extreme=EXTREME_COUNT if conditions.extreme is None else conditions.extreme,
            allowed=_allowed_problems(conditions),
        )
        machine.library.launch(dispatch)
        self._record_garbage_reads(program, marks, conditions)

        fault = dispatch.fault
        if fault.problem == Problem.NO_MEMORY:
            raise MemoryError
        if fault.problem == Problem.TIMED_OUT:
            raise DeadlineError
        if fault.problem == Problem.RACE_MEMORY_FULL:
            raise RaceLimitError(
                f"the check of {symbol} for races in global memory needs more than limits.memory_mb "
                f"allows, or more than {_RACE_MEMORY >> 20} MiB; make the case smaller"
            )
        if fault.problem:
            workgroup = tuple(workgroups[fault.workgroup].tolist())
            wave = f"wave {fault.wave} of workgroup {workgroup} of {symbol}"
            error = CannotRunError if fault.problem == Problem.UNMODELLED else KernelFaultError
            raise error(f"{wave}, {describe_fault(dispatch, program, space, workgroups)}")

    def _record_garbage_reads(self, program: Program, marks: Array, conditions: Conditions) -> None:
        """Record which instructions of a launch read uninitialised state, from their steps' marks."""
        has_varied_garbage = conditions.other_garbage is None and conditions.extreme is None
        all_extremes = Mark.FIRST_EXTREME * ((1 << EXTREME_COUNT) - 1)
        for step in np.flatnonzero(marks > Mark.GETS_OTHER_GARBAGE.value).tolist():
            mark = Mark(int(marks[step]))
            if Mark.READS_GARBAGE in mark:
                self.garbage_readers[program.address_of(step)] = program.describe(step)
                if has_varied_garbage and mark.value & all_extremes != all_extremes:
                    self.has_untried_extremes = True
            if Mark.READS_BLANK_OUTPUT in mark:
                self.blank_readers[program.address_of(step)] = program.describe(step)
            if Mark.READS_AN_OUTPUT in mark:
                self.has_read_an_output = True


@functools.lru_cache(maxsize=16)
def _pack_setup(
    descriptor: KernelDescriptor, machine: Machine, addresses: LaunchAddresses, arguments: bytes
) -> bytes:
    """Return the steps that start each wave, in their C form. They seldom change between runs."""
    return b"".join(map(steps.pack, setup_steps(descriptor, machine, addresses, arguments)))


def _initial_marks(program: Program, conditions: Conditions) -> Array:
    """Return a byte of marks for each step, which says whether the step gets other garbage."""
    marks = np.zeros(len(program.steps), np.uint8)
    if conditions.other_garbage is None:
        marks[:] = Mark.GETS_OTHER_GARBAGE
    else:
        for address in conditions.other_garbage:
            marks[program.steps_at(address)] = Mark.GETS_OTHER_GARBAGE
    return marks


def _allowed_problems(conditions: Conditions) -> int:
    """Return a mask with a bit for each problem that the case allows."""
    return sum(1 << problem for name, problem in _HAZARDS.items() if name in conditions.allowed)
