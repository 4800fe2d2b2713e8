"""Turn a kernel's LLVM IR into a module that the host runs. The arithmetic is left untouched."""

import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence

from krepro.numerics.engines import CannotRunError
from krepro.numerics.engines.ir.convergence import MEETING, with_sites
from krepro.numerics.engines.ir.intrinsics import stand_in

_NAME = r'(?:"[^"]*"|[\w.$-]+)'
_LDS_VARIABLE = re.compile(
    rf"^(@{_NAME}) = .*?addrspace\(3\) global (.+?)(?: undef| poison)?(?:, align (\d+).*)?$", re.M
)
_DECLARATION = re.compile(r'^declare (.*?)@"?([\w.$-]+)"?\((.*)\).*$', re.M)
_KERNEL = re.compile(r'^define .*?amdgpu_kernel .*?@"?([\w.$-]+)"?\((.*)', re.M)
_TYPE = re.compile(
    r"<\{.*\}>|\{.*\}|\[.*\]|<\d+ x \w+>|\b(?:void|ptr|i\d+|half|bfloat|float|double)\b"
)
_SCALAR_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "ptr": 8, "void": 0}
_FLOAT_LITERAL = re.compile(
    r"(?<![\w.%@\"!$-])(f0x[0-9A-F]+|[-+]?\d+\.\d+(?:e[-+]?\d+)?|[-+](?:inf|[qs]?nan))(?![\w.\"])"
)
_FLOAT_TYPE = re.compile(r"\b(half|bfloat|float|double)\b")
_GPU_ONLY = [
    (r"^(target (datalayout|triple)|source_filename|!llvm\.module\.flags) .*|^\s*fence .*", ""),
    (r"^(attributes #\d+ = ).*", r"\1{ nounwind }"),
    (r'"target-(cpu|features)"="[^"]*"| syncscope\("[^"]*"\)|\bamdgpu_kernel | inreg\b', ""),
    (r",? addrspace\(\d+\)(?=,? !|$)| addrspace\(\d+\)", ""),
    (r"\baddrspacecast\b", "bitcast"),
    (r'@"?__ocml_(exp|exp2|log|log2|sin|cos|tanh|erf|sqrt)_f32"?', r"@\1f"),
]
_HOST_MATH = re.compile(r"(exp|exp2|log|log2|sin|cos|tanh|erf|sqrt)f")


def translate(
    ir: str, offsets: Mapping[str, Sequence[int]], place_in_lds: Callable[[str, int], int]
) -> str:
    """`offsets` are each kernel's argument offsets; `place_in_lds` gives a variable an address.

    Each kernel gains an entry point, `krepro_enter_<symbol>(ptr arguments)`.
    """
    if re.search(r"\basm (sideeffect |alignstack )*\"", ir):
        raise CannotRunError("it holds inline assembly")
    if re.search(r"addrspace\([79]\)", ir):
        raise CannotRunError("it uses buffer fat pointers")
    ir = _move_lds(ir, place_in_lds)
    # A buffer resource keeps its real 128 bits.
    ir = re.sub(r"ptr addrspace\(8\)( (readonly|writeonly|nocapture|captures\(\w+\)))*", "i128", ir)
    entries = [_entry(kernel[1], kernel[2], offsets) for kernel in _KERNEL.finditer(ir)]
    ir = "\n".join([ir, *entries])
    for pattern, replacement in _GPU_ONLY:
        ir = re.sub(pattern, replacement, ir, flags=re.M)
    return _replace_intrinsics("\n".join(map(_portable_floats, ir.split("\n"))))


def _move_lds(ir: str, place: Callable[[str, int], int]) -> str:
    for variable in list(_LDS_VARIABLE.finditer(ir)):
        address = place(variable[1].strip('@"'), _size_of(variable[2]))
        uses = re.escape(variable[1]) + r"(?![\w.$-])"
        ir = re.sub(uses, f"inttoptr (i64 {address} to ptr)", ir.replace(variable[0], ""))
    return ir


def _size_of(kind: str) -> int:
    element = re.sub(r"[\[\]<>]|\d+ x ", "", kind).strip()
    if re.fullmatch(r"i\d+", element):
        element_bytes = (int(element[1:]) + 7) // 8
    elif element in _SCALAR_BYTES:
        element_bytes = _SCALAR_BYTES[element]
    else:
        raise CannotRunError(f"it uses the type {kind} where only numbers and arrays are known")
    return element_bytes * math.prod(int(count) for count in re.findall(r"(\d+) x ", kind))


def _parameters(text: str) -> list[str]:
    """Split at the top-level commas, up to the closing parenthesis."""
    parameters = [""]
    depth = 0
    for character in text:
        depth += (character in "([{<") - (character in ")]}>")
        if depth < 0:
            break
        if character == "," and depth == 0:
            parameters.append("")
        else:
            parameters[-1] += character
    return [parameter for parameter in parameters if parameter.strip()]


def _type_in(text: str) -> str:
    found = _TYPE.search(re.sub(r"\brange\([^)]*\)", "", text))
    if found is None:
        raise CannotRunError(f"it passes a named type by value: {text.strip()}")
    return found[0]


