// Floating-point arithmetic. f16 is worked out in f32, which is exact enough to round again.
// The approximate functions give the rounded result, where hardware may be one bit off.

#define FMA __builtin_elementwise_fma
#define FLOOR __builtin_elementwise_floor
#define SQRT __builtin_sqrt
#define IS_NAN(value) ((value) != (value))
#define IS_FINITE __builtin_isfinite
#define TURN 6.283185307179586

// The first two prefer a number to a NaN, and the others a NaN. For all of them, -0 is less than 0.
#define IS_BELOW(a, b) ((a) < (b) || ((a) == (b) && __builtin_signbit(a)))
#define LEAST(x, y) ({ auto one = x; auto two = y; IS_BELOW(one, two) || IS_NAN(two) ? one : two; })
#define MOST(x, y) ({ auto left = x; auto right = y; IS_BELOW(right, left) || IS_NAN(right) ? left : right; })
#define MINIMUM(x, y) ({ auto p = x; auto q = y; IS_BELOW(p, q) || IS_NAN(p) ? p : q; })
#define MAXIMUM(x, y) ({ auto r = x; auto s = y; IS_BELOW(s, r) || IS_NAN(r) ? r : s; })

static double least3(double a, double b, double c) {
  double first = LEAST(a, b);
  return LEAST(first, c);
}

static double median(double a, double b, double c) {
  double low = LEAST(a, b), high = MOST(a, b);
  return IS_NAN(a) || IS_NAN(b) || IS_NAN(c) ? least3(a, b, c) : MOST(low, LEAST(high, c));
}

// An inexact value gets an odd last bit, so that rounding it further is like rounding once.
static float rounded_to_odd(double value) {
  float near = value;
  if (near == value || !IS_FINITE(near)) return near;
  return AS(float, (AS(u32, near) - (ABS(near) > ABS(value))) | 1);
}

static double mantissa_of(double value) { return __builtin_frexp(value, &(int){}); }

static int exponent_of(double value) {
  int exponent = 0;
  if (IS_FINITE(value)) __builtin_frexp(value, &exponent);
  return exponent;
}

static double fraction_of(double value) { return value - FLOOR(value); }

// 53 bits of 2/pi, from a place that follows from the size of the angle.
static double part_of_two_over_pi(double angle, u32 segment) {
  static const u64 bits[] = {
      0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
      0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484,
      0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F,
      0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B,
      0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB, 0xF0CFBC209AF4361D,
  };
  int exponent = AS(u64, angle) >> 52 & 0x7FF, shift = segment % 32 * 53 + MAX(exponent - 1077, 0);
  u32 word = shift / 64;
  if (word + 1 >= sizeof bits / sizeof *bits) return 0;
  u64 part = ((unsigned __int128)bits[word] << 64 | bits[word + 1]) << shift % 64 >> 75;
  return __builtin_ldexp(part, -53 - shift + (exponent >= 1968 ? 128 : 0));
}

