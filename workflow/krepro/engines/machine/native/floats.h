// The types of both engines' C code, and the 16-bit floats. No header of the host is used.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef int i32;
typedef long i64;

#define AS(type, value) __builtin_bit_cast(type, value)
#define copy __builtin_memcpy

static inline float from_half(u32 half) {
  u32 sign = (half & 0x8000) << 16, rest = (half & 0x7FFF) << 13;
  u32 subnormal = AS(u32, (float)(i32)(half & 0x3FF) * 0x1p-24f);
  u32 magnitude = rest >= 0x0F800000 ? rest | 0x7F800000 : rest + (112 << 23);
  return AS(float, sign | (rest < 0x00800000 ? subnormal : magnitude));
}

// To nearest, and ties to even.
static inline u32 to_half(float value) {
  u32 bits = AS(u32, value), magnitude = bits & 0x7FFFFFFF, half;
  if (magnitude >= 0x47800000) half = magnitude > 0x7F800000 ? 0x7E00 : 0x7C00;
  else if (magnitude < 0x38800000) half = AS(u32, AS(float, magnitude) + 0.5f) & 0x7FF;
  else half = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  return (bits >> 16 & 0x8000) | half;
}

static inline float from_bfloat(u32 bits) { return AS(float, bits << 16); }

static inline u32 to_bfloat(float value) {
  u32 bits = AS(u32, value);
  return value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// For instructions that take a subnormal number for zero, whatever the mode says.
static inline float flushed(float value) {
  u32 bits = AS(u32, value);
  return AS(float, bits & 0x7F800000 ? bits : bits & 0x80000000);
}
