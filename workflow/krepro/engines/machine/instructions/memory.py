"""Loads, stores and atomics, of every address space. `native/memory.c` says what their operands mean."""

import re
from collections.abc import Iterator

from krepro.engines.machine.instructions import Lowering, Machine
from krepro.engines.machine.instructions.chips import Generation
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import (
    NOTHING,
    Flag,
    Kind,
    MissingError,
    Operand,
    Queue,
    Source,
    Space,
    Step,
)

_SPACES = {
    "global": Space.GLOBAL, "flat": Space.FLAT, "scratch": Space.SCRATCH, "buffer": Space.BUFFER,
    "ds": Space.LDS, "s": Space.GLOBAL, "s_buffer": Space.BUFFER,
}  # fmt: skip
_SPACE = f"(?P<space>{'|'.join(_SPACES)})"
_CACHE_HINTS = "glc slc dlc sc0 sc1 scc nt nv th scope".split()

# gfx9's names, and those of later generations.
_TYPES = {
    "ubyte": "u8", "sbyte": "i8", "byte": "b8", "ushort": "u16", "sshort": "i16", "short": "b16",
    "dword": "b32", **{f"dwordx{count}": f"b{32 * count}" for count in (2, 3, 4, 8, 16)},
}  # fmt: skip
_ATOMICS = {
    "add": "add_u", "sub": "sub_u", "inc": "inc_u", "dec": "dec_u", "smin": "min_i", "smax": "max_i",
    "umin": "min_u", "umax": "max_u", "and": "and_b", "or": "or_b", "xor": "xor_b", "swap": "swap_b",
    "cmpswap": "cmpswap_b",
}  # fmt: skip
_LDS_ATOMICS = {"wrxchg": "swap", "storexchg": "swap", "cmpst": "cmpswap", "cmpstore": "cmpswap"}


def _addressed(
    machine: Machine, instruction: Instruction, kind: Kind, space: str, address: list[Operand]
) -> Step:
    """A step with all but its data. `address` has the operands that make it, in their written order."""
    offset = instruction.number("offset")
    is_scalar = space in ("s", "s_buffer")
    if is_scalar:
        address.insert(0, NOTHING)
        if address[2].source == Source.CONSTANT:
            offset += (address.pop().constant ^ 1 << 31) - (1 << 31)
    instruction.ignore(*_CACHE_HINTS)
    queue = Queue.SCALAR_LOADS if is_scalar else Queue.LDS if space == "ds" else Queue.VECTOR_LOADS
    return Step(
        kind,
        inputs=[*address, NOTHING, NOTHING][:3],
        lanes=NOTHING if is_scalar else machine.exec,
        offsets=(offset, 0),
        flags=Flag.HAS_INDEX * instruction.flag("idxen")
        | Flag.HAS_OFFSET * instruction.flag("offen"),
        space=_SPACES[space],
        queue=queue,
    )


def _with_no_result(machine: Machine, step: Step) -> Step:
    """RDNA counts those apart."""
    is_apart = machine.chip.is_rdna and step.queue == Queue.VECTOR_LOADS
    return step._replace(queue=Queue.VECTOR_STORES) if is_apart else step


def _data_and_address(space: str, operands: list[Operand]) -> tuple[list[Operand], list[Operand]]:
    if space in ("buffer", "s", "s_buffer"):
        return operands[:1], operands[1:]
    if space == "ds":
        return operands[1:], operands[:1]
    return operands[1:2], [operands[0], *operands[2:]]


def _type_of(name: str) -> tuple[int, bool, int | None]:
    """Its size in bytes, whether it has a sign, and where its half of a register starts, if it has one."""
    half = 16 if "d16_hi" in name else 0 if "d16" in name else None
    name = re.sub(r"_?d16(_hi)?_?", "", name)
    found = re.fullmatch(r"([uib])(\d+)", _TYPES.get(name, name))
    if found is None:
        raise MissingError
    return int(found[2]) // 8, found[1] == "i", half


