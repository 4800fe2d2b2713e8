"""Lower the instructions that map to one row of the tables. This is the default family."""

import re
from collections.abc import Iterator

from krepro.engines.machine.instructions import lanes
from krepro.engines.machine.instructions.machine import (
    SCC,
    SPARE_SGPR,
    SPARE_VGPR,
    Lowering,
    Machine,
)
from krepro.engines.machine.instructions.names import row_name
from krepro.engines.machine.instructions.syntax import Instruction, ParsedOperand, width_of
from krepro.engines.machine.native.library import Row
from krepro.engines.machine.native.steps import (
    NOTHING,
    Flag,
    Meaning,
    NotModelledError,
    Operand,
    Source,
    Step,
    constant,
)

# A predicate's number has a bit for each outcome for which it holds: less, equal, greater and unordered.
_FLOAT_PREDICATES = "f lt eq le gt lg ge o u nge nlg ngt nle neq nlt tru".split()
_PREDICATES = {name: number for number, name in enumerate(_FLOAT_PREDICATES)}
_PREDICATES |= {"ne": _PREDICATES["lg"], "t": _PREDICATES["tru"]}
_COMPARISON = re.compile(r"v_cmp_(?!class)([a-z]+)_(\w+)")
_REVERSED = re.compile(r"(?<=^v_sub)(b?)rev")
_WITH_A_SIGNED_CONSTANT = re.compile(r"s_\w+k_(\w+_)?i32")
_RELATIVE_MOVE = re.compile(r"[sv]_movrel(?P<source>s?)(?P<destination>d?)_")
# These rows are a single operation of the host, which can therefore round them in any mode.
_EXACTLY_ROUNDED = re.compile(r"v_(add|sub|mul|fma)_f(32|64)")
# These conversions always round towards zero, whatever the mode.
_TRUNCATING = re.compile(r"v_cvt_([iu](16|32)_f(16|32|64)|pkrtz_f16_f32|pk_[iu]16_f32)")

# The fields that SDWA can select, each as its first bit and its size.
_FIELDS = {"DWORD": (0, 32), "WORD_0": (0, 16), "WORD_1": (16, 16)}
_FIELDS |= {f"BYTE_{number}": (8 * number, 8) for number in range(4)}


def find_row(machine: Machine, name: str, instruction: Instruction) -> tuple[Row, Flag]:
    """Return the row with this name and the flags for its step, after taking the modifier `clamp`.

    For a float, `clamp` is a flag. An integer instruction that saturates has a row of its own.
    """
    row = machine.library.row(name)
    is_right_in_every_mode = _EXACTLY_ROUNDED.fullmatch(name) or _TRUNCATING.fullmatch(name)
    flags = Flag.FOLLOWS_ROUNDING_MODE if is_right_in_every_mode else Flag.NONE
    if row.result_type.startswith(("F", "BF")):
        if instruction.take_flag("clamp"):
            flags |= Flag.CLAMPS
    elif f"{name}_clamp" in machine.library.rows and instruction.take_flag("clamp"):
        row = machine.library.row(f"{name}_clamp")
    return row, flags


def take_sdwa_field(instruction: Instruction, modifier: str) -> tuple[int, int]:
    """Take a modifier such as `src0_sel`, and return the first bit and the size of what it selects."""
    return _FIELDS[instruction.modifiers.pop(modifier, "DWORD")]


def read_half(machine: Machine, parsed: ParsedOperand, row_type: str, half: int) -> Operand:
    """Return the low (0) or the high (1) half of an operand as an input of a 16-bit type."""
    operand = parsed.read_as(row_type).field(16 * half, 16)
    if machine.chip.is_cdna5 and row_type == "BF16" and isinstance(parsed.value, float):
        # An inline constant is an f32 there, so only its high half is the bf16. LLVM 22 gets this wrong.
        return operand._replace(constant=parsed.read_as("F32").constant)
    return operand