#define REAL_ROWS(suffix, T, EXPONENT, BELOW_ONE)                                              \
  ROW(v_add_##suffix, T, (T, T), a + b)                                                        \
  ROW(v_sub_##suffix, T, (T, T), a - b)                                                        \
  ROW(v_mul_##suffix, T, (T, T), a * b)                                                        \
  ROW(v_min_##suffix, T, (T, T), LEAST(a, b))                                                  \
  ROW(v_max_##suffix, T, (T, T), MOST(a, b))                                                   \
  ROW(v_minimum_##suffix, T, (T, T), MINIMUM(a, b))                                            \
  ROW(v_maximum_##suffix, T, (T, T), MAXIMUM(a, b))                                            \
  ROW(v_floor_##suffix, T, (T), FLOOR(a))                                                      \
  ROW(v_ceil_##suffix, T, (T), __builtin_elementwise_ceil(a))                                  \
  ROW(v_trunc_##suffix, T, (T), __builtin_elementwise_trunc(a))                                \
  ROW(v_rndne_##suffix, T, (T), __builtin_elementwise_rint(a))                                 \
  ROW(v_fract_##suffix, T, (T), fraction_of(a) > BELOW_ONE ? BELOW_ONE : fraction_of(a))       \
  ROW(v_frexp_mant_##suffix, T, (T), mantissa_of(a))                                           \
  ROW(v_ldexp_##suffix, T, (T, EXPONENT), __builtin_ldexp(a, b))
REAL_ROWS(f16, F16, I16, 1 - 0x1p-11)
REAL_ROWS(f32, F32, I32, 1 - 0x1p-24)
REAL_ROWS(f64, F64, I32, 1 - 0x1p-53)

#define ROWS_OF_THREE(suffix, T)                                                               \
  ROW(v_min3_##suffix, T, (T, T, T), least3(a, b, c))                                          \
  ROW(v_max3_##suffix, T, (T, T, T), ({ auto first = MOST(a, b); MOST(first, c); }))           \
  ROW(v_med3_##suffix, T, (T, T, T), median(a, b, c))                                          \
  ROW(v_minmax_##suffix, T, (T, T, T), MOST(LEAST(a, b), c))                                   \
  ROW(v_maxmin_##suffix, T, (T, T, T), LEAST(MOST(a, b), c))                                   \
  ROW(v_minimum3_##suffix, T, (T, T, T), ({ auto first = MINIMUM(a, b); MINIMUM(first, c); })) \
  ROW(v_maximum3_##suffix, T, (T, T, T), ({ auto first = MAXIMUM(a, b); MAXIMUM(first, c); })) \
  ROW(v_minimummaximum_##suffix, T, (T, T, T), MAXIMUM(MINIMUM(a, b), c))                      \
  ROW(v_maximumminimum_##suffix, T, (T, T, T), MINIMUM(MAXIMUM(a, b), c))
ROWS_OF_THREE(f16, F16)
ROWS_OF_THREE(f32, F32)

ROW(v_fma_f16, F16, (F16, F16, F16), rounded_to_odd((double)a * b + c))
ROW(v_fma_f32, F32, (F32, F32, F32), FMA(a, b, c))
ROW(v_fma_f64, F64, (F64, F64, F64), FMA(a, b, c))
ROW(v_fma_mix_f16, F16, (F32, F32, F32), FMA(a, b, c))
ROW(v_mad_f32, F32, (F32, F32, F32), flushed(flushed(flushed(a) * flushed(b)) + flushed(c)))
ROW(v_mul_legacy_f32, F32, (F32, F32), a == 0 || b == 0 ? 0 : a * b)
ROW(v_frexp_exp_i16_f16, I16, (F16), exponent_of(a))
ROW(v_frexp_exp_i32_f32, I32, (F32), exponent_of(a))
ROW(v_frexp_exp_i32_f64, I32, (F64), exponent_of(a))

// Approximate functions. Those of f32 take no notice of subnormal numbers, whatever the mode.
ROW(v_rcp_f16, F16, (F16), 1 / a)
ROW(v_rcp_f32, F32, (F32), flushed(1 / flushed(a)))
ROW(v_rcp_f64, F64, (F64), 1 / a)
ROW(v_sqrt_f16, F16, (F16), __builtin_sqrtf(a))
ROW(v_sqrt_f32, F32, (F32), __builtin_sqrtf(flushed(a)))
ROW(v_sqrt_f64, F64, (F64), SQRT(a))
ROW(v_rsq_f16, F16, (F16), rounded_to_odd(1 / SQRT(a)))
ROW(v_rsq_f32, F32, (F32), 1 / SQRT(flushed(a)))
ROW(v_rsq_f64, F64, (F64), 1 / SQRT(a))
ROW(v_exp_f16, F16, (F16), __builtin_exp2f(a))
ROW(v_exp_f32, F32, (F32), flushed(__builtin_exp2f(a)))
ROW(v_log_f16, F16, (F16), __builtin_log2f(a))
ROW(v_log_f32, F32, (F32), __builtin_log2f(flushed(a)))
ROW(v_sin_f16, F16, (F16), __builtin_sin(TURN * __builtin_remainder(a, 1)))
ROW(v_sin_f32, F32, (F32), __builtin_sin(TURN * __builtin_remainder(a, 1)))
ROW(v_cos_f16, F16, (F16), __builtin_cos(TURN * __builtin_remainder(a, 1)))
ROW(v_cos_f32, F32, (F32), __builtin_cos(TURN * __builtin_remainder(a, 1)))
ROW(v_trig_preop_f64, F64, (F64, U32), part_of_two_over_pi(a, b))
