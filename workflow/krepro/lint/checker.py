"""Run every check on each kernel of one code object."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from krepro.common.image import Image
from krepro.common.kernel import Kernel
from krepro.errors import FormatError
from krepro.formats import bundle, elf, loading
from krepro.formats.code_object import CodeObject
from krepro.isa.chips import Chip, chip_of
from krepro.isa.decoder import Decoder
from krepro.isa.descriptor import KernelDescriptor
from krepro.isa.disassembler import Llvm
from krepro.isa.errata import errata_of
from krepro.isa.hazards import hazard_rules
from krepro.isa.hazards.rules import HazardRules
from krepro.isa.waits import wait_rules
from krepro.lint.checks import (
    barriers,
    clauses,
    errata,
    holds,
    instructions,
    late_scc,
    resources,
    scalar_forwarding,
    separators,
    wait_states,
    waits,
)
from krepro.lint.flow.block import Graph
from krepro.lint.flow.function import Code
from krepro.lint.flow.graph import build_graph
from krepro.lint.flow.modes import split_by_mode
from krepro.lint.violation import Violation, ViolationKind, not_checked, unreadable

MOST_PER_RULE = 20  # in one kernel. A fault in a macro can repeat thousands of times.
_MOST_KNOWN_INSTRUCTIONS = 150_000  # Each takes about 700 bytes.


def check(llvm: Llvm, content: bytes, threads: Mapping[str, int]) -> list[Violation]:
    """Return an object's violations, from the one checker that this process keeps."""
    return _checker_for(llvm).check(content, threads)


@functools.cache
def _checker_for(llvm: Llvm) -> "Checker":
    return Checker(llvm)


class Checker:
    """Checks objects one after another, and keeps what it has decoded for the later ones."""

    def __init__(self, llvm: Llvm) -> None:
        self._llvm = llvm
        self._decoders: dict[tuple[str, int], Decoder] = {}

    def check(self, content: bytes, threads: Mapping[str, int]) -> list[Violation]:
        """Return the violations of a code object, or of all code objects in a bundle.

        `threads` has the largest workgroup of each kernel whose launches are known. Any other kernel
        must fit with the largest workgroup that its metadata allows.
        """
        if not bundle.is_bundle(content):
            return self._check_elf(content, threads)

        items = []
        violations = []
        try:
            for item in bundle.read_all(content):
                if item.is_amdgpu:
                    items.append(item)
        except FormatError as error:
            violations.append(unreadable(str(error)))
        if not (items or violations):
            return [unreadable("is a bundle with no AMDGPU object")]
        seen: Counter[str] = Counter()
        for item in items:
            variant = item.triple.decode(errors="replace").rpartition("--")[2]
            seen[variant] += 1
            if seen[variant] > 1:
                variant += f" number {seen[variant]}"
            for violation in self._check_elf(item.content, threads):
                violations.append(violation._replace(variant=variant if len(items) > 1 else None))
        return violations

    def _check_elf(self, content: bytes, threads: Mapping[str, int]) -> list[Violation]:
        try:
            parsed, image = loading.load(content)
            descriptor_names = _find_descriptors(content, image)
        except FormatError as error:
            return [unreadable(str(error))]
        chip, hazards = chip_of(image.target), hazard_rules(parsed.target.members)
        if chip is None or hazards is None:
            return [not_checked("target", f"lint has no rules for {image.target}")]

        checked = _Object(parsed, image, chip, hazards, descriptor_names)
        violations = []
        described = {entry.symbol for entry in image.entries}
        for kernel in parsed.kernels:
            if kernel.symbol not in described:
                message = "it has no kernel descriptor, so its entry is unknown"
                violations.append(
                    not_checked("no-descriptor", message)._replace(kernel=kernel.symbol)
                )
        limits = {kernel.symbol: _largest_block(kernel) for kernel in parsed.kernels} | dict(
            threads
        )
        for entry in image.entries:
            violations += resources.check_cluster(entry)
        for address, symbol in checked.descriptor_names.items():
            found = self._check_kernel(checked, address, limits.get(symbol, 0))
            violations += [one._replace(kernel=symbol) for one in _abridge(found)]
        return violations

    def _check_kernel(self, checked: "_Object", address: int, threads: int) -> Iterator[Violation]:
        """Yield the violations of the kernel whose descriptor is at an address."""
        descriptor = KernelDescriptor.read(checked.image.memory, address)
        yield from resources.check_launch(descriptor, checked.chip, checked.parsed.target, threads)

        entry = address + descriptor.entry_offset
        start = address + descriptor.first_instruction(checked.chip)
        if not (entry in checked.image.code and start in checked.image.code and entry % 4 == 0):
            message = f"its kernel descriptor leads to {entry:#x}, which is outside the code"
            yield Violation(
                ViolationKind.RESOURCES, "branch-target", message, "link the object again"
            )
            return
        if checked.chip.is_cdna5 and descriptor.wave_size != 32:
            yield not_checked("wave-size", "it asks for waves of 64, which its processor lacks")
            return
        decoder = self._decoder(checked.image.target, checked.chip, descriptor.wave_size)
        code = Code(checked.image.code, checked.words, decoder, checked.kernels, checked.entries)
        # A kernel with preloaded arguments has a header, which either traps or leads to the start.
        graph = build_graph(code, entry)
        if not any(block.start <= start < block.end for block in graph.blocks):
            graph = build_graph(code, start)
        yield from checked.check_code(graph, descriptor, threads)

    def _decoder(self, target: str, chip: Chip, wave_size: int) -> Decoder:
        known_count = sum(decoder.known_count for decoder in self._decoders.values())
        if known_count > _MOST_KNOWN_INSTRUCTIONS:
            self._decoders.clear()
        if (target, wave_size) not in self._decoders:
            disassembler = self._llvm.disassembler(target, wave_size)
            self._decoders[target, wave_size] = Decoder(disassembler, chip.major)
        return self._decoders[target, wave_size]