def lower_dual(machine: Machine, first: Instruction, second: Instruction) -> list[Step]:
    """Lower the two halves of a dual instruction, each of which is one step with no carry."""
    halves = []
    for instruction in (first, second):
        (step,) = _lower_row(machine, instruction)
        halves.append(step._replace(outputs=step.outputs[:1]))
    return machine.in_parallel(*halves)


def _lower_row(machine: Machine, instruction: Instruction, _: object = None) -> Iterator[Step]:
    """Lower an instruction whose mnemonic names a row of the tables."""
    mnemonic = instruction.name
    name, is_reversed = _REVERSED.subn(r"\1", row_name(mnemonic, machine.chip.major))
    name, fixed_inputs = _split_off_fixed_inputs(machine, name, instruction)
    row, flags = find_row(machine, name, instruction)

    operands = list(instruction.operands)
    halves = instruction.take_numbers("op_sel", [0])  # for the inputs, and then for the output
    writes_exec = mnemonic.startswith("v_cmpx")
    if mnemonic.startswith(("s_cmp", "s_bitcmp")):
        operands.insert(0, ParsedOperand(SCC))
    elif writes_exec and machine.chip.major >= 10:
        operands.insert(0, ParsedOperand(machine.exec))
        halves.append(0)
    if _WITH_A_SIGNED_CONSTANT.match(mnemonic):
        operands[-1] = ParsedOperand(operands[-1].signed_16_bits)

    output = _output(machine, instruction, operands.pop(0), row, is_high=bool(halves.pop()))
    carry = NOTHING
    if row.has_carry:
        carry = SCC if _is_scalar(instruction) else operands.pop(0).untyped
    input_types = row.input_types[: len(row.input_types) - len(fixed_inputs)]
    if len(operands) > len(input_types):
        raise NotModelledError
    for row_type in input_types[len(operands) :]:
        operands.append(_implied_input(machine, instruction, row_type, output))
    inputs = []
    for index, (parsed, row_type) in enumerate(zip(operands, input_types, strict=True)):
        is_high = index < len(halves) and halves[index] == 1
        inputs.append(_input(machine, instruction, index, parsed, row_type, is_high=is_high))

    if relative := _RELATIVE_MOVE.match(mnemonic):
        inputs[0] = inputs[0]._replace(is_indexed=bool(relative["source"]))
        output = output._replace(is_indexed=bool(relative["destination"]))
    active = NOTHING if _is_scalar(instruction) else machine.exec
    if instruction.encoding.endswith("_dpp"):
        moves, inputs[0], active = lanes.fetch_through_dpp(machine, instruction, inputs[0])
        yield from moves
    if is_reversed:
        inputs[:2] = inputs[1], inputs[0]

    step = row.step(output, [*inputs, *fixed_inputs], active)
    factor = instruction.take_number("mul", 1) / instruction.take_number("div", 1)
    yield step._replace(outputs=[*step.outputs, carry], flags=flags, factor=factor)
    if writes_exec and machine.chip.major < 10:  # It writes both EXEC and the mask that it names.
        yield machine.move(machine.exec, output)


def _is_scalar(instruction: Instruction) -> bool:
    return instruction.name.startswith(("s_", "v_s_"))


def _split_off_fixed_inputs(
    machine: Machine, name: str, instruction: Instruction
) -> tuple[str, list[Operand]]:
    """Return the row's name, and the last inputs that it takes from the mnemonic or from a modifier."""
    comparison = _COMPARISON.fullmatch(name)
    if comparison and comparison[1] in _PREDICATES:
        return f"v_cmp_{comparison[2]}", [constant(_PREDICATES[comparison[1]])]
    if name.startswith("v_bitop3"):
        return name, [constant(instruction.take_number("bitop3"))]
    if name == "v_bitop2_b32":
        return "v_bitop3_b32", [constant(0), constant(instruction.take_number("bitop3"))]
    if re.fullmatch(r"v_dot\d_i32_iu\d", name):
        first_has_sign, second_has_sign, _ = instruction.take_numbers("neg_lo", [0, 0, 0])
        return name, [constant(first_has_sign | second_has_sign << 1)]
    if name == "v_dot2_f32_f16" and machine.chip.flushes_in_products:
        return f"{name}_gfx90a", []
    return name, []


