"""Find the instructions that are wrong wherever they stand: errata, and those that lint has no rules for."""

from collections.abc import Iterator, Sequence

from krepro.isa.errata import Erratum
from krepro.isa.opcodes import Trait
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Violation, ViolationKind, not_checked


def check(graph: Graph, errata: Sequence[Erratum], allocated: int) -> Iterator[Violation]:
    """Yield a violation for each affected instruction. `allocated` is the wave's registers."""
    instructions = graph.distinct_instructions
    for erratum in errata:
        candidates = [one for one in instructions if one.opcode.name in erratum.mnemonics]
        affected = {one for one in candidates if erratum.is_affected(one, allocated)}
        for place, _ in graph.places_of(affected):
            message = f"{erratum.summary}: {place} ({erratum.source})"
            yield Violation(ViolationKind.ERRATUM, erratum.name, message, erratum.repair, place)

    for place, _ in graph.places_of(graph.with_trait(Trait.UNSUPPORTED))[:1]:
        yield not_checked("unsupported-instruction", f"lint has no rules for {place}", place)
