// Comparisons, and tests of a float's class.
//
// One row serves all comparisons of a type. Its third input has a bit for each outcome for which the
// comparison holds: less, equal, greater and unordered. instructions/arithmetic.py supplies that input.

#define OUTCOME(a, b) ((a) < (b) ? 1 : (a) == (b) ? 2 : (a) > (b) ? 4 : 8)
#define COMPARISON(suffix, T) ROW(v_cmp_##suffix, MASK, (T, T, U32), OUTCOME(a, b) & c)
COMPARISON(u16, U16)
COMPARISON(i16, I16)
COMPARISON(u32, U32)
COMPARISON(i32, I32)
COMPARISON(u64, U64)
COMPARISON(i64, I64)
COMPARISON(f16, F16)
COMPARISON(f32, F32)
COMPARISON(f64, F64)

// Returns the number of a float's class. 0 and 1 are the signalling and the quiet NaN, and 2 to 9 are
// the numbers from minus infinity up.
static u32 class_of(u64 bits, u32 exponent_bits, u32 mantissa_bits) {
  u64 mantissa = unsigned_field(bits, 0, mantissa_bits);
  u64 exponent = unsigned_field(bits, mantissa_bits, exponent_bits);
  bool is_special = exponent == LOW_BITS(exponent_bits);
  if (is_special && mantissa) return mantissa >> (mantissa_bits - 1);
  u32 magnitude = is_special ? 3 : exponent ? 2 : mantissa != 0;
  return bits >> (exponent_bits + mantissa_bits) ? 5 - magnitude : 6 + magnitude;
}

ROW(v_cmp_class_f16, MASK, (B16, U16), b >> class_of(a, 5, 10) & 1)
ROW(v_cmp_class_f32, MASK, (B32, U32), b >> class_of(a, 8, 23) & 1)
ROW(v_cmp_class_f64, MASK, (B64, U32), b >> class_of(a, 11, 52) & 1)
