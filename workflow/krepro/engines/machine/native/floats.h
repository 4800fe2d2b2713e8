// Conversions between f32 and the 16-bit floats, which travel in the low half of a word.

static inline float from_half(u32 half) {
  u32 sign = (half & 0x8000) << 16;
  u32 shifted = (half & 0x7FFF) << 13;
  u32 subnormal = AS(u32, (float)(i32)(half & 0x3FF) * 0x1p-24f);
  u32 normal = shifted >= 0x0F800000 ? shifted | 0x7F800000 : shifted + (112 << 23);
  return AS(float, sign | (shifted < 0x00800000 ? subnormal : normal));
}

// Rounds to the nearest f16, with ties to even.
static inline u32 to_half(float value) {
  u32 bits = AS(u32, value), magnitude = bits & 0x7FFFFFFF, half;
  if (magnitude >= 0x47800000) half = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
  else if (magnitude < 0x38800000) half = AS(u32, AS(float, magnitude) + 0.5f) & 0x7FF;
  else half = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  return (bits >> 16 & 0x8000) | half;
}

static inline float from_bfloat(u32 bits) { return AS(float, bits << 16); }

// Rounds to the nearest bf16, with ties to even.
static inline u32 to_bfloat(float value) {
  u32 bits = AS(u32, value);
  return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Replaces a subnormal f32 by zero, as some instructions do whatever the mode says.
static inline float flushed(float value) {
  u32 bits = AS(u32, value);
  return AS(float, bits & 0x7F800000 ? bits : bits & 0x80000000);
}

// Widens an f16, and replaces it by zero if it is subnormal.
static inline float from_flushed_half(u32 half) { return from_half(half & 0x7C00 ? half : half & 0x8000); }

// Rounds to f32, and sets the last bit if that was inexact. Rounding the result to a 16-bit float
// then gives the same as rounding `value` directly.
static inline float rounded_to_odd(double value) {
  float nearest = value;
  if (nearest == value || !__builtin_isfinite(nearest)) return nearest;
  u32 towards_zero = AS(u32, nearest) - (ABS(nearest) > ABS(value));
  return AS(float, towards_zero | 1);
}

// Limits the magnitude of a finite value to `largest`.
static inline float saturated(float value, float largest) {
  return ABS(value) > largest && !__builtin_isinf(value) ? __builtin_copysignf(largest, value) : value;
}
