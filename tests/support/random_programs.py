"""Seeded programs of C that mean the same on a GPU and on the host, to the last bit.

Each of 128 threads works out the same list of expressions. Some of their inputs are the same in a
whole workgroup, so that the scalar unit gets work too.
"""

import random

import numpy as np

THREADS, GROUPS, INPUTS = 64, 2, 4
INTEGERS = ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64")
REALS = ("f16", "bf16", "f32", "f64")
PAIRS = ("i16", "u16", "f16", "f32")
_SCALARS = (*INTEGERS, *REALS)

# A letter stands for an expression: T of the same type, I of any integer, R of any float, C for a
# condition and K for a constant. `t` is the type, and `bits` its size.
_OF_ANY = [
    "{T} + {T}",
    "{T} - {T}",
    "{T} * {T}",
    "{T} * {T} + {T}",
    "-{T}",
    "{T} + {K}",
    "{T} * {K}",
]
_OF_SCALARS = [*_OF_ANY, "{C} ? {T} : {T}", "{I}", "{K} - {T}", "CHOOSE({t}, {I}, {T}, {T}, {K})"]
_ORDER = ["MIN({T}, {T})", "MAX({T}, {T})", "MIN(MAX({T}, {T}), {T})", "MAX(MAX({T}, {T}), {T})"]
_OF_BITS = [
    *_ORDER, "{T} & {T}", "{T} | {T}", "{T} ^ {T}", "~{T}", "{T} & ~{T} | {T}", "{T} & {K}",
    "{T} << ({T} & {bits} - 1)", "{T} >> ({T} & {bits} - 1)", "{T} >> {shift}", "{T} << {shift} | {T}",
    "({T} << {shift}) + {T}", "{T} >> {shift} & {mask}", "__builtin_elementwise_add_sat({T}, {T})",
    "__builtin_elementwise_sub_sat({T}, {T})", "MIN(MAX({T}, {K}), {K})",
]  # fmt: skip
# Two forms have 32 bits because clang 22 is wrong otherwise: `clzg(x, -1)` for 8 bits, and the sum
# with a product of masked values for 64, where it drops the masks.
_OF_INTEGERS = [
    *_OF_SCALARS, *_OF_BITS, "{T} / DIVISOR({T})", "{T} % DIVISOR({T})", "{T} / {odd}", "{T} % {odd}",
    "{C}", "{T} + {C}", "({t})WHOLE({R}, {bits} - 2)", "__builtin_popcountg((u{bits}){T})",
    "__builtin_clzg((u{bits}){T}, {bits})", "__builtin_clzg((u32){T}, -1)",
    "__builtin_ctzg((u{bits}){T}, {bits})",
    "__builtin_bitreverse{bits}({T})", "__builtin_rotateleft{bits}({T}, {I})", "__builtin_bswap32({I})",
    "(__int128){T} * {T} >> {bits}", "(u32)({I} & 0xFFFFFF) * (u32)({I} & 0xFFFFFF) + (u32){T}",
    "(i64)(i32){I} * (i32){I} + {T}",
    "(u64)(u32){I} * (u32){I} + {T}", "{T} < 0 ? -{T} : {T}", "LOOP({t}, {I}, {T}, {T})", "called({I}, {I})",
    "IN_MEMORY({t}, {I}, {I}, {T})",
]  # fmt: skip
_OF_ANY_REAL = [
    "{T} / {T}", "FMA({T}, {T}, {T})", "FMA(-{T}, {T}, {K})", "ABS({T}) + {T}", "-ABS({T}) * {T}",
    *(f"{each} + 0" for each in _ORDER), "MIN(MAX({T} * {T}, ({t})0), ({t})1) + 0",
]  # fmt: skip
_OF_REALS = [
    *_OF_SCALARS, *_OF_ANY_REAL, "(f32){R}", "__builtin_elementwise_sqrt({T})", "LOOP({t}, {I}, {T}, {T})",
    *(f"__builtin_elementwise_{name}({{T}})" for name in ("floor", "ceil", "trunc", "rint", "round")),
    "__builtin_elementwise_maximum({T}, {T})", "__builtin_elementwise_minimum({T}, {T})",
    "__builtin_ldexpf({R}, (i8){I})", "__builtin_ldexp({R}, (i16){I})", "FMA((f32){R}, (f32){R}, (f32){R})",
]  # fmt: skip
_CONDITIONS = [
    *(f"{{T}} {sign} {{T}}" for sign in ("<", "<=", "==", "!=", ">", ">=")),
    "!({T} < {T})", "{T} > {K}", "({C} && {C})", "({C} | {C})", "({C} ^ {C})",
    "__builtin_isfpclass({R}, {classes})",
]  # fmt: skip
_CONSTANTS = {
    "integer": ["0", "1", "-1", "7", "-16", "64", "65", "255", "1000", "-77777",
                "0x12345678", "0x123456789A"],
    "real": ["0.5", "1.0", "-2.0", "4.0", "3.0", "0.15915494309189535", "0.1", "-1000.0", "1e-6"],
}  # fmt: skip

