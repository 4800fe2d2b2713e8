"""Find the instructions that are wrong wherever they stand: errata, and those that lint has no rules for."""

from collections.abc import Iterator, Sequence

from krepro.isa.chips import Chip
from krepro.isa.errata import Erratum, InstructionErratum
from krepro.isa.opcodes import Trait
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Violation, ViolationKind, not_checked


def check(
    graph: Graph, errata: Sequence[Erratum], allocated: int, chip: Chip
) -> Iterator[Violation]:
    """Yield a violation for each affected instruction. `allocated` is the wave's registers."""
    instructions = graph.distinct_instructions
    for erratum in errata:
        if not isinstance(erratum, InstructionErratum):
            continue
        candidates = [one for one in instructions if one.opcode.name in erratum.mnemonics]
        affected = {one for one in candidates if erratum.is_affected(one, allocated)}
        for place, _ in graph.places_of(affected):
            message = f"{erratum.summary}: {place} ({erratum.source})"
            yield Violation(ViolationKind.ERRATUM, erratum.name, message, erratum.repair, place)

    # Only for gfx1250 does lint know the dependencies that expert scheduling leaves to the code.
    unsupported = Trait.UNSUPPORTED | (0 if chip.is_cdna5 else Trait.SETS_SCHEDULING)
    for place, _ in graph.places_of(graph.with_trait(unsupported))[:1]:
        yield not_checked("unsupported-instruction", f"lint has no rules for {place}", place)
