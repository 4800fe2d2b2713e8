"""The records in which hazards are written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from krepro.isa.instruction import Instruction
from krepro.isa.registers import PROGRAM_COUNTER

Registers = Callable[[Instruction], int]


def written(instruction: Instruction) -> int:
    """Return the registers that an instruction writes."""
    return instruction.writes


def read(instruction: Instruction) -> int:
    """Return the registers that an instruction reads, the implied ones included."""
    return instruction.reads


def touched(instruction: Instruction) -> int:
    """Return the registers that an instruction reads or writes."""
    return instruction.touches


def named_sources(instruction: Instruction) -> int:
    """Return the registers that an instruction names and reads."""
    return instruction.sources


def any_register(_: Instruction) -> int:
    """Return a register that all instructions share, for a rule that needs no dependency."""
    return PROGRAM_COUNTER


class Side(NamedTuple):
    """One of the two instructions of a hazard."""

    any_of: int  # it has one of these traits,
    registers: Registers
    all_of: int = 0  # all of these,
    none_of: int = 0  # and none of these

    def matches(self, traits: int) -> bool:
        """Return whether an instruction with these traits can be this side."""
        has_all = traits & self.all_of == self.all_of
        return bool(traits & self.any_of) and has_all and not traits & self.none_of


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    """A rule that code can break."""

    name: str  # Users accept a finding by this name, so it never changes.
    summary: str  # what the code does, as a clause
    source: str


@dataclass(frozen=True, kw_only=True, eq=False)
class PairRule(Rule):
    """A hazard between two instructions whose sides share a register."""

    first: Side
    second: Side
    only_for: int = -1  # the registers that can have the hazard

    def shared_registers(self, first: Instruction, second: Instruction) -> int:
        """Return the registers through which two instructions have this hazard."""
        return self.first.registers(first) & self.second.registers(second) & self.only_for


@dataclass(frozen=True, kw_only=True, eq=False)
class WaitStateRule(PairRule):
    """A hazard that needs wait states. Any instruction is one, and `s_nop N` is N + 1."""

    # A number, or a function of the first instruction
    wait_states: int | Callable[[Instruction], int]
    needed_by: Callable[[Instruction, Instruction], int] | None = None  # if some pairs need fewer
    only_across: int = 0  # a trait that some instruction between the two must have

    def most_after(self, first: Instruction) -> int:
        """Return the most wait states that any instruction needs after this one."""
        return self.wait_states if isinstance(self.wait_states, int) else self.wait_states(first)

    def needed_between(self, first: Instruction, second: Instruction) -> int:
        """Return the wait states that a pair with this hazard needs."""
        return self.needed_by(first, second) if self.needed_by else self.most_after(first)


class Separator(NamedTuple):
    """A number of instructions of one kind that ends a hazard, if they come between the two."""

    number: int | Callable[[Instruction], int]  # or a function of the first instruction
    any_of: int  # traits
    none_of: int = 0

    def number_after(self, first: Instruction) -> int:
        """Return how many must follow a hazard's first instruction."""
        return self.number if isinstance(self.number, int) else self.number(first)


@dataclass(frozen=True, kw_only=True, eq=False)
class SeparatorRule(PairRule):
    """A hazard that only certain instructions end, however much time passes."""

    separators: tuple[Separator, ...]  # any one is enough
    repair: str  # the instruction to put between the two
    repeats_repair: bool = False  # once for each of the first separator that is missing
    unless: Callable[[Instruction, Instruction], bool] | None = None  # the pairs that are exempt


@dataclass(frozen=True)
class HazardRules:
    """The hazards of one or more processors."""

    wait_states: tuple[WaitStateRule, ...] = ()
    separators: tuple[SeparatorRule, ...] = ()
    clause_replay: Rule | None = None  # see `lint/checks/clauses.py`
    scalar_forwarding: Rule | None = None  # see `lint/checks/scalar_forwarding.py`
    holds: tuple[Rule, ...] = ()  # see `holds.py`

    def joined_with(self, other: "HazardRules") -> "HazardRules":
        """Return the rules that code must follow to run on the processors of both."""
        return HazardRules(
            tuple(dict.fromkeys(self.wait_states + other.wait_states)),
            tuple(dict.fromkeys(self.separators + other.separators)),
            self.clause_replay or other.clause_replay,
            self.scalar_forwarding or other.scalar_forwarding,
            self.holds or other.holds,
        )

    def __iter__(self) -> Iterator[Rule]:
        yield from self.wait_states
        yield from self.separators
        yield from filter(None, [self.clause_replay, self.scalar_forwarding])
        yield from self.holds
