"""How each generation counts its memory operations, and what a wait says about them.

A load returns at once, and writes its registers later. The hardware only counts the operations that
are outstanding, and a wait holds the wave until a counter is at most a given number.

Sources: "Data Dependency Resolution" in AMD's ISA manuals, and LLVM's `SIInsertWaitcnts.cpp`.
"""

import enum
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass


class Queue(enum.IntEnum):
    """A kind of operation that finishes in the order of its issue, unless a rule says otherwise."""

    NONE = 0
    VECTOR_LOADS = 1
    VECTOR_STORES = 2
    LDS = 3
    SCALAR_LOADS = 4


class AluField(enum.IntEnum):
    """The bits of a field of `s_wait_alu`. It holds how many operations may stay outstanding."""

    SA_SDST = 0x0001  # SALU writes of SGPRs
    VA_VCC = 0x0002  # VALU writes of VCC
    VM_VSRC = 0x001C  # memory instructions that have not read their VGPRs
    VA_SDST = 0x0E00  # VALU writes of SGPRs
    VA_VDST = 0xF000  # VALU instructions that have not written their VGPRs

    def count_in(self, operand: int) -> int | None:
        """Return this field of an operand, or None if it has all bits set and so waits for nothing."""
        bits = operand & self
        return None if bits == self else bits // (self & -self)


@dataclass(frozen=True)
class WaitRules:
    """The rules of one generation."""

    # The most operations that each queue's counter can hold. A full counter holds back the next
    # operation, so an operation with this many younger ones has finished.
    depths: Mapping[Queue, int]
    store_queue: Queue  # where vector stores count
    # False for gfx8, where FLAT is also the only way to global memory, and LLVM relies on its order.
    flat_counts_twice: bool
    # A FLAT instruction may leave its counters early, so only a wait for 0 counts while one is pending.
    flat_finishes_early: bool
    # Vector loads write their registers in order, so one may target the register of an earlier one.
    vector_loads_write_in_order: bool
    counter_names: Mapping[Queue, str]

    def queues_of(self, prefix: str, *, is_store: bool) -> tuple[Queue, ...]:
        """Return the queues that count an access whose mnemonic starts with `prefix`.

        An atomic that returns nothing is a store. FLAT counts in two queues, wherever its lanes go.
        """
        if prefix == "ds":
            return (Queue.LDS,)
        if prefix in ("s", "s_buffer"):
            return (Queue.SCALAR_LOADS,)
        vector_queue = self.store_queue if is_store else Queue.VECTOR_LOADS
        counts_twice = prefix == "flat" and self.flat_counts_twice
        return (vector_queue, Queue.LDS) if counts_twice else (vector_queue,)

    def finishes_in_any_order(self, prefix: str) -> bool:
        """Return whether only a wait for 0 counts in the queues of such a pending access."""
        return prefix in ("s", "s_buffer") or (prefix == "flat" and self.flat_finishes_early)

    def writes_in_order(self, prefix: str) -> bool:
        """Return whether two such loads may write one register with no wait between them."""
        if prefix in ("s", "s_buffer") or (prefix == "flat" and self.flat_counts_twice):
            return False
        return prefix == "ds" or self.vector_loads_write_in_order

    def format_wait(self, counts: Mapping[Queue, int]) -> list[str]:
        """Return the instructions that wait until each queue has at most its count outstanding."""
        by_counter: dict[str, int] = {}
        for queue, count in sorted(counts.items()):
            name = self.counter_names[queue]
            by_counter[name] = min(count, by_counter.get(name, count))
        if self.counter_names is _SPLIT_COUNTERS:
            return [f"s_wait_{name} {count:#x}" for name, count in by_counter.items()]
        return ["s_waitcnt " + " ".join(f"{name}({count})" for name, count in by_counter.items())]


_JOINT_COUNTERS = {
    Queue.VECTOR_LOADS: "vmcnt",
    Queue.VECTOR_STORES: "vscnt",
    Queue.LDS: "lgkmcnt",
    Queue.SCALAR_LOADS: "lgkmcnt",
}
_SPLIT_COUNTERS = {
    Queue.VECTOR_LOADS: "loadcnt",
    Queue.VECTOR_STORES: "storecnt",
    Queue.LDS: "dscnt",
    Queue.SCALAR_LOADS: "kmcnt",
}
_NEVER_FULL = 0xFFFFFFFF  # Scalar loads finish in any order, so a full counter proves nothing.


@functools.cache
def wait_rules(major: int) -> WaitRules:
    """Return the rules of a generation, such as 9 for gfx942."""
    return WaitRules(
        depths={
            Queue.NONE: 0,
            Queue.VECTOR_LOADS: 63 if major >= 9 else 15,
            Queue.VECTOR_STORES: 63,
            Queue.LDS: 63 if major >= 10 else 15,
            Queue.SCALAR_LOADS: _NEVER_FULL,
        },
        store_queue=Queue.VECTOR_STORES if major >= 10 else Queue.VECTOR_LOADS,
        flat_counts_twice=major >= 9,
        flat_finishes_early=major == 9,
        vector_loads_write_in_order=major < 12,
        counter_names=_SPLIT_COUNTERS if major >= 12 else _JOINT_COUNTERS,
    )


_COUNTER = "|".join({*_JOINT_COUNTERS.values(), *_SPLIT_COUNTERS.values()})
# The mnemonics of the instructions that wait for a queue.
WAIT_MNEMONIC = re.compile(rf"s_waitcnt|s_wait_idle|s_wait(?:cnt)?_((?:{_COUNTER})(?:_dscnt)?)")


def parse_wait(text: str) -> list[tuple[Queue, int]] | None:
    """Return each queue that a wait covers, with the number of operations that may stay outstanding.

    Return None if the wait takes its number from a register.
    """
    mnemonic, *operands = text.replace(",", " ").split()
    match = WAIT_MNEMONIC.fullmatch(mnemonic)
    assert match is not None
    if mnemonic == "s_wait_idle":
        counts = dict.fromkeys(_SPLIT_COUNTERS.values(), 0)
    elif mnemonic == "s_waitcnt":
        counts = {name: int(count) for name, count in re.findall(r"(\w+)\((\d+)\)", text)}
    elif operands[:-1] in ([], ["null"]):
        # Each counter in the mnemonic has a byte of the operand, and the last has the lowest.
        names = reversed(match[1].split("_"))
        counts = {name: int(operands[-1], 0) >> 8 * byte & 0x3F for byte, name in enumerate(names)}
    else:
        return None

    waits = []
    for queue, name in [*_JOINT_COUNTERS.items(), *_SPLIT_COUNTERS.items()]:
        if name in counts:
            waits.append((queue, counts[name]))
    return waits


def returns_old_value(text: str) -> bool:
    """Return whether an atomic has a result. Outside LDS, one of its cache hints says so."""
    return any(mark in text for mark in ("_rtn", " glc", " sc0", "RETURN"))
