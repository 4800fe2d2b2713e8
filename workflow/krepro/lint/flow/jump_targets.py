"""Work out where an indirect jump or call leads.

Compilers and assembly macros compute a target from the program counter and constants. So this walks back
from the jump to the instructions that can have set its register. It follows only the low word of an
address, since code is smaller than 4 GiB, and it trusts a callee to keep its caller's addresses.
"""

import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Mapping

from krepro.isa.banks import in_banks
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.wave_mode import WaveMode, sets_banks
from krepro.lint.flow.block import Block

RETURN_ADDRESS = -1  # stands for the address that a function's caller gave it
_MAX_DEPTH = 16
_MAX_VALUES = 256
_MAX_BLOCK_VISITS = 1_000_000

_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    r"s_add(_co|_nc)?_[iu](32|64)": operator.add,
    r"s_sub(_co|_nc)?_[iu](32|64)": operator.sub,
}


class _UnknownError(Exception):
    """A value depends on something other than the program counter and constants."""


class JumpTargets:
    """A solver for the values of scalar registers in one function."""

    def __init__(self, blocks: Mapping[int, Block], entry: int, link: int) -> None:
        self._entry = entry
        self._link = link
        self._visits = 0
        self._blocks = blocks
        self._predecessors: dict[int, list[Block]] = {start: [] for start in blocks}
        for block in blocks.values():
            for target in block.targets:
                self._predecessors[target].append(block)

    def targets_of(self, block: Block) -> set[int] | None:
        """Return every address that a block's last instruction can lead to, or None if unknown."""
        index = len(block.instructions) - 1
        position = block.instructions[index].opcode.destinations
        try:
            values = self._operand(block, index, position, _MAX_DEPTH)
        except _UnknownError:
            return None
        if block.instructions[index].name != "s_add_pc_i64":
            return values
        if RETURN_ADDRESS in values:
            return None
        return {(block.end + value) % (1 << 32) for value in values}

    def _operand(self, block: Block, index: int, position: int, depth: int) -> set[int]:
        """Return the values that the low word of an instruction's operand can have."""
        instruction = block.instructions[index]
        registers = instruction.operands[position]
        if not registers:
            try:
                number = _token(instruction, position).rpartition("(")[2].removesuffix(")")
                return {int(number, 0) % (1 << 32)}
            except ValueError:
                raise _UnknownError from None
        if depth == 0:
            raise _UnknownError

        lowest = registers & -registers
        values = set()
        for writer in self._writers(block, index, lambda earlier: bool(earlier.writes & lowest)):
            if writer is not None:
                values |= self._result(*writer, lowest, depth - 1)
            elif lowest == self._link & -self._link:
                values.add(RETURN_ADDRESS)
            else:
                raise _UnknownError
        if len(values) > _MAX_VALUES:
            raise _UnknownError
        return values

    def _result(self, block: Block, index: int, register: int, depth: int) -> set[int]:
        """Return the values that an instruction can write into a register."""
        instruction = block.instructions[index]
        name = instruction.name

        def operand(position: int) -> set[int]:
            return self._operand(block, index, position, depth)

        if register != instruction.writes & -instruction.writes:
            raise _UnknownError
        if name in ("s_getpc_b64", "s_get_pc_i64"):
            return {block.addresses[index] + 4}
        if name.startswith("s_mov_b"):
            return operand(1)
        if name.startswith("s_cselect_b"):
            return operand(1) | operand(2)
        if name == "s_abs_i32":
            return {min(value, (1 << 32) - value) for value in operand(1)}
        if name == "v_readlane_b32":
            return self._spilled(block, index, depth)
        for pattern, combine in _ARITHMETIC.items():
            if re.fullmatch(pattern, name):
                left, right = operand(1), operand(2)
                if RETURN_ADDRESS not in left | right:
                    return {combine(a, b) % (1 << 32) for a, b in itertools.product(left, right)}
        raise _UnknownError

    def _spilled(self, block: Block, index: int, depth: int) -> set[int]:
        """Return the values that `v_readlane_b32` can find in the lane that an SGPR was saved in."""
        reload = block.instructions[index]
        vgpr, lane = reload.operands[1], _token(reload, 2)

        def may_write_the_lane(earlier: Instruction) -> bool:
            if not earlier.writes & vgpr:
                return False
            is_one_lane = earlier.traits & Trait.WRITES_A_LANE and not earlier.operands[2]
            return not is_one_lane or _token(earlier, 2) == lane

        values = set()
        real_vgpr = self._with_real_vgprs(block, index).operands[1]
        readers = [(block, index)]
        for reader in readers:
            for writer in self._writers(*reader, may_write_the_lane):
                if writer is None or reload.operands[2]:
                    raise _UnknownError
                spill = self._with_real_vgprs(*writer)
                if not spill.writes & real_vgpr:  # It has the same number in another bank.
                    if writer not in readers:
                        readers.append(writer)
                    continue
                if not spill.traits & Trait.WRITES_A_LANE or spill.operands[2]:
                    raise _UnknownError
                values |= self._operand(*writer, 1, depth)
        return values

    @functools.cached_property
    def _has_banks(self) -> bool:
        blocks = self._blocks.values()
        return any(one.traits & Trait.SETS_BANKS for block in blocks for one in block.instructions)

    def _with_real_vgprs(self, block: Block, index: int) -> Instruction:
        """Return an instruction with its VGPRs in their banks. A function starts in the first bank."""
        instruction = block.instructions[index]
        if not self._has_banks:
            return instruction
        choices = set()
        for setter in self._writers(block, index, sets_banks):
            mode = WaveMode().after(setter[0].instructions[setter[1]]) if setter else WaveMode()
            if mode is None:
                raise _UnknownError
            choices.add(mode.banks)
        if len(choices) != 1:
            raise _UnknownError
        return in_banks(instruction, choices.pop())

    def _writers(
        self, block: Block, index: int, is_writer: Callable[[Instruction], bool]
    ) -> Iterator[tuple[Block, int] | None]:
        """Yield the nearest writer on each path to an instruction, and None for a path with none."""
        waiting = [(block, index)]
        seen = set()
        while waiting:
            self._visits += 1
            if self._visits > _MAX_BLOCK_VISITS:
                raise _UnknownError
            block, end = waiting.pop()
            for earlier in reversed(range(end)):
                if is_writer(block.instructions[earlier]):
                    yield block, earlier
                    break
            else:
                if block.start == self._entry:
                    yield None
                for predecessor in self._predecessors[block.start]:
                    if predecessor not in seen:
                        seen.add(predecessor)
                        waiting.append((predecessor, len(predecessor.instructions)))


def _token(instruction: Instruction, position: int) -> str:
    """Return the text of one of an instruction's operands."""
    return instruction.text.replace(",", " ").split()[1 + position]
