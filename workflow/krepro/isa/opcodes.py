"""What a mnemonic says about an instruction: its kind, its destinations and its implied registers."""

import enum
import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

from krepro.isa.registers import EXEC, M0, PROGRAM_COUNTER, VCC, hardware_register
from krepro.isa.waits import WAIT_MNEMONIC


class Trait(enum.IntEnum):
    """A property of an instruction that some rule depends on.

    Each is one bit, and an instruction's traits are a plain `int`, because `IntFlag` is too slow.
    """

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: object) -> int:
        return 1 << count

    # The unit that runs the instruction
    SALU = enum.auto()
    VALU = enum.auto()
    SMEM = enum.auto()
    VMEM = enum.auto()
    LDS = enum.auto()

    # Kinds of vector instruction
    MATRIX = enum.auto()  # MFMA or WMMA, dense or sparse
    DOUBLE_MATRIX = enum.auto()
    DOT = enum.auto()
    TRANSCENDENTAL = enum.auto()
    DPP = enum.auto()
    PERMUTES_LANES = enum.auto()
    READS_A_LANE = enum.auto()
    WRITES_A_LANE = enum.auto()
    DIVISION_FMA = enum.auto()
    DOUBLE_FMA = enum.auto()
    HAS_MASK_INPUT = enum.auto()  # its last source is a carry or a condition
    SPARSE_MATRIX = enum.auto()
    VECTOR_NOP = enum.auto()
    NARROW_WMMA = enum.auto()  # its factors have 16 bits or fewer, which AMD calls XDL

    # Kinds of memory instruction
    FLAT_ENCODING = enum.auto()  # flat, global or scratch
    STORE = enum.auto()
    ATOMIC = enum.auto()
    ARRIVES_ASYNCHRONOUSLY = enum.auto()  # at a barrier in LDS
    READS_LDS = enum.auto()
    WRITES_LDS = enum.auto()  # a store or an atomic of the LDS unit
    COPIES_TO_LDS = enum.auto()  # from global memory

    # Kinds of scalar instruction
    NOP = enum.auto()
    WAIT = enum.auto()
    WAITS_FOR_ALU = enum.auto()
    CALLS_OR_RETURNS = enum.auto()
    SETS_HARDWARE_REGISTER = enum.auto()
    GETS_HARDWARE_REGISTER = enum.auto()
    SETS_WAVE_STATE = enum.auto()  # it writes a hardware register that it does not name
    SETS_BANKS = enum.auto()  # `s_set_vgpr_msb`
    WRITES_SCC_LATE = enum.auto()  # with the answer of a barrier
    SIGNALS_BARRIER = enum.auto()  # the workgroup's; a named one or a cluster's has neither trait
    WAITS_AT_BARRIER = enum.auto()
    WAITS_FOR_COPIES = enum.auto()  # gfx1250's, which have counters of their own

    READS_M0_EARLY = enum.auto()
    UNSUPPORTED = enum.auto()  # krepro has no rules for it

    # These depend on the operands and the modifiers; see `instruction.py`.
    WRITES_VECTOR = enum.auto()
    WRITES_SCALAR = enum.auto()
    WRITES_EXEC = enum.auto()
    SHIFTS_RESULT = enum.auto()  # SDWA or `op_sel` moves the result within its register
    KEEPS_REST = enum.auto()  # it writes a part of its destination
    READS_ZERO_FLAG = enum.auto()  # VCCZ or EXECZ
    WIDE_STORE = enum.auto()  # more than 64 bits for each lane
    SCALAR_OFFSET = enum.auto()  # a buffer access with its offset in an SGPR
    SETS_VSKIP = enum.auto()
    WAITS_FOR_VALU = enum.auto()
    WAITS_FOR_SGPRS = enum.auto()  # until both ALUs have written theirs
    WAITS_FOR_SOURCES = enum.auto()  # until all memory instructions have read their VGPRs
    WAITS_FOR_ALL = enum.auto()  # until the ALUs are idle
    FREES_VGPRS = enum.auto()
    SETS_MODE = enum.auto()
    SETS_SCHEDULING = enum.auto()  # which can switch off the hardware's checks of dependencies
    GETS_STATUS = enum.auto()  # a hardware register that earlier instructions may still change
    READS_SCRATCH_BASE = enum.auto()


