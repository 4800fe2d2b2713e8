"""Describe one instruction for static checks: what it reads and writes, and where it leads."""

import functools
import re
from typing import NamedTuple

from krepro.isa.opcodes import Flow, Opcode, Trait, opcode_of
from krepro.isa.registers import (
    EXEC,
    M0,
    SCALARS,
    VCC,
    VECTORS,
    hardware_register,
    mask_of,
)
from krepro.isa.waits import AluField, Queue, parse_wait, returns_old_value, wait_rules

_HARDWARE_FIELD = re.compile(r"hwreg\((?:HW_REG_)?(?:WAVE_)?(\w+)(?:, (\d+), (\d+))?\)")
_VSKIP_BIT = 28  # of MODE
_ABORT = 2  # the number of the trap that ends a kernel
# The last number of `op_sel` is for the result, and a conversion to one byte uses the last two.
_RESULT_SELECTED = re.compile(
    r"op_sel:\[[01,]+,1\]|_(fp8|bf8|fp4)_b?f\d\d .*op_sel:\[.,.,1,0\]|dst_sel:[BW]"
)
_HAS_NO_RESULT_SELECT = ("v_pk_", "v_dot", "v_mfma", "v_fma_mix", "v_mad_mix", "v_permlane")
# These are in none of the queues: some cache operations, and gfx1250's copies between memory and LDS,
# which have counters of their own and write no register.
_UNCOUNTED = re.compile(r"buffer_(inv|wbinvl1|gl[01]_inv)|ds_nop|tensor_|\w+_(async|prefetch)_")
_STATUS_REGISTERS = ("STATUS", "STATE_PRIV", "EXCP_FLAG_PRIV", "EXCP_FLAG_USER")
_STORE_OR_ATOMIC = Trait.STORE | Trait.ATOMIC
_MEMORY_UNITS = Trait.SMEM | Trait.VMEM | Trait.LDS
_BARRIER = Trait.SIGNALS_BARRIER | Trait.WAITS_AT_BARRIER
# gfx12 numbers its barriers. The workgroup's is -1, which LLVM prints as 0xffff in a wait.
_WORKGROUP_BARRIER = re.compile(r"\w+( -1| 0xffff)?")
_REFINED_SCALARS = (
    _BARRIER
    | Trait.NOP
    | Trait.WAIT
    | Trait.WAITS_FOR_ALU
    | Trait.SETS_HARDWARE_REGISTER
    | Trait.GETS_HARDWARE_REGISTER
    | Trait.READS_M0_EARLY
)
# `s_wait_alu` has each of these traits if those fields are 0.
_ALU_WAITS = {
    Trait.WAITS_FOR_VALU: AluField.VA_VDST.value,
    Trait.WAITS_FOR_SGPRS: AluField.SA_SDST | AluField.VA_SDST,
    Trait.WAITS_FOR_SOURCES: AluField.VM_VSRC.value,
    Trait.WAITS_FOR_ALL: sum(AluField),
}
# Using a member of an enum is slow, and these are needed for every instruction.
_VALU = Trait.VALU.value
_WRITES_VECTOR, _WRITES_SCALAR = Trait.WRITES_VECTOR.value, Trait.WRITES_SCALAR.value
_WRITES_EXEC = Trait.WRITES_EXEC.value
_FIRST_VECTOR = VECTORS & -VECTORS


class Counting(NamedTuple):
    """What an instruction does to the counters of outstanding operations."""

    waits: tuple[tuple[Queue, int], ...] = ()  # see `waits.parse_wait`
    queues: tuple[Queue, ...] = ()  # the queues that count it
    finishes_in_any_order: bool = False
    writes_in_order: bool = False  # with the other loads of its queue that do


class HardwareField(NamedTuple):
    """Consecutive bits of a hardware register, such as MODE."""

    register: str
    first_bit: int
    bits: int

    def has_bit(self, bit: int) -> bool:
        """Return whether the field includes a bit of its register."""
        return self.first_bit <= bit < self.first_bit + self.bits