def _implied_input(
    machine: Machine, instruction: Instruction, row_type: str, output: Operand
) -> ParsedOperand:
    """Return an input that the text leaves out: the condition code, or the destination's old value."""
    if row_type != "MASK":
        return ParsedOperand(output._replace(keeps_rest=False))
    return ParsedOperand(SCC if _is_scalar(instruction) else machine.vcc)


def _input(
    machine: Machine,
    instruction: Instruction,
    index: int,
    parsed: ParsedOperand,
    row_type: str,
    *,
    is_high: bool,
) -> Operand:
    """Return input number `index`, with the part of it that SDWA or `op_sel` selects."""
    if row_type == "B64" and instruction.name.endswith("_f64"):
        # The row wants bits, but a literal is still the high word of a float.
        return parsed.read_as("F64")._replace(meaning=Meaning.BITS)
    operand = parsed.read_as(row_type)
    shift, bits = take_sdwa_field(instruction, f"src{index}_sel")
    if bits < 32:
        return operand.field(shift, bits)
    if is_high and operand.bits != 16:
        raise NotModelledError("with op_sel")
    if is_high or (row_type == "BF16" and operand.source == Source.CONSTANT):
        return read_half(machine, parsed, row_type, int(is_high))
    return operand._replace(extends_sign=False)


def _output(
    machine: Machine, instruction: Instruction, parsed: ParsedOperand, row: Row, *, is_high: bool
) -> Operand:
    """Return the destination, with the part of it that SDWA, `op_sel` or a 16-bit result writes."""
    output = parsed.untyped
    if output.source == Source.ABSENT:
        return output._replace(words=0)
    if instruction.encoding == "_sdwa":
        unused_bits = instruction.modifiers.pop("dst_unused", "")
        shift, bits = take_sdwa_field(instruction, "dst_sel")
        output = output.field(shift, bits, keeps_rest="PRESERVE" in unused_bits)
        return output._replace(extends_sign="SEXT" in unused_bits)
    if width_of(row.result_type) != 16 or _is_scalar(instruction):
        if is_high:
            raise NotModelledError("with op_sel")
        return output
    if _clears_the_high_half(machine, instruction):
        return output
    return output.field(16 if is_high else output.shift, 16, keeps_rest=True)


def _clears_the_high_half(machine: Machine, instruction: Instruction) -> bool:
    """Return whether an instruction with a 16-bit result writes its whole register.

    All do on gfx8, and none from gfx10 on. On gfx9, those with a short encoding and the legacy forms do,
    except `v_mac_f16`.
    """
    if machine.chip.major == 9 and not instruction.name.startswith("v_mac_f16"):
        return bool(instruction.encoding) or "_legacy_" in instruction.name
    return machine.chip.major == 8


def _lower_save_exec(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower an operation on EXEC that also saves EXEC's old value (`saveexec`) or its new one."""
    saved, given = instruction.operands
    operation, form, width = match.groups()
    active = machine.exec._replace(words=int(width) // 32)
    before = SPARE_SGPR._replace(words=active.words)
    name = row_name(f"s_{operation}_b{width}", machine.chip.major)
    step = machine.scalar(name, active, given.read_as(f"U{width}"), active)
    yield machine.move(before, active)
    yield step._replace(outputs=[*step.outputs, SCC])
    yield machine.move(saved.untyped, before if form == "saveexec" else active)


def _lower_swap(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    first, second = (parsed.untyped._replace(keeps_rest=True) for parsed in instruction.operands)
    yield machine.move(SPARE_VGPR, first, machine.exec)
    yield machine.move(first, second, machine.exec)
    yield machine.move(second, SPARE_VGPR, machine.exec)


LOWERINGS: dict[str, Lowering] = {
    r"s_(\w+)_(saveexec|wrexec)_b(32|64)": _lower_save_exec,
    r"v_swap_b(16|32)": _lower_swap,
    r"[sv]_\w+": _lower_row,
}
