// Floating-point arithmetic.
//
// f16 is computed in f32, which has enough bits that rounding twice does no harm. The approximate
// functions give the correctly rounded result, from which the hardware may be one bit off.

#define FMA __builtin_elementwise_fma
#define FLOOR __builtin_elementwise_floor
#define SQRT __builtin_sqrt
#define IS_NAN(value) ((value) != (value))
#define IS_FINITE __builtin_isfinite
#define RADIANS(revolutions) (6.283185307179586 * __builtin_remainder(revolutions, 1))

// Of a number and a NaN, MIN_NUM and MAX_NUM give the number, and MINIMUM and MAXIMUM the NaN. For all
// four, -0 is less than 0. Each has its own names for its variables, so that they can be nested.
#define IS_BELOW(a, b) ((a) < (b) || ((a) == (b) && __builtin_signbit(a)))
#define MIN_NUM(x, y) ({ auto one = x; auto two = y; IS_BELOW(one, two) || IS_NAN(two) ? one : two; })
#define MAX_NUM(x, y) ({ auto left = x; auto right = y; IS_BELOW(right, left) || IS_NAN(right) ? left : right; })
#define MINIMUM(x, y) ({ auto p = x; auto q = y; IS_BELOW(p, q) || IS_NAN(p) ? p : q; })
#define MAXIMUM(x, y) ({ auto r = x; auto s = y; IS_BELOW(s, r) || IS_NAN(r) ? r : s; })

static double min_of_three(double a, double b, double c) {
  double first = MIN_NUM(a, b);
  return MIN_NUM(first, c);
}

static double median(double a, double b, double c) {
  double low = MIN_NUM(a, b), high = MAX_NUM(a, b);
  return IS_NAN(a) || IS_NAN(b) || IS_NAN(c) ? min_of_three(a, b, c) : MAX_NUM(low, MIN_NUM(high, c));
}

// Returns a * b + c with both steps rounded, and with no subnormal number in any of them.
static float unfused_f32(float a, float b, float c) { return flushed(flushed(flushed(a) * flushed(b)) + flushed(c)); }

static float flushed_f16(float value) { return from_flushed_half(to_half(value)); }

static float unfused_f16(float a, float b, float c) {
  return flushed_f16(flushed_f16(flushed_f16(a) * flushed_f16(b)) + flushed_f16(c));
}

// Returns a * b + c as an f32 that rounds to the same bf16 as the exact value does.
static float fused_bf16(float a, float b, float c, u32 mode) {
  double product = (double)a * b, sum = product + c;
  // Even f64 loses a term that is far smaller than the other, and that term would break a tie.
  double error = ABS(product) >= ABS(c) ? c - (sum - product) : product - (sum - c);
  if (error && IS_FINITE(sum) && AS(u64, sum) % 2 == 0) sum = __builtin_nextafter(sum, error * __builtin_inf());
  if (mode & SATURATES && IS_FINITE(sum)) sum = CLAMP(sum, -0x1.FEp127, 0x1.FEp127);
  return rounded_to_odd(sum);
}

static double mantissa_of(double value) { return __builtin_frexp(value, &(int){}); }

// Returns the exponent that frexp gives. clang 22 crashes on frexp in a loop for a host without AVX2.
static int exponent_of(double value) {
  if (value == 0 || !IS_FINITE(value)) return 0;
  bool is_subnormal = ABS(value) < 0x1p-1022;
  int biased = unsigned_field(AS(u64, is_subnormal ? value * 0x1p64 : value), 52, 11);
  return biased - 1022 - (is_subnormal ? 64 : 0);
}

static double fraction_of(double value) { return value - FLOOR(value); }

// Returns 53 bits of 2/pi, from a place that depends on the segment and on the size of the angle.
static double part_of_two_over_pi(double angle, u32 segment) {
  static const u64 bits[] = {
      0xA2F9836E4E441529, 0xFC2757D1F534DDC0, 0xDB6295993C439041, 0xFE5163ABDEBBC561,
      0xB7246E3A424DD2E0, 0x06492EEA09D1921C, 0xFE1DEB1CB129A73E, 0xE88235F52EBB4484,
      0xE99C7026B45F7E41, 0x3991D639835339F4, 0x9C845F8BBDF9283B, 0x1FF897FFDE05980F,
      0xEF2F118B5A0A6D1F, 0x6D367ECF27CB09B7, 0x4F463F669E5FEA2D, 0x7527BAC7EBE5F17B,
      0x3D0739F78A5292EA, 0x6BFB5FB11F8D5D08, 0x56033046FC7B6BAB, 0xF0CFBC209AF4361D,
  };
  int exponent = AS(u64, angle) >> 52 & 0x7FF;
  int shift = segment % 32 * 53 + MAX(exponent - 1077, 0);
  u32 word = shift / 64;
  if (word + 1 >= sizeof bits / sizeof *bits) return 0;
  u64 part = ((unsigned __int128)bits[word] << 64 | bits[word + 1]) << shift % 64 >> 75;
  return __builtin_ldexp(part, -53 - shift + (exponent >= 1968 ? 128 : 0));
}