class Instruction:
    """A decoded instruction. All places with the same encoding share one, so it has no address.

    A set of registers is an `int`; see `registers.py`. Most of lint's time goes into this class, so
    the constructor does as little as it can for an ordinary instruction.
    """

    __slots__ = (
        "counting",
        "flow",
        "immediate",
        "opcode",
        "operands",
        "reads",
        "sources",
        "text",
        "touches",
        "traits",
        "wait_states",
        "words",
        "writes",
    )

    def __init__(self, text: str, words: int, first_word: int, major: int) -> None:
        first_half, is_dual, second_half = text.partition(" :: ")
        mnemonic, *tokens = first_half.split()
        opcode = opcode_of(mnemonic, major)
        _, _, traits, destinations, reads_destinations, implied_reads, writes, flow = opcode
        operands = tuple(map(mask_of, tokens))
        sources = 0
        for operand in operands:
            if destinations:
                destinations -= 1
                writes |= operand
                if not reads_destinations:
                    continue
            if operand:
                sources |= operand

        self.text = text
        self.words = words
        self.immediate = first_word & 0xFFFF  # the operand of a branch, a nop or a wait
        self.opcode: Opcode = opcode
        self.traits = traits
        self.flow = flow
        self.operands = operands  # the registers of each operand and modifier, in the written order
        self.sources = sources  # the registers that it names and reads
        self.reads = sources | implied_reads
        self.writes = writes
        self.wait_states = 1  # the number of issue slots that it takes
        self.counting: Counting | None = None

        if mnemonic == "v_dual_cndmask_b32" and len(operands) < 4:  # Its longer form names a mask.
            self.reads |= VCC
        if is_dual:
            self._add_second_half(Instruction(second_half, words, first_word, major))
        elif traits & _VALU:
            if "_sel" in text or "src_" in text:
                self._refine_vector()
        elif traits & _MEMORY_UNITS:
            self._refine_memory(major)
        elif traits & _REFINED_SCALARS or mnemonic == "s_trap":
            self._refine_scalar(major)
        if major == 12 and "src_flat_scratch_base" in text:
            self.traits |= Trait.READS_SCRATCH_BASE

        writes = self.writes
        if writes & SCALARS:
            self.traits |= _WRITES_SCALAR | _WRITES_EXEC if writes & EXEC else _WRITES_SCALAR
        if writes >= _FIRST_VECTOR:
            self.traits |= _WRITES_VECTOR
        self.touches = self.reads | writes

    @property
    def name(self) -> str:
        """The mnemonic, without a suffix for the encoding."""
        return self.opcode.name

    @property
    def branch_offset(self) -> int:
        """The distance in bytes from the end of a branch to its target."""
        return 4 * ((self.immediate ^ 0x8000) - 0x8000)

    @property
    def waits_for_scalar_loads(self) -> bool:
        """Whether all scalar loads have finished after it."""
        return self.counting is not None and (Queue.SCALAR_LOADS, 0) in self.counting.waits

    @property
    def hardware_field(self) -> HardwareField | None:
        """The bits of a hardware register that it names, if any."""
        match = _HARDWARE_FIELD.search(self.text)
        return HardwareField(match[1], int(match[2] or 0), int(match[3] or 32)) if match else None

    def _add_second_half(self, second: "Instruction") -> None:
        self.traits |= second.traits
        self.sources |= second.sources
        self.reads |= second.reads
        self.writes |= second.writes

    def _refine_vector(self) -> None:
        if "src_vccz" in self.text or "src_execz" in self.text:
            self.traits |= Trait.READS_ZERO_FLAG
        if not self.name.startswith(_HAS_NO_RESULT_SELECT) and _RESULT_SELECTED.search(self.text):
            self.traits |= Trait.SHIFTS_RESULT
            if "UNUSED_PAD" not in self.text and "UNUSED_SEXT" not in self.text:
                self.traits |= Trait.KEEPS_REST

    def _refine_memory(self, major: int) -> None:
        opcode, text = self.opcode, self.text
        if " lds" in text:  # The data goes to LDS, so the first operand is part of the address.
            self.sources |= self.writes
            self.reads |= self.writes | M0
            self.writes = 0
            self.traits |= Trait.COPIES_TO_LDS
            # LLVM also spaces a buffer load from a write of M0. The manuals do not ask for that.
            if self.traits & Trait.FLAT_ENCODING:
                self.traits |= Trait.READS_M0_EARLY
        elif self.traits & Trait.ATOMIC and returns_old_value(text):
            self.writes = self.operands[0]
            if self.traits & Trait.FLAT_ENCODING:  # Elsewhere, the result replaces the data.
                self.sources = functools.reduce(int.__or__, self.operands[1:])
                self.reads = self.sources | opcode.implied_reads
        if " gds" in text:
            self.traits |= Trait.UNSUPPORTED

        is_store = bool(self.traits & _STORE_OR_ATOMIC)
        if is_store and self.traits & Trait.VMEM and self.wide_data:
            self.traits |= Trait.WIDE_STORE
            if opcode.prefix.endswith("buffer") and self._has_scalar_offset():
                self.traits |= Trait.SCALAR_OFFSET
        self.counting = _count_access(opcode, is_store and not self.writes, major)

    @property
    def wide_data(self) -> int:
        """The vector registers of an operand that has more than two. No address has that many."""
        for operand in self.operands:
            if operand & VECTORS and operand.bit_count() > 2:
                return operand
        return 0

    def _has_scalar_offset(self) -> bool:
        return any(operand & SCALARS and operand.bit_count() == 1 for operand in self.operands)

    def _refine_scalar(self, major: int) -> None:
        if self.traits & Trait.NOP:
            self.wait_states += self.immediate & (0x7F if major >= 12 else 0xF)
        elif self.traits & Trait.WAIT:
            waits = parse_wait(self.text)
            if waits is None:
                self.traits |= Trait.UNSUPPORTED
            else:
                self.counting = Counting(waits=tuple(waits))
        elif self.traits & Trait.WAITS_FOR_ALU:
            for trait, fields in _ALU_WAITS.items():
                if not self.immediate & fields:
                    self.traits |= trait
        elif self.traits & _BARRIER:
            if not _WORKGROUP_BARRIER.fullmatch(self.text):
                self.traits &= ~_BARRIER
        elif "DEALLOC_VGPRS" in self.text:
            self.traits |= Trait.FREES_VGPRS
        elif self.name == "s_trap" and self.immediate == _ABORT:
            self.flow = Flow.END
        elif field := self.hardware_field:
            self._add_hardware_register(*field)

    def _add_hardware_register(self, name: str, first_bit: int, bits: int) -> None:
        if self.traits & Trait.GETS_HARDWARE_REGISTER:
            self.reads |= hardware_register(name)
            if name in _STATUS_REGISTERS:
                self.traits |= Trait.GETS_STATUS
            elif name.startswith(("SCRATCH_BASE", "FLAT_SCR")):
                self.traits |= Trait.READS_SCRATCH_BASE
            return
        self.writes |= hardware_register(name)
        if name == "MODE":
            self.traits |= Trait.SETS_MODE
            if first_bit <= _VSKIP_BIT < first_bit + bits:
                self.traits |= Trait.SETS_VSKIP
        elif name == "SCHED_MODE":
            self.traits |= Trait.SETS_SCHEDULING


@functools.cache
def _count_access(opcode: Opcode, is_store: bool, major: int) -> Counting | None:
    """Return how a memory instruction is counted, or None if it is not."""
    if _UNCOUNTED.match(opcode.name):
        return None
    rules = wait_rules(major)
    is_write_back = opcode.name.startswith("global_wb")
    return Counting(
        queues=rules.queues_of(opcode.prefix, is_store=is_store or is_write_back),
        finishes_in_any_order=rules.finishes_in_any_order(opcode.prefix),
        writes_in_order=rules.writes_in_order(opcode.prefix),
    )
