// Conversions from and to floats of 8, 6 and 4 bits.
//
// These rows are parts of instructions; see instructions/small_floats.py. Their second input is an index
// into `formats`.

typedef struct {
  u32 bits, mantissa_bits;
  int bias;
  u32 largest;  // the code of the largest finite number
  u32 nan;      // the code of a NaN, or 0 if the format has none
  u32 has_infinity;
} Format;

// The order is that of _FORMATS in instructions/small_floats.py. FNUZ has its one NaN in the place of -0.
static const Format formats[] = {
    {8, 3, 7, 0x7E, 0x7F, false},   // fp8
    {8, 2, 15, 0x7B, 0x7F, true},   // bf8
    {8, 3, 8, 0x7F, 0x80, false},   // fp8_fnuz
    {8, 2, 16, 0x7F, 0x80, false},  // bf8_fnuz
    {4, 1, 1, 0x7, 0, false},       // fp4
    {6, 3, 1, 0x1F, 0, false},      // fp6
    {6, 2, 3, 0x1F, 0, false},      // bf6
};

static double from_small(u32 code, const Format *format) {
  u32 sign = 1 << (format->bits - 1), magnitude = code & (sign - 1), one = 1 << format->mantissa_bits;
  int exponent = magnitude / one;
  double value = __builtin_ldexp(magnitude % one + (exponent ? one : 0),
                                 MAX(exponent, 1) - format->bias - (int)format->mantissa_bits);
  if (format->has_infinity && magnitude == format->largest + 1) value = __builtin_inf();
  else if (magnitude > format->largest || (format->nan && code == format->nan)) value = __builtin_nan("");
  return code & sign ? -value : value;
}

// Returns the code for a value. With a negative `noise`, it rounds to nearest. Otherwise it rounds
// stochastically: it adds that fraction of the last place, and rounds towards zero.
static u32 to_small(double value, const Format *format, u32 mode, double noise) {
  u32 sign = __builtin_signbit(value) ? 1 << (format->bits - 1) : 0, code = format->largest + 1;
  if (IS_NAN(value)) return format->nan ? format->nan : sign | format->largest;
  if (IS_FINITE(value)) {
    int exponent = value ? MAX(exponent_of(value) - 1 + format->bias, 1) : 1;
    double steps = __builtin_ldexp(ABS(value), format->bias - exponent + (int)format->mantissa_bits);
    steps = noise < 0 ? __builtin_rint(steps) : FLOOR(steps + noise);
    code = ((exponent - 1) << format->mantissa_bits) + (u32)steps;
  }
  if (code > format->largest) {
    if (mode & SATURATES || !format->nan) return sign | format->largest;
    return format->has_infinity ? sign | (format->largest + 1) : sign | format->nan;
  }
  return code || format->nan != 0x80 ? sign | code : 0;
}

// Returns the power of two that a biased exponent stands for. A scale's mantissa is ignored.
static double scale_of(u32 exponent) {
  return exponent == 0xFF ? __builtin_nan("") : __builtin_ldexp(1, (int)exponent - 127);
}

#define SCALE(bits) scale_of((bits) >> 23 & 0xFF)
#define SMALL_ROWS(suffix, T)                                                                \
  ROW(small_to_##suffix, T, (U32, U32, B32), (float)(from_small(a, &formats[b]) * SCALE(c))) \
  ROW(small_from_##suffix, U32, (T, U32, B32), to_small(a / SCALE(c), &formats[b], mode, -1))
SMALL_ROWS(f32, F32)
SMALL_ROWS(f16, F16)
SMALL_ROWS(bf16, BF16)

#define NOISE(seed, format) (((seed) & ~0u << (9 + (format).mantissa_bits)) * 0x1p-32)
ROW(small_stochastic, U32, (F32, U32, U32), to_small(a, &formats[b], mode, NOISE(c, formats[b])))
