"""Instructions that are one row of the tables. Any that no other family claims is looked for there."""

import re
from collections.abc import Iterator

from krepro.engines.machine.instructions import (
    SCC,
    SPARE_SGPR,
    SPARE_VGPR,
    Lowering,
    Machine,
    lanes,
)
from krepro.engines.machine.instructions.chips import Generation
from krepro.engines.machine.instructions.names import row_name
from krepro.engines.machine.instructions.syntax import Instruction, Written, width_of
from krepro.engines.machine.native.library import Row
from krepro.engines.machine.native.steps import (
    NOTHING,
    Flag,
    MissingError,
    Operand,
    Source,
    Step,
    constant,
)

# A bit for each outcome for which it holds: less, equal, greater and unordered.
_PREDICATES = {name: bits for bits, name in enumerate(
    "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru".split()
)} | {"ne": 0b0101, "t": 0b1111}  # fmt: skip
_COMPARISON = re.compile(r"v_cmp_(?!class)([a-z]+)_(\w+)")
_FIELDS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)}
_FIELDS |= {f"BYTE_{number}": (8 * number, 8) for number in range(4)}


def one_row(machine: Machine, instruction: Instruction, _: object = None) -> Iterator[Step]:
    mnemonic = instruction.name
    is_scalar = mnemonic.startswith(("s_", "v_s_"))
    name, is_reversed = re.subn(r"(?<=^v_sub)(b?)rev", r"\1", row_name(mnemonic))
    name, fixed_inputs = _with_fixed_input(machine, name, instruction)
    row, flags = with_clamp(machine, name, instruction)

    written = list(instruction.operands)
    halves = instruction.numbers("op_sel", [0])  # of the inputs, and then of the output
    if mnemonic.startswith(("s_cmp", "s_bitcmp")):
        written.insert(0, Written(SCC))
    elif mnemonic.startswith("v_cmpx") and machine.chip.is_rdna:
        written.insert(0, Written(machine.exec))
        halves.append(0)
    if re.match(r"s_\w+k_(\w+_)?i32", mnemonic):  # its constant has 16 bits and a sign
        written[-1] = Written((written[-1].integer + 0x8000) % 0x10000 - 0x8000)
    output = _output(machine, instruction, written.pop(0), row, is_high=bool(halves.pop()))
    carry = (SCC if is_scalar else written.pop(0).plain) if row.carries else NOTHING

    # What is not written out is the condition code, or else the destination's old value.
    kinds = row.inputs[: len(row.inputs) - len(fixed_inputs)]
    for kind in kinds[len(written) :]:
        unwritten = output if kind != "MASK" else SCC if is_scalar else machine.vcc
        written.append(Written(unwritten._replace(keeps_rest=False)))
    if len(written) > len(kinds):
        raise MissingError
    inputs = [
        _input(instruction, at, written[at], kind, is_high=halves[at : at + 1] == [1])
        for at, kind in enumerate(kinds)
    ]
    if moved := re.match(r"[sv]_movrel(s?)(d?)_", mnemonic):
        inputs[0] = inputs[0]._replace(is_indexed=bool(moved[1]))
        output = output._replace(is_indexed=bool(moved[2]))

    active = NOTHING if is_scalar else machine.exec
    if instruction.encoding.endswith("_dpp"):
        moves, inputs[0], active = lanes.through_dpp(machine, instruction, inputs[0])
        yield from moves
    if is_reversed:
        inputs[:2] = inputs[1], inputs[0]
    step = row.step(output, [*inputs, *fixed_inputs], active)
    factor = instruction.number("mul", 1) / instruction.number("div", 1)
    yield step._replace(outputs=[*step.outputs, carry], flags=flags, factor=factor)
    if mnemonic.startswith("v_cmpx") and not machine.chip.is_rdna:
        yield machine.move(machine.exec, output)


