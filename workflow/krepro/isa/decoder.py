"""Decode machine code into instructions, and decode each distinct encoding only once."""

from typing import Any

from krepro.isa.disassembler import LONGEST_INSTRUCTION, SCALE_PREFIXES, Disassembler
from krepro.isa.instruction import Instruction

_LONGEST_IN_WORDS = LONGEST_INSTRUCTION // 4
_NO_INSTRUCTIONS = ("", "s_code_end", "v_illegal")


class Decoder:
    """A decoder for one target and wave size, which remembers the instructions that it has seen.

    Kernels repeat themselves and each other, so most instructions cost only a lookup.
    """

    def __init__(self, disassembler: Disassembler, major: int) -> None:
        self._disassembler = disassembler
        self._major = major
        # A trie. Each word leads to an Instruction, or to a dict for the next word.
        self._known: dict[int, Any] = {}
        self.known_count = 0

    def decode_run(self, words: memoryview, start: int, stop: int) -> tuple[list[Instruction], int]:
        """Return the instructions from word number `start` on, and the number of the word after them.

        The run ends after an instruction that changes the flow or reaches word number `stop`, and
        before a word that is no instruction.
        """
        instructions: list[Instruction] = []
        look_up = self._known.get
        position = start
        while position < stop:
            stream = iter(words[position:stop])
            for word in stream:
                found = look_up(word)
                while type(found) is dict:
                    found = found.get(next(stream, None))
                if found is None:
                    break
                instructions.append(found)
                position += found.words
                if found.flow:
                    return instructions, position
            else:
                break

            new = self._decode_new(words[position : position + _LONGEST_IN_WORDS])
            if new is None:
                break
            instructions.append(new)
            position += new.words
            if new.flow:
                break
        return instructions, position

    def _decode_new(self, words: memoryview) -> Instruction | None:
        """Disassemble and remember the instruction that some words start with, if there is one."""
        size, text = self._disassembler.first_instruction(words.tobytes())
        # LLVM marks an operand that the instruction cannot have with a comment.
        if text in _NO_INSTRUCTIONS or "/*" in text:
            return None
        last = size // 4 - 1
        instruction = Instruction(text, last + 1, words[0], self._major)
        if not text.startswith(SCALE_PREFIXES):
            node = self._known
            for index in range(last):
                node = node.setdefault(words[index], {})
            node[words[last]] = instruction
            self.known_count += 1
        return instruction
