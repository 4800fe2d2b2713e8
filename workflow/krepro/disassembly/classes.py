"""Sort instructions into the classes by which people compare two versions of a kernel."""

import functools
from collections import Counter
from collections.abc import Iterable

from krepro.isa.opcodes import Trait, opcode_of

CLASSES = ("matrix", "VALU", "SALU", "global", "scratch", "LDS", "SMEM", "branch", "wait", "other")
_BY_TRAIT = {
    Trait.MATRIX: "matrix",
    Trait.VALU: "VALU",
    Trait.LDS: "LDS",
    Trait.VMEM: "global",
    Trait.SMEM: "SMEM",
    Trait.SALU: "SALU",
}


def count_classes(texts: Iterable[str], major: int) -> Counter[str]:
    """Return how many of some instructions each class has. `major` is their chip's generation."""
    counts: Counter[str] = Counter()
    for mnemonic, count in Counter([text.partition(" ")[0] for text in texts]).items():
        counts[_class_of(mnemonic, major)] += count
    return counts


@functools.cache
def _class_of(mnemonic: str, major: int) -> str:
    if mnemonic.startswith(("s_wait", "s_barrier", "s_nop", "s_delay_alu")):
        return "wait"
    if mnemonic.startswith("scratch_"):
        return "scratch"
    if mnemonic.startswith("."):
        return "other"
    opcode = opcode_of(mnemonic, major)
    if opcode.flow:
        return "branch"
    return next((name for trait, name in _BY_TRAIT.items() if opcode.traits & trait), "other")
