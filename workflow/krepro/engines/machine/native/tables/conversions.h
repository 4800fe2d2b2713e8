// Conversions between integers and floats of 16 bits or more.

// Rounds towards zero. A value that is out of range saturates, and a NaN gives 0.
static i64 to_integer(double value, double least, double most) {
  return IS_NAN(value) ? 0 : (i64)CLAMP(value, least, most);
}

static u32 to_half_towards_zero(float value) {
  u32 half = to_half(value);
  return half - (ABS(from_half(half)) > ABS(value));
}

// The modifier `clamp`, for the rows whose result is a pair and so does not count as a float.
static float within_0_and_1(float value, u32 mode) {
  return IS_NAN(value) && !(mode & CLAMPS_NAN) ? value : CLAMP(value, 0, 1);
}

// Replaces one byte of a word by a rounded value. The manuals do not say how that value is rounded,
// but the published measurements of GPUs agree: to the nearest even number, and with saturation.
static u32 with_rounded_byte(u32 word, u32 byte, float value) {
  u32 rounded = to_integer(__builtin_rintf(value), 0, 0xFF);
  return (word & ~(0xFFu << 8 * byte)) | rounded << 8 * byte;
}

#define TO_I32(value) to_integer(value, -0x1p31, 0x1p31 - 1)
#define TO_U32(value) to_integer(value, 0, 0x1p32 - 1)

ROW(v_cvt_f16_f32, F16, (F32), a)
ROW(v_cvt_f32_f16, F32, (F16), a)
ROW(v_cvt_f32_bf16, F32, (BF16), a)
ROW(v_cvt_f32_f64, F32, (F64), a)
ROW(v_cvt_f64_f32, F64, (F32), a)
ROW(v_cvt_pk_f16_f32, U32, (F32, F32), BITS_F16(a) | BITS_F16(b) << 16)
ROW(v_cvt_pk_bf16_f32, U32, (F32, F32), to_bfloat(a) | to_bfloat(b) << 16)
ROW(v_cvt_pk_f16_f32_clamp, U32, (F32, F32),
    to_half(within_0_and_1(a, mode)) | to_half(within_0_and_1(b, mode)) << 16)
ROW(v_cvt_pk_bf16_f32_clamp, U32, (F32, F32),
    to_bfloat(within_0_and_1(a, mode)) | to_bfloat(within_0_and_1(b, mode)) << 16)
ROW(v_cvt_pkrtz_f16_f32, U32, (F32, F32), to_half_towards_zero(a) | to_half_towards_zero(b) << 16)

ROW(v_cvt_f16_i16, F16, (I16), (float)a)
ROW(v_cvt_f16_u16, F16, (U16), (float)a)
ROW(v_cvt_f32_i32, F32, (I32), a)
ROW(v_cvt_f32_u32, F32, (U32), a)
ROW(v_cvt_f64_i32, F64, (I32), a)
ROW(v_cvt_f64_u32, F64, (U32), a)
ROW(v_cvt_f32_ubyte0, F32, (U32), a & 0xFF)
ROW(v_cvt_f32_ubyte1, F32, (U32), a >> 8 & 0xFF)
ROW(v_cvt_f32_ubyte2, F32, (U32), a >> 16 & 0xFF)
ROW(v_cvt_f32_ubyte3, F32, (U32), a >> 24)
ROW(v_cvt_off_f32_i4, F32, (U32), signed_field(a, 0, 4) / 16.0f)

ROW(v_cvt_i16_f16, I16, (F16), to_integer(a, -0x8000, 0x7FFF))
ROW(v_cvt_u16_f16, U16, (F16), to_integer(a, 0, 0xFFFF))
ROW(v_cvt_i32_f32, I32, (F32), TO_I32(a))
ROW(v_cvt_u32_f32, U32, (F32), TO_U32(a))
ROW(v_cvt_i32_f64, I32, (F64), TO_I32(a))
ROW(v_cvt_u32_f64, U32, (F64), TO_U32(a))
ROW(v_cvt_flr_i32_f32, I32, (F32), TO_I32(FLOOR(a)))
ROW(v_cvt_rpi_i32_f32, I32, (F32), TO_I32(FLOOR(a + 0.5f)))
ROW(v_cvt_pk_u8_f32, U32, (F32, U32, U32), with_rounded_byte(c, b % 4, a))
ROW(v_cvt_pk_i16_f32, U32, (F32, F32),
    (to_integer(a, -0x8000, 0x7FFF) & 0xFFFF) | to_integer(b, -0x8000, 0x7FFF) << 16)
ROW(v_cvt_pk_u16_f32, U32, (F32, F32), to_integer(a, 0, 0xFFFF) | to_integer(b, 0, 0xFFFF) << 16)
