"""Check that a kernel has the registers that it uses, and that its workgroups can be launched."""

import functools
import operator
from collections.abc import Iterator

from krepro.common.image import Entry
from krepro.formats import occupancy
from krepro.formats.amdgpu import Target
from krepro.isa import registers
from krepro.isa.chips import Chip
from krepro.isa.descriptor import KernelDescriptor
from krepro.isa.opcodes import Trait
from krepro.isa.registers import AGPRS, NUMBERED_SGPRS, VECTORS, VGPRS
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Violation, ViolationKind

_MOST_THREADS = 1024
_MOST_IN_A_CLUSTER = 16  # workgroups; the hardware numbers them with four bits
# Each register file, with the directive that sets its size in assembly.
_FILES = (
    (NUMBERED_SGPRS, "SGPRs", ".amdhsa_next_free_sgpr"),
    (VGPRS, "VGPRs", ".amdhsa_next_free_vgpr"),
    (AGPRS, "AGPRs", ".amdhsa_next_free_vgpr"),
)


def allocated_registers(descriptor: KernelDescriptor, chip: Chip) -> int:
    """Return the registers that the hardware gives a wave."""
    vgprs, agprs = descriptor.vector_registers(chip)
    sgprs = registers.first_of("s", descriptor.scalar_registers(chip))
    return sgprs | registers.first_of("v", vgprs) | registers.first_of("a", agprs)


def check_launch(
    descriptor: KernelDescriptor, chip: Chip, target: Target, threads: int
) -> Iterator[Violation]:
    """Yield a violation if a workgroup of `threads` threads does not fit the processor."""
    if descriptor.lds_size > target.lds_bytes:
        message = f"it needs {descriptor.lds_size:,} bytes of LDS, but {target.name} has {target.lds_bytes:,}"
        yield Violation(ViolationKind.RESOURCES, "lds-size", message, "use less LDS")

    vgprs = sum(descriptor.vector_registers(chip))
    simds = descriptor.simds_per_workgroup(chip)
    fitting = occupancy.most_threads(target, vgprs, descriptor.wave_size, simds)
    if threads > _MOST_THREADS and (fitting is None or fitting >= _MOST_THREADS):
        message = f"a workgroup of {threads:,} threads cannot be launched on any target"
        repair = f"limit the kernel to {_MOST_THREADS} threads"
        yield Violation(ViolationKind.RESOURCES, "workgroup-size", message, repair)
    elif fitting is not None and threads > fitting:
        message = (
            f"a workgroup of {threads:,} threads cannot be launched: "
            f"with {vgprs} vector registers for each, only {fitting:,} fit a compute unit"
        )
        repair = f"use fewer registers, or limit the kernel to {fitting} threads"
        yield Violation(ViolationKind.RESOURCES, "workgroup-size", message, repair)


def check_cluster(entry: Entry) -> Iterator[Violation]:
    """Yield a violation if a kernel's metadata asks for a cluster that is too large."""
    if entry.cluster_size > _MOST_IN_A_CLUSTER:
        message = f"a cluster of {entry.cluster_size:,} workgroups cannot be launched"
        repair = f"limit the cluster to {_MOST_IN_A_CLUSTER} workgroups"
        yield Violation(
            ViolationKind.RESOURCES, "cluster-size", message, repair, kernel=entry.symbol
        )


def check_registers(graph: Graph, allocated: int, chip: Chip) -> Iterator[Violation]:
    """Yield a violation for each register file in which the code goes past the wave's registers."""
    instructions = graph.distinct_instructions
    touched = functools.reduce(operator.or_, map(operator.attrgetter("touches"), instructions), 0)
    for file, title, directive in _FILES:
        missing = file & ~allocated
        if not touched & missing:
            continue
        users = {one for one in instructions if one.touches & missing}
        place, user = max(graph.places_of(users), key=lambda use: use[1].touches & file)
        highest = registers.name_of_last(user.touches & file)
        count = (allocated & file).bit_count()
        message = f"{place} uses {highest}, but the kernel descriptor gives a wave {count} {title}"
        if file is VGPRS and chip.major == 9:
            directive += " and .amdhsa_accum_offset"
        yield Violation(
            ViolationKind.RESOURCES, "register-count", message, f"raise {directive}", place
        )


def check_freed_vgprs(graph: Graph) -> Iterator[Violation]:
    """Yield a violation for the first use of a VGPR after each message that frees the VGPRs."""
    messages = graph.with_trait(Trait.FREES_VGPRS)
    for node, block in enumerate(graph.blocks if messages else ()):
        for message in messages.intersection(block.instructions):
            index = block.instructions.index(message)
            yield from _check_after_freeing(graph, node, index)


def _check_after_freeing(graph: Graph, node: int, index: int) -> Iterator[Violation]:
    cause = graph.blocks[node].place(index)
    waiting = [(node, index + 1)]
    seen = set()
    for node, start in waiting:
        block = graph.blocks[node]
        for position in range(start, len(block.instructions)):
            if used := block.instructions[position].touches & VECTORS:
                place = block.place(position)
                message = (
                    f"{place} uses {registers.name_of(used)} after {cause} has freed the VGPRs"
                )
                repair = "send that message just before `s_endpgm`"
                yield Violation(
                    ViolationKind.RESOURCES, "freed-vgprs", message, repair, place, cause
                )
                return
        for successor in graph.successors[node]:
            if successor not in seen:
                seen.add(successor)
                waiting.append((successor, 0))