def _in_two_parts(instruction: Instruction, step: Step, spelling: str | None) -> Step:
    if not spelling:
        return step
    stride = step.size * (64 if spelling.endswith("64") else 1)
    first, second = (instruction.number(f"offset{at}") * stride for at in (0, 1))
    return step._replace(parts=2, offsets=(first, second))


def _load(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    size, has_sign, half = _type_of(found["type"])
    operands = [each.plain for each in instruction.operands]
    if found["to_lds"] or instruction.flag("lds"):
        if size < 4:
            raise MissingError("into LDS")
        step = _addressed(machine, instruction, Kind.LOAD_TO_LDS, found["space"], operands)
        start = steps.register(steps.M0).field(
            0, 18 if machine.chip.generation is Generation.GFX950 else 16
        )
        yield step._replace(inputs=[*step.inputs, NOTHING, start], size=size)
        return
    output = operands.pop(0)
    if half is not None:  # with ECC, as every CDNA part has, the other half is cleared
        output = output.field(half, 16, keeps_rest=machine.chip.is_rdna)
    step = _addressed(machine, instruction, Kind.LOAD, found["space"], operands)
    widening = NOTHING._replace(bits=min(32, 8 * size), extends_sign=has_sign)
    step = step._replace(inputs=[*step.inputs, widening], outputs=[output], size=size)
    step = step._replace(transposed_bits=int(found["transposed"] or 0))
    yield _in_two_parts(instruction, step, found["parts"])


def _store(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    size, _, half = _type_of(found["type"])
    data, address = _data_and_address(found["space"], [each.plain for each in instruction.operands])
    data = [each.field(half or 0, min(32, 8 * size)) for each in data]
    step = _addressed(machine, instruction, Kind.STORE, found["space"], address)
    step = step._replace(inputs=[*step.inputs, *data], size=size)
    yield _with_no_result(machine, _in_two_parts(instruction, step, found["parts"]))


def _atomic(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    space, name = found["space"], found["name"].replace("_num_", "_")
    operands = [each.plain for each in instruction.operands]
    if space == "ds":
        returns = "_rtn" in name
        word, _, rest = name.replace("_rtn", "").partition("_")
        name = f"{_LDS_ATOMICS.get(word, word)}_{rest}"
    else:
        hints = instruction.modifiers
        returns = "glc" in hints or "sc0" in hints or "RETURN" in hints.get("th", "")
        if (word := name.removesuffix("_x2")) in _ATOMICS:
            name = _ATOMICS[word] + ("32" if word == name else "64")
    row = machine.library.row(f"atomic_{name}")
    words = 2 if row.result.endswith("64") else 1

    is_in_place = space in ("buffer", "s", "s_buffer")
    outputs = [operands[0] if is_in_place else operands.pop(0)] if returns else []
    data, address = _data_and_address(space, operands)
    if len(data) < len(row.inputs) - 1:  # the value to compare with follows the new one
        data.append(data[0].word(words, words))
    elif found["name"].startswith("cmpst_"):
        data.reverse()
    step = _addressed(machine, instruction, Kind.UPDATE, space, address)
    step = step._replace(
        inputs=[*step.inputs, *data], outputs=outputs, size=4 * words, detail=row.operation
    )
    step = step._replace(flags=step.flags | Flag.SWAPS * name.startswith("cmpswap"))
    yield step if returns else _with_no_result(machine, step)


_PARTS = "(?P<parts>2st64|2|_2addr_stride64|_2addr)?"

LOWERINGS: dict[str, Lowering] = {
    rf"{_SPACE}_(?:load|read){_PARTS}(?P<to_lds>_lds)?_(?P<type>\w+?)(?:_tr_b(?P<transposed>4|8|16))?": _load,
    rf"{_SPACE}_(?:store|write){_PARTS}_(?P<type>\w+)": _store,
    rf"{_SPACE}_atomic_(?P<name>\w+)": _atomic,
    r"(?P<space>ds)_(?P<name>\w+)": _atomic,
}