#define REAL_ROWS(suffix, T, EXPONENT, BELOW_ONE)                                              \
  ROW(v_add_##suffix, T, (T, T), a + b)                                                        \
  ROW(v_sub_##suffix, T, (T, T), a - b)                                                        \
  ROW(v_mul_##suffix, T, (T, T), a * b)                                                        \
  ROW(v_min_##suffix, T, (T, T), MIN_NUM(a, b))                                                \
  ROW(v_max_##suffix, T, (T, T), MAX_NUM(a, b))                                                \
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

#define THREE_INPUT_ROWS(suffix, T)                                                            \
  ROW(v_min3_##suffix, T, (T, T, T), min_of_three(a, b, c))                                    \
  ROW(v_max3_##suffix, T, (T, T, T), ({ auto first = MAX_NUM(a, b); MAX_NUM(first, c); }))     \
  ROW(v_med3_##suffix, T, (T, T, T), median(a, b, c))                                          \
  ROW(v_minmax_##suffix, T, (T, T, T), MAX_NUM(MIN_NUM(a, b), c))                              \
  ROW(v_maxmin_##suffix, T, (T, T, T), MIN_NUM(MAX_NUM(a, b), c))                              \
  ROW(v_minimum3_##suffix, T, (T, T, T), ({ auto first = MINIMUM(a, b); MINIMUM(first, c); })) \
  ROW(v_maximum3_##suffix, T, (T, T, T), ({ auto first = MAXIMUM(a, b); MAXIMUM(first, c); })) \
  ROW(v_minimummaximum_##suffix, T, (T, T, T), MAXIMUM(MINIMUM(a, b), c))                      \
  ROW(v_maximumminimum_##suffix, T, (T, T, T), MINIMUM(MAXIMUM(a, b), c))
THREE_INPUT_ROWS(f16, F16)
THREE_INPUT_ROWS(f32, F32)

ROW(v_fma_f16, F16, (F16, F16, F16), rounded_to_odd((double)a * b + c))
ROW(v_fma_f32, F32, (F32, F32, F32), FMA(a, b, c))
ROW(v_fma_f64, F64, (F64, F64, F64), FMA(a, b, c))
ROW(v_fma_mix_f16, F16, (F32, F32, F32), FMA(a, b, c))
ROW(v_mad_f16, F16, (F16, F16, F16), unfused_f16(a, b, c))
ROW(v_mad_f32, F32, (F32, F32, F32), unfused_f32(a, b, c))
ROW(v_mad_mix_f16, F16, (F32, F32, F32), unfused_f32(a, b, c))
ROW(v_mul_legacy_f32, F32, (F32, F32), a == 0 || b == 0 ? 0 : a * b)
ROW(v_frexp_exp_i16_f16, I16, (F16), exponent_of(a))
ROW(v_frexp_exp_i32_f32, I32, (F32), exponent_of(a))
ROW(v_frexp_exp_i32_f64, I32, (F64), exponent_of(a))

// gfx1250's arithmetic on bf16
ROW(v_add_bf16, BF16, (BF16, BF16), fused_bf16(a, 1, b, mode))
ROW(v_mul_bf16, BF16, (BF16, BF16), fused_bf16(a, b, -0.0f, mode))
ROW(v_fma_bf16, BF16, (BF16, BF16, BF16), fused_bf16(a, b, c, mode))
ROW(v_fma_mix_bf16, BF16, (F32, F32, F32), FMA(a, b, c))
ROW(v_min_bf16, BF16, (BF16, BF16), MIN_NUM(a, b))
ROW(v_max_bf16, BF16, (BF16, BF16), MAX_NUM(a, b))

// Approximate functions. In f32, most take a subnormal number for zero, whatever the mode says.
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
ROW(v_sin_f16, F16, (F16), __builtin_sin(RADIANS(a)))
ROW(v_sin_f32, F32, (F32), __builtin_sin(RADIANS(a)))
ROW(v_cos_f16, F16, (F16), __builtin_cos(RADIANS(a)))
ROW(v_cos_f32, F32, (F32), __builtin_cos(RADIANS(a)))
ROW(v_tanh_f16, F16, (F16), __builtin_tanhf(a))
ROW(v_tanh_f32, F32, (F32), __builtin_tanhf(a))
ROW(v_rcp_bf16, BF16, (BF16), 1 / a)
ROW(v_sqrt_bf16, BF16, (BF16), __builtin_sqrtf(a))
ROW(v_rsq_bf16, BF16, (BF16), rounded_to_odd(1 / SQRT(a)))
ROW(v_exp_bf16, BF16, (BF16), __builtin_exp2f(a))
ROW(v_log_bf16, BF16, (BF16), __builtin_log2f(a))
ROW(v_sin_bf16, BF16, (BF16), __builtin_sin(RADIANS(a)))
ROW(v_cos_bf16, BF16, (BF16), __builtin_cos(RADIANS(a)))
ROW(v_tanh_bf16, BF16, (BF16), __builtin_tanhf(a))
ROW(v_trig_preop_f64, F64, (F64, U32), part_of_two_over_pi(a, b))
