// Dot products of the values that are packed in two words.

enum { SIGNED_A = 1, SIGNED_B = 2, SIGNED = 3 };

static i64 dot(u32 a, u32 b, u32 bits, u32 signs) {
  i64 sum = 0;
  for (u32 n = 0; n < 32; n += bits) {
    i64 left = signs & SIGNED_A ? signed_field(a, n, bits) : a >> n & LOW_BITS(bits);
    i64 right = signs & SIGNED_B ? signed_field(b, n, bits) : b >> n & LOW_BITS(bits);
    sum += left * right;
  }
  return sum;
}

#define DOT2(from, a, b) ((double)from(a) * from(b) + (double)from((a) >> 16) * from((b) >> 16))
#define DOT_ROWS(name, T, bits, signs)                          \
  ROW(name, T, (U32, U32, T), dot(a, b, bits, signs) + c)       \
  ROW(name##_clamp, T, (U32, U32, T), SATURATE_##T(dot(a, b, bits, signs) + c))
DOT_ROWS(v_dot2_u32_u16, U32, 16, 0)
DOT_ROWS(v_dot2_i32_i16, I32, 16, SIGNED)
DOT_ROWS(v_dot4_u32_u8, U32, 8, 0)
DOT_ROWS(v_dot4_i32_i8, I32, 8, SIGNED)
DOT_ROWS(v_dot8_u32_u4, U32, 4, 0)
DOT_ROWS(v_dot8_i32_i4, I32, 4, SIGNED)
// The fourth input of these says which factors have a sign.
ROW(v_dot4_i32_iu8, I32, (U32, U32, I32, U32), dot(a, b, 8, d) + c)
ROW(v_dot8_i32_iu4, I32, (U32, U32, I32, U32), dot(a, b, 4, d) + c)
ROW(v_dot4_i32_iu8_clamp, I32, (U32, U32, I32, U32), SATURATE_I32(dot(a, b, 8, d) + c))
ROW(v_dot8_i32_iu4_clamp, I32, (U32, U32, I32, U32), SATURATE_I32(dot(a, b, 4, d) + c))

ROW(v_dot2_f32_f16, F32, (U32, U32, F32), DOT2(from_half, a, b) + c)
ROW(v_dot2_f32_f16_gfx90a, F32, (U32, U32, F32), flushed(DOT2(from_flushed_half, a, b) + flushed(c)))
ROW(v_dot2_f32_bf16, F32, (U32, U32, F32), DOT2(from_bfloat, a, b) + c)
