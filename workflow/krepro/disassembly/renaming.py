"""Decide whether two versions of a kernel differ only in the names of their registers.

Equal mnemonics are not enough, since an operand may have become another value. So this is a forward
data flow whose state is the pairs of an old and a new register that hold the same value.
"""

import functools
import re
from typing import NamedTuple

from krepro.disassembly.listing import Function
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Flow, Trait

_REGISTERS = re.compile(r"\b([sva])(?:(\d+)\b|\[(\d+):(\d+)\])")
# These use registers that their text does not name.
_HAS_HIDDEN_OPERANDS = re.compile(
    r"\w+movrel|s_set_(gpr_idx|vgpr_msb)|s_(call|(set|swap|add)_?pc)|v_swaprel|\.long"
)
# These write only a part of their destination, or only some of its lanes.
_WRITES_A_PART = re.compile(r"d16|_dpp|v_writelane|^\S+ v\d+\.[lh]")

_Pairs = frozenset[tuple[str, str]]


class _Use(NamedTuple):
    """The registers that an instruction names, in their written order."""

    reads: list[str]
    writes: list[str]
    flow: Flow | None


def only_renames_registers(old: Function, new: Function, major: int) -> bool:
    """Return whether each instruction is the same, and reads the results of the same instructions."""
    if len(old.texts) != len(new.texts) or old.targets != new.targets:
        return False
    for old_text, new_text in zip(old.texts, new.texts, strict=True):
        if _shape_of(old_text) != _shape_of(new_text) or _HAS_HIDDEN_OPERANDS.match(old_text):
            return False

    uses = []
    live_in: set[str] = set()
    for texts in zip(old.texts, new.texts, strict=True):
        old_use, new_use = (_use_of(text, major) for text in texts)
        uses.append((old_use, new_use))
        live_in.update(old_use.reads)
    return _reads_agree(uses, old.targets, frozenset((name, name) for name in live_in))


def _reads_agree(uses: list[tuple[_Use, _Use]], targets: dict[int, int], at_entry: _Pairs) -> bool:
    """Return whether both versions read equal values on every path."""
    joins = set(targets.values())
    states = {0: at_entry}
    waiting = {0}

    def reach(index: int, pairs: _Pairs) -> None:
        joined = states.get(index, pairs) & pairs
        if joined != states.get(index):
            states[index] = joined
            waiting.add(index)

    while waiting:
        start = min(waiting)
        waiting.remove(start)
        new_of, old_of = dict(states[start]), {new: old for old, new in states[start]}
        for index in range(start, len(uses)):
            if index in joins and index != start:
                reach(index, frozenset(new_of.items()))
                break
            old_use, new_use = uses[index]
            if list(map(new_of.get, old_use.reads)) != new_use.reads:
                return False
            for old, new in zip(old_use.writes, new_use.writes, strict=True):
                old_of.pop(new_of.pop(old, ""), None)
                new_of.pop(old_of.pop(new, ""), None)
                new_of[old], old_of[new] = new, old
            if index in targets:
                reach(targets[index], frozenset(new_of.items()))
            if old_use.flow in (Flow.JUMP, Flow.END):
                break
    return True


@functools.lru_cache(maxsize=1 << 16)
def _shape_of(text: str) -> str:
    """Return an instruction with only the file and the count of each range of registers."""
    return _REGISTERS.sub(lambda match: f"{match[1]}*{len(_expand(match))}", text)


def _expand(match: re.Match[str]) -> list[str]:
    file, single, first, last = match.groups()
    return [f"{file}{number}" for number in range(int(single or first), int(single or last) + 1)]


@functools.lru_cache(maxsize=1 << 16)
def _use_of(text: str, major: int) -> _Use:
    reads, writes = [], []
    for half in text.split(" :: "):
        instruction = Instruction(half, 1, 0, major)
        opcode = instruction.opcode
        keeps_old_value = (
            opcode.reads_destinations
            or instruction.traits & Trait.KEEPS_REST
            or _WRITES_A_PART.search(half)
            or (instruction.traits & Trait.ATOMIC and opcode.prefix in ("buffer", "s", "s_buffer"))
        )
        for position, token in enumerate(half.split()[1:]):
            match = _REGISTERS.search(token)
            if match is None:
                continue
            is_written = (
                position < max(opcode.destinations, 1)
                and instruction.operands[position] & instruction.writes
            )
            if is_written:
                writes += _expand(match)
            if keeps_old_value or not is_written:
                reads += _expand(match)
    return _Use(reads, writes, instruction.flow)
