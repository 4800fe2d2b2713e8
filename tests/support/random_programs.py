"""Generate seeded C programs that give the same bits on a GPU and on the host.

Each of 128 threads computes the same list of random expressions. Some of the inputs are the same in a
whole workgroup, so that the scalar unit gets work too.
"""

import itertools
import random

import numpy as np

THREADS, GROUPS, INPUTS = 64, 2, 4
INTEGERS = ("i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64")
REALS = ("f16", "bf16", "f32", "f64")
PAIRS = ("i16", "u16", "f16", "f32")
_SCALARS = (*INTEGERS, *REALS)

# These are the forms of an expression. In them, T stands for an expression of the same type, I for
# one of any integer type, R for one of any float type, C for a condition and K for a constant. `t` is
# the type's name, and `bits` is its size.
_COMMON_FORMS = [
    "{T} + {T}",
    "{T} - {T}",
    "{T} * {T}",
    "{T} * {T} + {T}",
    "-{T}",
    "{T} + {K}",
    "{T} * {K}",
]
_SCALAR_FORMS = [
    *_COMMON_FORMS,
    "{C} ? {T} : {T}",
    "{I}",
    "{K} - {T}",
    "CHOOSE({t}, {I}, {T}, {T}, {K})",
]
_MIN_MAX_FORMS = [
    "MIN({T}, {T})",
    "MAX({T}, {T})",
    "MIN(MAX({T}, {T}), {T})",
    "MAX(MAX({T}, {T}), {T})",
]
_BIT_FORMS = [
    *_MIN_MAX_FORMS, "{T} & {T}", "{T} | {T}", "{T} ^ {T}", "~{T}", "{T} & ~{T} | {T}", "{T} & {K}",
    "{T} << ({T} & {bits} - 1)", "{T} >> ({T} & {bits} - 1)", "{T} >> {shift}", "{T} << {shift} | {T}",
    "({T} << {shift}) + {T}", "{T} >> {shift} & {mask}", "__builtin_elementwise_add_sat({T}, {T})",
    "__builtin_elementwise_sub_sat({T}, {T})", "MIN(MAX({T}, {K}), {K})",
]  # fmt: skip
# Two forms are limited to 32 bits, because clang 22 miscompiles them otherwise: `clzg(x, -1)` for 8
# bits, and the sum with a product of masked values for 64 bits, where it drops the masks.
_INTEGER_FORMS = [
    *_SCALAR_FORMS, *_BIT_FORMS, "{T} / DIVISOR({T})", "{T} % DIVISOR({T})", "{T} / {odd}", "{T} % {odd}",
    "{C}", "{T} + {C}", "({t})WHOLE({R}, {bits} - 2)", "__builtin_popcountg((u{bits}){T})",
    "__builtin_clzg(COUNTED((u{bits}){T}), {bits})", "__builtin_clzg((u32){T}, -1)",
    "__builtin_ctzg(COUNTED((u{bits}){T}), {bits})",
    "__builtin_bitreverse{bits}({T})", "__builtin_rotateleft{bits}({T}, {I})", "__builtin_bswap32({I})",
    "(__int128){T} * {T} >> {bits}", "(u32)({I} & 0xFFFFFF) * (u32)({I} & 0xFFFFFF) + (u32){T}",
    "(i64)(i32){I} * (i32){I} + {T}",
    "(u64)(u32){I} * (u32){I} + {T}", "{T} < 0 ? -{T} : {T}", "LOOP({t}, {I}, {T}, {T})", "called({I}, {I})",
    "IN_MEMORY({t}, {I}, {I}, {T})",
]  # fmt: skip
_REAL_AND_PAIR_FORMS = [
    "{T} / {T}", "FMA({T}, {T}, {T})", "FMA(-{T}, {T}, {K})", "ABS({T}) + {T}", "-ABS({T}) * {T}",
    *(f"{form} + 0" for form in _MIN_MAX_FORMS), "MIN(MAX({T} * {T}, ({t})0), ({t})1) + 0",
]  # fmt: skip
_REAL_FORMS = [
    *_SCALAR_FORMS, *_REAL_AND_PAIR_FORMS, "(f32){R}", "__builtin_elementwise_sqrt({T})",
    "LOOP({t}, {I}, {T}, {T})",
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
#ifdef __GFX8__  // clang 22 miscounts the bits of a uniform u64 that it moves to VGPRs late.
#define COUNTED(value) \\
  ({ auto given = value; u64 wide = given; __asm__("" : "+v"(wide)); (typeof(given))wide; })
#else
#define COUNTED(value) (value)
#endif
#define BITS(real, type, value) ({ real r = value; r != r ? 1 : AS(type, r); })
__attribute__((noinline)) static u32 called(u32 a, u64 b) { return a % 3 ? a + (b >> 7) : b * a; }
"""
_GPU_ENTRY = """
#ifndef RESERVES_VGPRS
KERNEL program(GLOBAL const u64 *restrict in, GLOBAL u64 *restrict out) {
  body(in, out, GROUP, GROUP * 64 + THREAD);
}
#else  // 224 VGPRs stay in use throughout, so that the others lie in two of gfx1250's banks.
#define SEVEN(DO) DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6)
#define DEFINE(n) VECTOR(u32, 32) reserved##n; __asm__ volatile("" : "=v"(reserved##n) :: "memory");
#define USE(n) __asm__ volatile("" :: "v"(reserved##n) : "memory");
__attribute__((amdgpu_flat_work_group_size(64, 64), amdgpu_waves_per_eu(1, 1)))
KERNEL program(GLOBAL const u64 *in, GLOBAL u64 *out) {
  SEVEN(DEFINE)
  body(in, out, GROUP, GROUP * 64 + THREAD);
  SEVEN(USE)
}
#endif
"""
_HOST_ENTRY = """
// The result is in the low half of an f32, because returning a bf16 would call this function again.
f32 __truncsfbf2(f32 value) {
  u32 bits = AS(u32, value);
  return AS(f32, value != value ? 0x7FC0 : bits + 0x7FFF + (bits >> 16 & 1) >> 16);
}
// This rounds to an f32 whose last bit is set if it is inexact, so that rounding twice does no harm.
f16 __truncdfhf2(f64 value) {
  volatile f32 near = value;
  u32 bits = AS(u32, (f32)near);
  if (near != value && near - near == 0) bits = bits - (ABS((f64)near) > ABS(value)) | 1;
  return AS(f32, bits);
}
void program(const u64 *in, u64 *out) { for (u32 id = 0; id < 128; id++) body(in, out, id / 64, id); }
"""


class Program:
    """A random program, with its inputs and with its source for a GPU and for the host.

    Row `n` of its output holds each thread's bits of `expressions[n]`.
    """

    def __init__(self, seed, length):
        self._random = random.Random(seed)
        self._chance_of_shared = 0  # that an input of the current expression is its workgroup's
        self.inputs = _random_inputs(np.random.default_rng(seed))
        self.expressions = [self._result() for _ in range(length)]

        lines = ["static inline void body(const u64 *in, u64 *out, u32 group, u32 id) {"]
        for row, (kind, number) in enumerate(itertools.product(_SCALARS, range(INPUTS))):
            for prefix, column in (("own", "id"), ("shared", "group")):
                value = f"*(const {kind} *)&in[{row} * 128 + {column}]"
                lines.append(f"{kind} {prefix}_{kind}_{number} = {value};")
        for row, expression in enumerate(self.expressions):
            lines.append(f"out[{row} * 128 + id] = {expression};")
        body = _HEAD + "\n".join([*lines, "}"])
        self.gpu_source, self.host_source = body + _GPU_ENTRY, body + _HOST_ENTRY

    def _result(self):
        """Return an expression for the bits of a random value, or of a random pair."""
        self._chance_of_shared = self._random.choice([0.1, 0.1, 1])
        depth = self._random.choice([1, 2, 2, 3])
        if self._random.random() < 0.15:
            kind = self._random.choice(PAIRS)
            # For gfx11, clang 22 loses the uniform half of some pairs whose other half is not uniform.
            self._chance_of_shared = int(self._chance_of_shared)
            pair = self._pair(kind, depth)
            low, high = _bits_of(kind, "p.x"), _bits_of(kind, "p.y")
            return f"({{ auto p = {pair}; (u32){low} | (u64){high} << 32; }})"
        kind = self._random.choice([*_SCALARS, "i32", "u32", "f32", "f16"])
        return _bits_of(kind, self._value(kind, depth))

    def _value(self, kind, depth):
        """Return an expression of a scalar type, nested at most `depth` deep."""
        if depth == 0:
            prefix = "shared" if self._random.random() < self._chance_of_shared else "own"
            return f"{prefix}_{kind}_{self._random.randrange(INPUTS)}"
        forms = _INTEGER_FORMS if kind in INTEGERS else _REAL_FORMS
        return f"(({kind})({self._fill(self._random.choice(forms), kind, depth)}))"

    def _pair(self, kind, depth):
        """Return an expression for a vector of two values, nested `depth` deep."""
        vector = f"VECTOR({kind}, 2)"
        if depth == 0:
            return f"(({vector}){{{self._value(kind, 0)}, {self._value(kind, 0)}}})"
        forms_of_the_type = _BIT_FORMS if kind in INTEGERS else _REAL_AND_PAIR_FORMS
        forms = [*_COMMON_FORMS, "{T}.yx * {T}.xx", *forms_of_the_type]
        overrides = {
            "T": lambda: self._pair(kind, depth - 1),
            "t": lambda: vector,
            "K": lambda: f"(({vector}){self._constant(kind)})",
        }
        return f"({self._fill(self._random.choice(forms), kind, depth, **overrides)})"

    def _constant(self, kind):
        constants = _CONSTANTS["integer" if kind in INTEGERS else "real"]
        return f"(({kind}){self._random.choice(constants)})"

    def _fill(self, form, kind, depth, **overrides):
        """Return a form with a random expression or number in place of each of its placeholders."""
        rng = self._random
        bits = _size_of(kind)
        is_16_bit_float = kind in ("f16", "bf16")

        def subexpression(kind):
            return self._value(kind, rng.randrange(depth))

        def integer():
            # Only an integer of up to 16 bits is sure to be rounded once on its way to a 16-bit float.
            return subexpression(rng.choice(INTEGERS[:4] if is_16_bit_float else INTEGERS))

        def condition():
            forms = _CONDITIONS if depth > 1 else _CONDITIONS[:8]
            return f"({self._fill(rng.choice(forms), rng.choice(_SCALARS), max(1, depth - 1))})"

        generators = {
            "T": lambda: subexpression(kind),
            "I": integer,
            "R": lambda: subexpression(rng.choice(REALS)),
            "C": condition,
            "K": lambda: self._constant(kind),
            "t": lambda: kind,
            "bits": lambda: bits,
            "shift": lambda: rng.choice([rng.randrange(bits), bits // 2, bits // 4]),
            "mask": lambda: rng.choice([15, 255, 0x3FF]),
            "odd": lambda: rng.choice([3, 7, 10, 101]),
            "classes": lambda: rng.randrange(256) << 2 | 3 * rng.randrange(2),
            **overrides,
        }
        text = form.format_map(_CallingDict(generators))
        if is_16_bit_float:
            text = text.replace("__builtin_ldexp(", "(f32)__builtin_ldexp(")
        return text


class _CallingDict(dict):
    """A dict that calls a key's function at each lookup, so that each placeholder gets its own text."""

    def __getitem__(self, key):
        return super().__getitem__(key)()


def _size_of(kind):
    return int(kind.lstrip("bfiu"))


def _bits_of(kind, value):
    """Return an expression for a value's bits. All NaNs give the same."""
    if kind in REALS:
        return f"BITS({kind}, u{_size_of(kind)}, {value})"
    return f"(u{_size_of(kind)})({value})"


def _random_inputs(rng):
    """Return the bits of each thread's inputs, with `INPUTS` rows for each type.

    Half of the values have an ordinary size. The others have random bits, or are limits of their type.
    """
    rows = []
    for kind in _SCALARS:
        bits = _size_of(kind)
        shape = (INPUTS, THREADS * GROUPS)
        any_bits = rng.integers(0, 1 << bits, shape, np.uint64)
        sign = 1 << bits - 1
        if kind in INTEGERS:
            ordinary = rng.integers(-40, 300, shape).astype(np.uint64)
            limits = [0, 1, sign - 1, sign, 2 * sign - 1]
        else:
            mantissa = {"f16": 10, "bf16": 7, "f32": 23, "f64": 52}[kind]
            infinity, quiet_nan = sign - (1 << mantissa), sign - 1
            stored = 32 if kind == "bf16" else bits
            ordinary = rng.normal(0, 4, shape).astype(f"f{stored // 8}").view(f"u{stored // 8}")
            ordinary = ordinary.astype(np.uint64) >> (stored - bits)
            limits = [0, sign, 1, 1 << mantissa, infinity - 1, infinity, sign | infinity, quiet_nan]
            # Whether a signalling NaN is quieted differs between processors, so there are none.
            any_bits[any_bits % sign > infinity] = quiet_nan
        choice = rng.integers(0, 6, shape)
        limit = rng.choice(np.array(limits, np.uint64), shape)
        rows.append(np.select([choice < 3, choice < 5], [ordinary, any_bits], limit))
    return np.concatenate(rows)
