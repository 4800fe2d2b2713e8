"""Disassemble objects and lower them to programs, several objects at a time."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from krepro.common.image import Image
from krepro.common.responses import Failed
from krepro.engines.interface import CannotRunError
from krepro.engines.machine.instructions.machine import Machine
from krepro.engines.machine.native.library import Library
from krepro.engines.machine.program import Program
from krepro.engines.machine.step_cache import StepCache
from krepro.isa.chips import chip_of
from krepro.isa.descriptor import KernelDescriptor
from krepro.isa.disassembler import Line, Llvm
from krepro.worker.isolation import run_isolated

_MOST_BYTES_AT_ONCE = 256 << 10  # of code


class Code(NamedTuple):
    """Machine code, with all that its meaning depends on."""

    content: bytes
    target: str
    wave_size: int  # The same bytes mean other instructions in a wave of 32 than in one of 64.


def disassemble(llvm: Llvm, codes: Sequence[Code]) -> list[Sequence[Line]]:
    """Return the offset and the text of each instruction, for each piece of code."""
    disassemblers = [llvm.disassembler(code.target, code.wave_size) for code in codes]

    def list_all() -> tuple[dict[int, str | None], ...]:
        # A dict passes between the processes far faster than tuples do.
        pairs = zip(disassemblers, codes, strict=True)
        return tuple(dict(disassembler.listing(code.content)) for disassembler, code in pairs)

    # LLVM crashes on some words that no assembler would produce, so it runs in a child process.
    listings = run_isolated(list_all, os.devnull, seconds=None)
    if isinstance(listings, Failed):
        raise CannotRunError(f"LLVM cannot disassemble it: {listings.cause}")
    return [tuple(zip(map(int, lines), lines.values(), strict=True)) for lines in listings]


class Loader:
    """Turns objects into programs, and keeps what later objects can reuse."""

    def __init__(self, llvm: Llvm, library: Library) -> None:
        self._llvm = llvm
        self._library = library
        self._step_caches: dict[Machine, StepCache] = {}
        self._prepared: dict[Image, dict[int, Program] | None] = {}  # None if that has failed

    def prepare(self, images: Iterable[Image]) -> None:
        """Make the programs of the first object and of some that follow, unless the first has them.

        One child process then disassembles them all. Each call takes up to twice as many objects as
        the previous one, so that little is lost if this process ends early.
        """
        chosen: list[Image] = []
        size = 0
        for image in images:
            if not chosen and image in self._prepared:
                return
            chosen.append(image)
            size += len(image.code)
            if len(chosen) >= 2 * len(self._prepared) or size >= _MOST_BYTES_AT_ONCE:
                break

        self._prepared = dict.fromkeys(chosen)
        # `programs_of` meets any error again, in the process of the object that has caused it.
        listings = {}
        with contextlib.suppress(Exception):
            listings = self._listings_of(chosen)
        for image in chosen:
            with contextlib.suppress(Exception):
                self._prepared[image] = self._lower(image, listings or self._listings_of([image]))

    def programs_of(self, image: Image) -> dict[int, Program]:
        """Return an object's code as a program for each wave size that its kernels have."""
        return self._prepared.get(image) or self._lower(image, self._listings_of([image]))

    def _listings_of(self, images: Sequence[Image]) -> dict[Code, Sequence[Line]]:
        codes = [code for image in images for code in _codes_of(image)]
        return dict(zip(codes, disassemble(self._llvm, codes), strict=True))

    def _lower(self, image: Image, listings: Mapping[Code, Sequence[Line]]) -> dict[int, Program]:
        return {
            code.wave_size: Program(self._step_cache_for(code), listings[code], image.code)
            for code in _codes_of(image)
        }

    def _step_cache_for(self, code: Code) -> StepCache:
        chip = chip_of(code.target)
        assert chip is not None
        machine = Machine(chip, code.wave_size, self._library)
        if machine not in self._step_caches:
            self._step_caches[machine] = StepCache(machine)
        return self._step_caches[machine]


def _codes_of(image: Image) -> list[Code]:
    """Return an object's code for each wave size. Raise CannotRunError if its target is not modelled."""
    if chip_of(image.target) is None:
        raise CannotRunError(f"the machine engine does not model {image.target}")
    content = bytes(image.memory[image.code.start : image.code.stop])
    descriptors = [KernelDescriptor.read(image.memory, entry.descriptor) for entry in image.entries]
    wave_sizes = {descriptor.wave_size for descriptor in descriptors}
    return [Code(content, image.target, wave_size) for wave_size in wave_sizes]