def _entry(symbol: str, parameter_text: str, offsets: Mapping[str, Sequence[int]]) -> str:
    parameters = _parameters(parameter_text)
    if len(parameters) != len(offsets.get(symbol, ())):
        raise CannotRunError(f"the IR and the object disagree about the arguments of {symbol}")
    lines = [f'define void @"krepro_enter_{symbol}"(ptr %arguments) {{']
    values = []
    for number, (parameter, offset) in enumerate(zip(parameters, offsets[symbol], strict=True)):
        lines.append(f"  %at{number} = getelementptr i8, ptr %arguments, i64 {offset}")
        if "byref(" in parameter:
            values.append(f"ptr %at{number}")
        else:
            lines.append(f"  %value{number} = load {_type_in(parameter)}, ptr %at{number}, align 1")
            values.append(f"{_type_in(parameter)} %value{number}")
    return "\n".join(
        [*lines, f'  call void @"{symbol}"({", ".join(values)}) noinline', "  ret void", "}"]
    )


def _portable_floats(line: str) -> str:
    """FlyDSL's LLVM prints constants in forms that the older clang does not read."""

    def respell(literal: re.Match[str]) -> str:
        kinds = _FLOAT_TYPE.findall(line, 0, literal.start())
        if not kinds:
            return literal[0]
        kind = kinds[-1]
        text = literal[0]
        if text.startswith("f0x") and kind != "float":
            return {"half": "0xH", "bfloat": "0xR", "double": "0x"}[kind] + text[3:]
        if text.startswith("f0x"):
            (value,) = struct.unpack(">f", bytes.fromhex(text[3:]))
        else:
            value = float(re.sub("[qs]nan", "nan", text))
        if kind == "half":
            return "0xH" + struct.pack(">e", value).hex().upper()
        if kind == "bfloat":
            (bits,) = struct.unpack(">I", struct.pack(">f", value))
            return f"0xR{(bits + 0x7FFF + (bits >> 16 & 1)) >> 16:04X}"
        if kind == "float":
            (value,) = struct.unpack("f", struct.pack("f", value))
        return "0x" + struct.pack(">d", value).hex().upper()

    return _FLOAT_LITERAL.sub(respell, line)


def _replace_intrinsics(ir: str) -> str:
    functions: set[str] = set()
    unknown: list[str] = []

    def define(declaration: re.Match[str]) -> str:
        result, name, parameters = declaration.groups()
        if not name.startswith("llvm.amdgcn."):
            if not (name.startswith("llvm.") or _HOST_MATH.fullmatch(name)):
                unknown.append(name)
            return declaration[0]
        known = stand_in(name.removeprefix("llvm.amdgcn."))
        if known is None:
            unknown.append(name)
            return ""
        if known.function:
            functions.add(known.function)
        kinds = [_type_in(parameter) for parameter in _parameters(parameters)]
        return _shim(name.removeprefix("llvm."), _type_in(result), kinds, *known)

    ir = with_sites(ir)
    if MEETING in ir and f"llvm.{MEETING}" not in ir:
        ir += f"\ndeclare void @llvm.{MEETING}()\n"
    ir = _DECLARATION.sub(define, ir)
    if unknown:
        raise CannotRunError(f"it calls {', '.join(unknown)}")
    return ir + "".join(
        f"\ndeclare void @krepro_{name}(ptr, ptr, ptr, i32)" for name in sorted(functions)
    )


def _shim(
    name: str, result: str, kinds: list[str], function: str | None, constants: tuple[int, ...]
) -> str:
    """Pass everything through memory, so that one C signature serves every type.

    The constants follow the sizes of the result and of the first argument.
    """
    parameters = "".join(f", {kind} %a{number}" for number, kind in enumerate(kinds))
    head = f"define internal {result} @{name}(i32 %site{parameters}) noinline {{"
    if function is None:
        return f"{head}\n  ret void\n}}"
    sizes = [
        0 if kind.startswith("{") else _size_of(kind) for kind in (result, [*kinds, "void"][0])
    ]
    numbers = [*sizes, *map(int, constants)]
    lines = [
        f"@{name}.facts = private constant [{len(numbers)} x i32] [{', '.join(f'i32 {n}' for n in numbers)}]",
        head,
        "  %out = alloca [128 x i8], align 64",
        f"  %in = alloca [{len(kinds) + 1} x ptr]",
    ]
    for n, kind in enumerate(kinds):
        lines += [
            f"  %slot{n} = alloca {{ {kind}, i64 }}",
            f"  store i64 0, ptr %slot{n}, align 1",  # so that C can read any integer as 64 bits
            f"  store {kind} %a{n}, ptr %slot{n}",
            f"  %in{n} = getelementptr ptr, ptr %in, i32 {n}",
            f"  store ptr %slot{n}, ptr %in{n}",
        ]
    lines.append(f"  call void @krepro_{function}(ptr %out, ptr %in, ptr @{name}.facts, i32 %site)")
    if result == "void":
        return "\n".join([*lines, "  ret void", "}"])
    return "\n".join(
        [*lines, f"  %result = load {result}, ptr %out", f"  ret {result} %result", "}"]
    )