_HEAD = """
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max
#define ABS __builtin_elementwise_abs
#define FMA __builtin_elementwise_fma
#define DIVISOR(value) ({ auto d = value; d == 0 || d == (typeof(d))-1 ? 3 : d; })
#define WHOLE(value, bits) ({ f32 r = value; r >= 0 && r < (f32)(1l << (bits)) ? r : 1; })
#define CHOOSE(type, n, ...) \\
  ({ VECTOR(type, 16) v = {__VA_ARGS__, __VA_ARGS__, 5, 6, 7, __VA_ARGS__}; v[n & 15]; })
#define LOOP(type, n, first, step) ({ type s = first, t = step; \\
  _Pragma("nounroll") for (u32 k = n & 7; k; k--) { s = s * t + (type)k; if (k == 2 && s < t) break; } s; })
#define IN_MEMORY(type, n, m, value) ({ volatile type a[8] = {1, 2, 3}; a[n & 7] = value; a[m & 7]; })
#define BITS(real, type, value) ({ real r = value; r != r ? 1 : AS(type, r); })
__attribute__((noinline)) static u32 called(u32 a, u64 b) { return a % 3 ? a + (b >> 7) : b * a; }
"""
_ON_A_GPU = """
KERNEL program(GLOBAL const u64 *restrict in, GLOBAL u64 *restrict out) {
  body(in, out, GROUP, GROUP * 64 + THREAD);
}
"""
_ON_THE_HOST = """
f32 __truncsfbf2(f32 value) {  // in the low half of its result, or it would call itself
  u32 bits = AS(u32, value);
  return AS(f32, value != value ? 0x7FC0 : bits + 0x7FFF + (bits >> 16 & 1) >> 16);
}
f16 __truncdfhf2(f64 value) {  // through the f32 whose last bit is set if that is inexact
  volatile f32 near = value;
  u32 bits = AS(u32, (f32)near);
  if (near != value && near - near == 0) bits = bits - (ABS((f64)near) > ABS(value)) | 1;
  return AS(f32, bits);
}
void program(const u64 *in, u64 *out) { for (u32 id = 0; id < 128; id++) body(in, out, id / 64, id); }
"""


