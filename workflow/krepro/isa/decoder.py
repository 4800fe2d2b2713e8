"""Decode machine code into instructions, and decode each distinct encoding only once."""

from collections.abc import Container
from typing import Any

from krepro.isa.disassembler import LONGEST_INSTRUCTION, Disassembler
from krepro.isa.instruction import Instruction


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

    def decode_run(
        self, words: memoryview, start: int, stops: Container[int]
    ) -> tuple[list[Instruction], int]:
        """Return the instructions from word number `start` on, and the number of the word after them.

        The run ends after an instruction that changes the flow, and before one of the `stops`, a
        word that is no instruction, or the end of the words.
        """
        known = self._known
        instructions: list[Instruction] = []
        position = start
        while True:
            try:
                found = known[words[position]]
                end = position + 1
                while found.__class__ is dict:
                    found = found[words[end]]
                    end += 1
            except LookupError:
                found = self._decode_new(words, position)
                if found is None:
                    return instructions, position
                end = position + found.words
            instructions.append(found)
            position = end
            if found.flow or position in stops:
                return instructions, position

    def _decode_new(self, words: memoryview, position: int) -> Instruction | None:
        """Disassemble and remember one instruction. Return None if the words hold none."""
        window = words[position : position + LONGEST_INSTRUCTION // 4]
        size, text = self._disassembler.first_instruction(window.tobytes())
        # LLVM marks an operand that the instruction cannot have with a comment.
        if not size or "/*" in text or text in ("s_code_end", "v_illegal"):
            return None
        length = size // 4
        instruction = Instruction(text, length, window[0], self._major)
        # This is also the first half of a scaled MFMA, so its words do not identify it.
        if not text.startswith("v_mfma_ld_scale"):
            node = self._known
            for word in window[: length - 1]:
                node = node.setdefault(word, {})
            node[window[length - 1]] = instruction
            self.known_count += 1
        return instruction