class Flow(enum.Enum):
    """A way in which an instruction ends a basic block."""

    BRANCH = enum.auto()  # to its offset, or on to the next instruction
    JUMP = enum.auto()  # to its offset
    CALL = enum.auto()  # to its offset
    INDIRECT_JUMP = enum.auto()
    INDIRECT_CALL = enum.auto()
    END = enum.auto()


class Opcode(NamedTuple):
    """The facts that all instructions with one mnemonic share."""

    name: str  # the mnemonic, without a suffix for the encoding
    prefix: str  # such as `v`, `s_buffer` or `global`
    traits: int
    destinations: int  # how many of the first operands are written
    reads_destinations: bool
    implied_reads: int
    implied_writes: int
    flow: Flow | None


_ENCODING = re.compile(r"(_e32|_e64|_sdwa|(_e64)?_dpp)$")
_PREFIX = re.compile(r"s_buffer|[a-z]+")

# Each pattern below must match the start of a name.
_SCALAR_MEMORY = (
    r"s_(buffer_|scratch_)?(load|store|atomic)_|s_dcache|s_mem(real)?time|s_sendmsg_rtn"
    r"|s_get_barrier_state"
)
_UNITS = {
    _SCALAR_MEMORY: Trait.SMEM,
    r"s_": Trait.SALU,
    r"v_": Trait.VALU,
    r"ds_": Trait.LDS,
    r"(t?buffer|image|tensor)_": Trait.VMEM,
    r"(flat|global|scratch|cluster)_": Trait.VMEM | Trait.FLAT_ENCODING,
    r"": Trait.UNSUPPORTED,
}
_TRAITS = {
    r"v_(mfma|smfmac|wmma|swmmac)_(?!ld_scale)": Trait.MATRIX,
    r"v_(wmma|swmmac)_(?!ld_scale|\w+x4_f(32|64))": Trait.NARROW_WMMA,
    r"v_(smfmac|swmmac)_": Trait.SPARSE_MATRIX,
    r"v_mfma_f64": Trait.DOUBLE_MATRIX,
    r"v_(dual_)?dot": Trait.DOT,
    r"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_": Trait.TRANSCENDENTAL,
    r"v_permlane": Trait.PERMUTES_LANES,
    r"v_read(first)?lane": Trait.READS_A_LANE,
    r"v_writelane": Trait.WRITES_A_LANE,
    r"v_div_fmas": Trait.DIVISION_FMA,
    r"v_fmac?_f64": Trait.DOUBLE_FMA,
    r"v_(cndmask|addc|subb|\w+_co_ci)": Trait.HAS_MASK_INPUT,
    r"v_nop": Trait.VECTOR_NOP,
    r"v_(fma|mad)_mix(lo|hi)|v_cvt_\w*(fp8|bf8|fp4)_b?f(16|32)": Trait.KEEPS_REST,
    r"(?!s_wait)\w+_(store|write)(_|2|$)(?<!accvgpr_write_)": Trait.STORE,
    r"\w+_atomic_": Trait.ATOMIC,
    r"ds_atomic_async_barrier_arrive": Trait.ARRIVES_ASYNCHRONOUSLY,
    r"ds_(read|load|\w+_rtn)": Trait.READS_LDS,
    r"ds_(?!read|load|b?permute|swizzle|nop|append|consume|\w+_barrier_)": Trait.WRITES_LDS,
    r"\w+_load_lds|\w+_to_lds": Trait.COPIES_TO_LDS,
    r"s_barrier($|_signal)": Trait.SIGNALS_BARRIER,
    r"s_barrier($|_wait)": Trait.WAITS_AT_BARRIER,
    r"s_wait_(async|tensor)cnt": Trait.WAITS_FOR_COPIES,
    r"s_nop": Trait.NOP,
    f"(?:{WAIT_MNEMONIC.pattern})$": Trait.WAIT,
    r"s_waitcnt_depctr|s_wait_alu": Trait.WAITS_FOR_ALU,
    r"s_wait_idle": Trait.WAITS_FOR_SGPRS | Trait.WAITS_FOR_SOURCES | Trait.WAITS_FOR_ALL,
    r"s_call|s_set_?pc|s_swap_?pc": Trait.CALLS_OR_RETURNS,
    r"s_set_vgpr_msb": Trait.SETS_BANKS,
    r"s_barrier_(signal_isfirst|leave)": Trait.WRITES_SCC_LATE,
    r"s_setreg": Trait.SETS_HARDWARE_REGISTER,
    r"s_getreg": Trait.GETS_HARDWARE_REGISTER,
    r"s_setvskip|s_setprio|s_sethalt": Trait.SETS_WAVE_STATE,
    r"s_sendmsg|s_ttracedata$|s_movrel|ds_\w+_addtid|\w+_(load|store)_lds": Trait.READS_M0_EARLY,
    # Graphics, trap handlers, global wave sync, and branches that keep a stack in SGPRs
    r"image_(?!load|store|atomic)|v_interp|ds_(param|direct|gws|ordered|bvh)|s_rfe|s_alloc_vgpr"
    r"|s_cbranch_([gi]_fork|join)|s_subvector|v_(mfma|wmma)_ld_scale": Trait.UNSUPPORTED,
}
_FLOWS = {
    r"s_cbranch_(scc|vcc|exec|cdbg)": Flow.BRANCH,
    r"s_branch": Flow.JUMP,
    r"s_call": Flow.CALL,
    r"s_set_?pc|s_add_pc": Flow.INDIRECT_JUMP,
    r"s_swap_?pc": Flow.INDIRECT_CALL,
    r"s_endpgm": Flow.END,
}