class Program:
    def __init__(self, seed, length):
        self._random = random.Random(seed)
        self.inputs = _inputs(np.random.default_rng(seed))
        self.results = [self._result() for _ in range(length)]
        lines = ["static inline void body(const u64 *in, u64 *out, u32 group, u32 id) {"]
        for at, (kind, number) in enumerate((kind, n) for kind in _SCALARS for n in range(INPUTS)):
            for prefix, place in (("own", "id"), ("shared", "group")):
                lines.append(
                    f"{kind} {prefix}_{kind}_{number} = *(const {kind} *)&in[{at} * 128 + {place}];"
                )
        lines += [f"out[{at} * 128 + id] = {text};" for at, text in enumerate(self.results)]
        body = _HEAD + "\n".join([*lines, "}"])
        self.for_a_gpu, self.for_the_host = body + _ON_A_GPU, body + _ON_THE_HOST

    def _result(self):
        self._shares = self._random.choice([0.1, 0.1, 1])
        depth = self._random.choice([1, 2, 2, 3])
        if self._random.random() < 0.15:
            kind = self._random.choice(PAIRS)
            # For gfx11, clang 22 loses the uniform half of some pairs whose other half is not.
            self._shares = int(self._shares)
            pair = self._pair(kind, depth)
            return f"({{ auto p = {pair}; (u32){_bits(kind, 'p.x')} | (u64){_bits(kind, 'p.y')} << 32; }})"
        kind = self._random.choice([*_SCALARS, "i32", "u32", "f32", "f16"])
        return _bits(kind, self._value(kind, depth))

    def _value(self, kind, depth):
        if depth == 0:
            prefix = "shared" if self._random.random() < self._shares else "own"
            return f"{prefix}_{kind}_{self._random.randrange(INPUTS)}"
        forms = _OF_INTEGERS if kind in INTEGERS else _OF_REALS
        return f"(({kind})({self._filled(self._random.choice(forms), kind, depth)}))"

    def _pair(self, kind, depth):
        vector = f"VECTOR({kind}, 2)"
        if depth == 0:
            return f"(({vector}){{{self._value(kind, 0)}, {self._value(kind, 0)}}})"
        forms = [*_OF_ANY, "{T}.yx * {T}.xx", *(_OF_BITS if kind in INTEGERS else _OF_ANY_REAL)]
        own = {"T": lambda: self._pair(kind, depth - 1), "t": lambda: vector}
        own["K"] = lambda: f"(({vector}){self._constant(kind)})"
        return f"({self._filled(self._random.choice(forms), kind, depth, own)})"

    def _constant(self, kind):
        return f"(({kind}){self._random.choice(_CONSTANTS['integer' if kind in INTEGERS else 'real'])})"

    def _filled(self, form, kind, depth, own=()):
        chance = self._random
        bits = int(kind.lstrip("bfiu"))

        def below(kind):
            return self._value(kind, chance.randrange(depth))

        def integer():
            """Only one of 16 bits is sure to be rounded once on its way to a 16-bit float."""
            return below(chance.choice(INTEGERS[:4] if kind in ("f16", "bf16") else INTEGERS))

        def condition():
            forms = _CONDITIONS if depth > 1 else _CONDITIONS[:8]
            return f"({self._filled(chance.choice(forms), chance.choice(_SCALARS), max(1, depth - 1))})"

        makers = {
            "T": lambda: below(kind),
            "I": integer,
            "R": lambda: below(chance.choice(REALS)),
            "C": condition,
            "K": lambda: self._constant(kind),
            "t": lambda: kind,
            "bits": lambda: bits,
            "shift": lambda: chance.choice([chance.randrange(bits), bits // 2, bits // 4]),
            "mask": lambda: chance.choice([15, 255, 0x3FF]),
            "odd": lambda: chance.choice([3, 7, 10, 101]),
            "classes": lambda: chance.randrange(256) << 2 | 3 * chance.randrange(2),
            **dict(own),
        }
        text = form.format_map(_Fresh(makers))
        if kind in ("f16", "bf16"):
            text = text.replace("__builtin_ldexp(", "(f32)__builtin_ldexp(")
        return text


class _Fresh(dict):
    """Each use of a letter is another expression."""

    def __getitem__(self, letter):
        return super().__getitem__(letter)()


def _bits(kind, value):
    return (
        f"BITS({kind}, u{kind.lstrip('bf')}, {value})"
        if kind in REALS
        else f"(u{kind[1:]})({value})"
    )


def _inputs(chance):
    """Half are of a usual size. The others have any bits, or are at the ends of their type."""
    rows = []
    for kind in _SCALARS:
        bits = int(kind.lstrip("bfiu"))
        shape = (INPUTS, THREADS * GROUPS)
        codes = chance.integers(0, 1 << bits, shape, np.uint64)
        top = 1 << bits - 1
        if kind in INTEGERS:
            usual = chance.integers(-40, 300, shape).astype(np.uint64)
            ends = [0, 1, top - 1, top, 2 * top - 1]
        else:
            mantissa = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}[kind]
            infinity = top - (1 << mantissa)
            stored = 32 if kind == "bf16" else bits
            usual = chance.normal(0, 4, shape).astype(f"f{stored // 8}").view(f"u{stored // 8}")
            usual = usual.astype(np.uint64) >> (stored - bits)
            ends = [0, top, 1, 1 << mantissa, infinity - 1, infinity, top | infinity, top - 1]
            is_a_nan = codes % top > infinity
            codes[is_a_nan] = top - 1  # a signalling one may be quieted, or not
        choice = chance.integers(0, 6, shape)
        ends = chance.choice(np.array(ends, np.uint64), shape)
        rows.append(np.where(choice < 3, usual, np.where(choice < 5, codes, ends)))
    return np.concatenate(rows)
