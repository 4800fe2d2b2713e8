"""Lower the loads, stores and atomics of every address space.

`native/addresses.c` and `native/memory.c` say what the operands of their steps mean.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from krepro.engines.machine.instructions.machine import Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction, signed_32_bits
from krepro.engines.machine.memory_model import memory_model_of
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import (
    NOTHING,
    Flag,
    Kind,
    NotModelledError,
    Operand,
    Source,
    Space,
    Step,
)
from krepro.isa.waits import Queue, returns_old_value, wait_rules

# The start of a mnemonic gives its address space.
_SPACES = {
    "global": Space.GLOBAL, "flat": Space.FLAT, "scratch": Space.SCRATCH, "buffer": Space.BUFFER,
    "ds": Space.LDS, "s": Space.GLOBAL, "s_buffer": Space.BUFFER,
}  # fmt: skip
_SCALAR_PREFIXES = ("s", "s_buffer")
_PREFIXES_WITH_DATA_FIRST = ("buffer", *_SCALAR_PREFIXES)
_CACHE_HINTS = "glc slc dlc sc0 sc1 scc nt nv th scope".split()

# These map the names of gfx8 to gfx10 to those of later generations.
_TYPES = {
    "ubyte": "u8", "sbyte": "i8", "byte": "b8", "ushort": "u16", "sshort": "i16", "short": "b16",
    "dword": "b32", **{f"dwordx{count}": f"b{32 * count}" for count in (2, 3, 4, 8, 16)},
}  # fmt: skip
_ATOMICS = {
    "add": "add_u", "sub": "sub_u", "inc": "inc_u", "dec": "dec_u", "smin": "min_i", "smax": "max_i",
    "umin": "min_u", "umax": "max_u", "and": "and_b", "or": "or_b", "xor": "xor_b", "swap": "swap_b",
    "cmpswap": "cmpswap_b", "fmin": "min_f", "fmax": "max_f", "csub": "sub_clamp_u",
}  # fmt: skip
# These map the operations that LDS names differently to their rows' names.
_LDS_ATOMICS = {"wrxchg": "swap", "storexchg": "swap", "cmpst": "cmpswap", "cmpstore": "cmpswap"}


class _DataType(NamedTuple):
    """The type of the value that one lane loads or stores."""

    size: int  # in bytes
    has_sign: bool
    half_shift: int | None  # 0 or 16 if the value lies in one half of its register


def _parse_type(suffix: str) -> _DataType:
    """Return the type that the end of a mnemonic names, such as `dwordx2` or `d16_hi_u8`."""
    half_shift = None
    if "d16" in suffix:
        half_shift = 16 if "d16_hi" in suffix else 0
    name = re.sub(r"_?d16(_hi)?_?", "", suffix)
    match = re.fullmatch(r"([uib])(\d+)", _TYPES.get(name, name))
    if match is None:
        raise NotModelledError
    return _DataType(int(match[2]) // 8, match[1] == "i", half_shift)


def _split_operands(prefix: str, operands: list[Operand]) -> tuple[list[Operand], list[Operand]]:
    """Return the operands of a store or an atomic that are its data, and those that are its address."""
    if prefix in _PREFIXES_WITH_DATA_FIRST:
        return operands[:1], operands[1:]
    if prefix == "ds":
        return operands[1:], operands[:1]
    return operands[1:2], [operands[0], *operands[2:]]


def _access_step(
    machine: Machine, instruction: Instruction, kind: Kind, prefix: str, address: list[Operand]
) -> Step:
    """Return a step that has an access's address and queue, but no data yet.

    `address` has the operands that make up the address, in their written order.
    """
    offset = instruction.take_number("offset")
    scope = memory_model_of(machine.chip).scope_of_access(kind, instruction.modifiers)
    hint = Flag.IS_NON_TEMPORAL if "slc" in instruction.modifiers else Flag.NONE
    instruction.ignore(*_CACHE_HINTS)
    lanes = machine.exec
    is_store = kind == Kind.STORE or (
        kind == Kind.ATOMIC and not returns_old_value(instruction.text)
    )
    queue, wait_flags = _counting_of(machine, prefix, is_store=is_store)
    if prefix in _SCALAR_PREFIXES:
        lanes = NOTHING
        base, scalar_offset = address
        if scalar_offset.source == Source.CONSTANT:
            offset += signed_32_bits(scalar_offset.constant)
            scalar_offset = NOTHING
        address = [NOTHING, base, scalar_offset]
    return Step(
        kind,
        inputs=[*address, NOTHING, NOTHING][:3],
        lanes=lanes,
        offsets=(offset, 0),
        flags=wait_flags | hint | _take_address_flags(machine, instruction, _SPACES[prefix]),
        space=_SPACES[prefix],
        queue=queue,
        scope=scope,
    )


def _counting_of(machine: Machine, prefix: str, *, is_store: bool) -> tuple[Queue, Flag]:
    """Return the queue that counts an access, and the flags that say how it waits."""
    rules = wait_rules(machine.chip.major)
    queue, *other_queues = rules.queues_of(prefix, is_store=is_store)
    flags = Flag.COUNTS_IN_LDS_TOO if other_queues else Flag.NONE
    if rules.finishes_in_any_order(prefix):
        flags |= Flag.FINISHES_IN_ANY_ORDER
    if not rules.writes_in_order(prefix):
        flags |= Flag.WRITES_IN_ANY_ORDER
    return queue, flags


def _take_address_flags(machine: Machine, instruction: Instruction, space: Space) -> Flag:
    flags = Flag.NONE
    if space == Space.BUFFER:
        if instruction.take_flag("idxen"):
            flags |= Flag.HAS_INDEX
        if instruction.take_flag("offen"):
            flags |= Flag.HAS_OFFSET
    elif space == Space.LDS:
        if machine.chip.major == 8:
            flags |= Flag.IS_LIMITED_BY_M0
    elif machine.chip.is_cdna5:
        flags |= Flag.HAS_SIGNED_OFFSET
        if instruction.take_flag("scale_offset"):
            flags |= Flag.SCALES_OFFSET
    return flags


def _with_both_offsets(instruction: Instruction, step: Step, parts: str | None) -> Step:
    """Return an access to LDS with its two offsets, if `parts` of its mnemonic says that it has two."""
    if not parts:
        return step
    stride = step.size * (64 if parts.endswith("64") else 1)
    first, second = instruction.take_number("offset0"), instruction.take_number("offset1")
    return step._replace(parts=2, offsets=(first * stride, second * stride))


def _lower_load(machine: Machine, instruction: Instruction, match: re.Match[str]) -> Iterator[Step]:
    data_type = _parse_type(match["type"])
    operands = [parsed.untyped for parsed in instruction.operands]
    if match["to_lds"] or instruction.take_flag("lds"):
        if data_type.size < 4:
            raise NotModelledError("into LDS")
        step = _access_step(machine, instruction, Kind.LOAD_TO_LDS, match["prefix"], operands)
        lds_address = steps.register(steps.M0).field(0, machine.chip.lds_load_address_bits)
        yield step._replace(inputs=[*step.inputs, NOTHING, lds_address], size=data_type.size)
        return

    output, *address = operands
    if data_type.half_shift is not None:
        output = output.field(data_type.half_shift, 16, keeps_rest=not machine.chip.has_ecc)
    step = _access_step(machine, instruction, Kind.LOAD, match["prefix"], address)
    widening = NOTHING._replace(bits=min(32, 8 * data_type.size), extends_sign=data_type.has_sign)
    step = step._replace(
        inputs=[*step.inputs, widening],
        outputs=[output],
        size=data_type.size,
        transposed_bits=int(match["transposed"] or 0),
    )
    yield _with_both_offsets(instruction, step, match["parts"])


def _lower_store(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    data_type = _parse_type(match["type"])
    operands = [parsed.untyped for parsed in instruction.operands]
    data, address = _split_operands(match["prefix"], operands)
    shift, bits = data_type.half_shift or 0, min(32, 8 * data_type.size)
    data = [operand.field(shift, bits) for operand in data]
    step = _access_step(machine, instruction, Kind.STORE, match["prefix"], address)
    step = step._replace(inputs=[*step.inputs, *data], size=data_type.size)
    yield _with_both_offsets(instruction, step, match["parts"])


def _atomic_row_name(prefix: str, operation: str) -> str:
    """Return the name of the row in `tables/atomics.h` for the end of an atomic's mnemonic."""
    operation = operation.replace("_num_", "_").replace("csub_", "sub_clamp_")
    if prefix == "ds":
        verb, _, rest = operation.replace("_rtn", "").partition("_")
        return f"atomic_{_LDS_ATOMICS.get(verb, verb)}_{rest}"
    verb = operation.removesuffix("_x2")
    if verb in _ATOMICS:
        return f"atomic_{_ATOMICS[verb]}{64 if operation.endswith('_x2') else 32}"
    return f"atomic_{operation}"