# An atomic's result depends on a modifier, so none is counted here.
_DESTINATIONS = {
    r"v_\w+_co_|v_div_scale|v_mad_[iu]64_|v_swap|v_permlane\d+_swap": 2,
    r"\w+_to_lds|s_add_pc|s_wakeup|s_monitor_sleep": 0,
    r"s_sendmsg_rtn|\w+_load_(?!lds)|image_load|ds_(read|load|b?permute|swizzle|consume|append|\w+_rtn)": 1,
    r"s_(cmp|bitcmp|set|cbranch|branch|wait|barrier|sleep|sendmsg|ttrace|\w*prefetch|atc|dcache)": 0,
    r"s_\w*(store|atomic)_": 0,
    r"[sv]_": 1,
    r"": 0,
}
_READS_DESTINATIONS = (
    r"v_(dual_|pk_)?f?mac_|v_(dual_)?dot\d(c|acc)_|v_s[mw][fm]mac|v_swap|v_permlane\d+_swap"
    r"|s_(addk|mulk|cmov|bitset|fmac)"
)
_IMPLIED_READS = {
    r"v_div_fmas|s_cbranch_vcc": VCC,
    r"v_|t?buffer_|image_|flat_|global_|scratch_|cluster_|ds_|s_cbranch_exec|s_\w+_(save|wr)exec": EXEC,
}
_IMPLIED_WRITES = {
    r"v_cmpx|s_\w+_(save|wr)exec": EXEC,
    r"s_set_gpr_idx_(on|idx|mode)": M0,
    r"s_setvskip": hardware_register("MODE"),
    r"s_setprio": hardware_register("STATE_PRIV"),
    r"s_sethalt": hardware_register("STATE_PRIV") | hardware_register("STATUS"),
}


@functools.cache
def opcode_of(mnemonic: str, major: int) -> Opcode:
    """Return the facts of a mnemonic in a generation, such as 9 for gfx942."""
    name = _ENCODING.sub("", mnemonic)
    traits = _first_match(_UNITS, name) | _all_matches(_TRAITS, name)
    if mnemonic.endswith("_dpp"):
        traits |= Trait.DPP

    destinations = _first_match(_DESTINATIONS, name)
    if name.startswith("v_cmpx") and major >= 10:  # From gfx10 on, it writes EXEC alone.
        destinations = 0
    implied_reads = _all_matches(_IMPLIED_READS, name) | PROGRAM_COUNTER
    if traits & Trait.READS_M0_EARLY:
        implied_reads |= M0

    prefix = _PREFIX.match(name)
    return Opcode(
        name=name,
        prefix=prefix[0] if prefix else "",
        traits=traits,
        destinations=destinations,
        reads_destinations=bool(re.match(_READS_DESTINATIONS, name)),
        implied_reads=implied_reads,
        implied_writes=_all_matches(_IMPLIED_WRITES, name),
        flow=next((flow for pattern, flow in _FLOWS.items() if re.match(pattern, name)), None),
    )


def _first_match(table: Mapping[str, int], name: str) -> int:
    return next(value for pattern, value in table.items() if re.match(pattern, name))


def _all_matches(table: Mapping[str, int], name: str) -> int:
    """Return the union of the bits of every pattern that matches a name."""
    bits = 0
    for pattern, value in table.items():
        if re.match(pattern, name):
            bits |= value
    return bits