def with_clamp(machine: Machine, name: str, instruction: Instruction) -> tuple[Row, int]:
    """A row, and its step's flags. An integer that saturates has a row of its own."""
    row = machine.library.row(name)
    if row.result.startswith("F"):
        return row, Flag.CLAMPS * instruction.flag("clamp")
    if f"{name}_clamp" in machine.library.rows and instruction.flag("clamp"):
        row = machine.library.row(f"{name}_clamp")
    return row, 0


def selected_field(instruction: Instruction, modifier: str) -> tuple[int, int]:
    """SDWA's choice of a byte or a half: its first bit, and how many."""
    return _FIELDS[instruction.modifiers.pop(modifier, "DWORD")]


def _with_fixed_input(
    machine: Machine, name: str, instruction: Instruction
) -> tuple[str, list[Operand]]:
    """Some rows take a part of the mnemonic, or a modifier, as their last input."""
    if (comparison := _COMPARISON.fullmatch(name)) and comparison[1] in _PREDICATES:
        return f"v_cmp_{comparison[2]}", [constant(_PREDICATES[comparison[1]])]
    if name.startswith("v_bitop3"):
        return name, [constant(instruction.number("bitop3"))]
    if re.fullmatch(r"v_dot\d_i32_iu\d", name):
        first, second, _ = instruction.numbers("neg_lo", [0, 0, 0])
        return name, [constant(first | second << 1)]
    if name == "v_dot2_f32_f16" and machine.chip.generation is Generation.GFX90A:
        return f"{name}_gfx90a", []
    return name, []


def _input(
    instruction: Instruction, at: int, written: Written, kind: str, *, is_high: bool
) -> Operand:
    if kind == "B64" and instruction.name.endswith("_f64"):
        return written.read_as("F64")._replace(treatment=NOTHING.treatment)
    operand = written.read_as(kind)
    shift, bits = selected_field(instruction, f"src{at}_sel")
    if bits < 32:
        return operand.field(shift, bits)
    if is_high and operand.bits != 16:
        raise MissingError("with op_sel")
    return operand.field(16, 16) if is_high else operand._replace(extends_sign=False)


def _output(
    machine: Machine, instruction: Instruction, written: Written, row: Row, *, is_high: bool
) -> Operand:
    output = written.plain
    if output.source == Source.ABSENT:
        return output._replace(words=0)
    if instruction.encoding == "_sdwa":
        rest = instruction.modifiers.pop("dst_unused", "")
        output = output.field(
            *selected_field(instruction, "dst_sel"), keeps_rest="PRESERVE" in rest
        )
        return output._replace(extends_sign="SEXT" in rest)
    if width_of(row.result) != 16 or instruction.name.startswith(("s_", "v_s_")):
        if is_high:
            raise MissingError("with op_sel")
        return output
    # On gfx9, those that have a short encoding clear the other half.
    if not machine.chip.is_rdna and (instruction.encoding or "_legacy_" in instruction.name):
        return output
    return output.field(16 if is_high else output.shift, 16, keeps_rest=True)


def _save_exec(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    saved, given = instruction.operands
    operation, kind, width = found.groups()
    active = machine.exec._replace(words=int(width) // 32)
    before = SPARE_SGPR._replace(words=active.words)
    step = machine.scalar(
        row_name(f"s_{operation}_b{width}"), active, given.read_as(f"U{width}"), active
    )
    yield machine.move(before, active)
    yield step._replace(outputs=[*step.outputs, SCC])
    yield machine.move(saved.plain, before if kind == "saveexec" else active)


def _swap(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    one, other = (each.plain._replace(keeps_rest=True) for each in instruction.operands)
    for output, value in ((SPARE_VGPR, one), (one, other), (other, SPARE_VGPR)):
        yield machine.move(output, value, machine.exec)


def dual(machine: Machine, first: Instruction, second: Instruction) -> list[Step]:
    halves = (next(one_row(machine, each)) for each in (first, second))
    return machine.together(*(each._replace(outputs=each.outputs[:1]) for each in halves))


LOWERINGS: dict[str, Lowering] = {
    r"s_(\w+)_(saveexec|wrexec)_b(32|64)": _save_exec,
    r"v_swap_b(16|32)": _swap,
    r"[sv]_\w+": one_row,
}