def _lower_atomic(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    prefix = match["prefix"]
    name = _atomic_row_name(prefix, match["operation"])
    if name == "atomic_add_f32" and prefix != "ds" and machine.chip.flushes_in_atomic_add:
        name = "atomic_add_flushed_f32"
    row = machine.library.row(name)
    words = 2 if row.result_type.endswith("64") else 1

    operands = [parsed.untyped for parsed in instruction.operands]
    outputs = []
    if returns_old_value(instruction.text):
        outputs = operands[:1]
        if prefix not in _PREFIXES_WITH_DATA_FIRST:  # With those, the result replaces the data.
            operands = operands[1:]
    data, address = _split_operands(prefix, operands)
    if len(data) < len(row.input_types) - 1:  # The value to compare with follows the new one.
        data.append(data[0].word(words, words))
    elif match["operation"].startswith("cmpst_"):  # Before gfx11, LDS takes that value first.
        data.reverse()

    step = _access_step(machine, instruction, Kind.ATOMIC, prefix, address)
    step = step._replace(
        inputs=[*step.inputs, *data], outputs=outputs, size=4 * words, detail=row.operation
    )
    if name.startswith("atomic_cmpswap"):
        step = step._replace(flags=step.flags | Flag.COMPARES_AND_SWAPS)
    yield step


_PREFIX = f"(?P<prefix>{'|'.join(_SPACES)})"
_PARTS = "(?P<parts>2st64|2|_2addr_stride64|_2addr)?"
_TRANSPOSED = "(?:_tr_b(?P<transposed>4|6|8|16))?"

LOWERINGS: dict[str, Lowering] = {
    # gfx1250's transposing reads. The empty groups are those that its spelling has no place for.
    r"(?P<prefix>ds)_load(?P<parts>)(?P<to_lds>)_tr(?P<transposed>8|16)_(?P<type>b\d+)": _lower_load,
    rf"{_PREFIX}_(?:load|read){_PARTS}(?P<to_lds>_lds)?_(?P<type>\w+?){_TRANSPOSED}": _lower_load,
    rf"{_PREFIX}_(?:store|write){_PARTS}_(?P<type>\w+)": _lower_store,
    rf"{_PREFIX}_atomic_(?P<operation>\w+)": _lower_atomic,
    r"(?P<prefix>ds)_(?P<operation>\w+)": _lower_atomic,
}
