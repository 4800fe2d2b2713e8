"""Run instructions with given bits in their registers, many in one kernel."""

import re
from dataclasses import dataclass

import numpy as np

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import Tensor


@dataclass(frozen=True)
class Trial:
    """One instruction. Each array has a row of words for each lane, and a column for each register."""

    text: str  # %0 is the destination, and %1 and on are the inputs
    inputs: list
    expected: np.ndarray
    initial: np.ndarray | None = None  # what the destination holds before; all ones by default


def packed(values, type_name):
    """Return the words in which each lane holds its row of `values`, from the lowest bit on."""
    stored = TYPES[type_name].encode(values)
    bits = np.unpackbits(stored[..., None].view(np.uint8), axis=-1, bitorder="little")
    bits = bits[..., : TYPES[type_name].bits].reshape(len(stored), -1)
    return np.packbits(bits, axis=-1, bitorder="little").view(np.uint32)


def fault_of(bench, target, trials):
    """Run the trials in one wave, and return the first fault with its instruction, or None."""
    lanes = len(trials[0].expected)
    inputs, expected, texts = [], [], []  # These have an item for each register.
    body = f"\n#define WORD(pointer, register) AT(u32, pointer + {4 * lanes} * (register))\n"
    for trial in trials:
        initial = trial.expected | 0xFFFFFFFF if trial.initial is None else trial.initial
        body += "{"
        for number, words in enumerate([initial, *trial.inputs]):
            loads = [f"WORD(a, {len(inputs) + word})" for word in range(words.shape[1])]
            # clang finds no register for a vector of one word.
            c_type = f"VECTOR(u32, {len(loads)})" if len(loads) > 1 else "u32"
            body += f"{c_type} x{number} = {{{', '.join(loads)}}};"
            inputs.extend(words.T)
        operands = ", ".join(f'"v"(x{number + 1})' for number in range(len(trial.inputs)))
        body += f'__asm__ volatile("{trial.text}" : "+&v"(x0) : {operands} : "memory");'
        for word, values in enumerate(trial.expected.T):
            body += f"WORD(out, {len(expected)}) = ((u32 *)&x0)[{word}];"
            expected.append(values)
            texts.append(trial.text)
        body += "}\n"

    options = ["-mwavefrontsize64"] if lanes == 64 else []
    registers = Tensor("a", inputs, "u32")
    fault = bench.check(target, body, [registers], expected, "u32", threads=lanes, options=options)
    row = re.search(r"out\[(\d+)", fault or "")
    return f"{texts[int(row[1])]}: {fault}" if row else fault