class _Object:
    """A loaded object, with its target's rules."""

    def __init__(
        self,
        parsed: CodeObject,
        image: Image,
        chip: Chip,
        hazards: HazardRules,
        descriptor_names: dict[int, str],
    ) -> None:
        self.descriptor_names = descriptor_names
        self.parsed = parsed
        self.image = image
        self.chip = chip
        self._hazards = hazards
        end = image.code.stop - len(image.code) % 4
        self.words = memoryview(image.memory)[image.code.start : end].cast("I")
        self.kernels: dict[int, str] = {}  # by the address of their entry
        for address, symbol in descriptor_names.items():
            self.kernels[address + KernelDescriptor.read(image.memory, address).entry_offset] = (
                symbol
            )
        self.entries = sorted(address for address in self.kernels if address % 4 == 0)

    def check_code(
        self, graph: Graph, descriptor: KernelDescriptor, threads: int
    ) -> Iterator[Violation]:
        """Yield the violations in one kernel's code. `threads` is its largest workgroup, or 0 if unknown."""
        chip, hazards = self.chip, self._hazards
        allocated = resources.allocated_registers(descriptor, chip)
        may_replay = not any("xnack-" in features for features in self.parsed.features)
        if chip.is_cdna5:
            assert chip.setreg_sets_banks, "`WaveMode` has only the rule of gfx1250"
            graph, modes = split_by_mode(graph)
            yield from holds.check(graph, modes, may_replay=may_replay)
        yield from graph.problems
        yield from resources.check_registers(graph, allocated, chip)
        yield from resources.check_freed_vgprs(graph)
        known_errata = errata_of(self.parsed.target.members)
        yield from instructions.check(graph, known_errata, allocated, chip)
        yield from errata.check(graph, known_errata)

        has_lds = not descriptor.has_split_workgroups(chip)
        yield from waits.check(graph, wait_rules(chip.major), has_lds=has_lds)
        is_lone_wave = 0 < threads <= descriptor.wave_size
        if has_lds and not is_lone_wave:
            yield from barriers.check(graph, wait_rules(chip.major))
        yield from late_scc.check(graph)
        yield from wait_states.check(graph, hazards.wait_states)
        yield from separators.check(graph, hazards.separators)
        if hazards.clause_replay and may_replay:
            yield from clauses.check(graph, hazards.clause_replay)
        if hazards.scalar_forwarding:
            yield from scalar_forwarding.check(graph, hazards.scalar_forwarding)


def _find_descriptors(content: bytes, image: Image) -> dict[int, str]:
    """Return the name of each kernel by the address of its descriptor, even if the metadata lacks it."""
    names = {entry.descriptor: entry.symbol for entry in image.entries}
    file = elf.read(content)
    for name, symbol in file.exported_symbols().items():
        is_loaded = symbol.address + loading.DESCRIPTOR_BYTES <= len(image.memory)
        if name.endswith(".kd") and is_loaded and file.data_at(symbol, loading.DESCRIPTOR_BYTES):
            names.setdefault(symbol.address, name.removesuffix(".kd"))
    return names


def _largest_block(kernel: Kernel) -> int:
    return math.prod(kernel.block) if kernel.block else kernel.most_threads


def _abridge(violations: Iterable[Violation]) -> Iterator[Violation]:
    """Yield a kernel's distinct violations by address, and of each rule only the first few."""
    distinct = {(one.rule, one.place): one for one in violations}.values()
    totals = Counter(one.rule for one in distinct)
    numbers = {rule: itertools.count(1) for rule in totals}
    for violation in sorted(distinct, key=lambda one: one.place.address if one.place else 0):
        number, total = next(numbers[violation.rule]), totals[violation.rule]
        if number == MOST_PER_RULE < total:
            rest = f". {total - number:,} more places in this kernel break the same rule"
            yield violation._replace(message=violation.message + rest, stands_for_more=True)
        elif number <= MOST_PER_RULE:
            yield violation
