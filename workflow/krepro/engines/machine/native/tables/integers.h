// Operations on integers and bits. A row whose name ends in `_clamp` is the instruction with that modifier.

#define U24(value) ((value) & 0xFFFFFF)
#define I24(value) ((i32)((value) << 8) >> 8)
#define SATURATE_U16(value) CLAMP((i64)(value), 0, 0xFFFF)
#define SATURATE_I16(value) CLAMP((i64)(value), -0x8000, 0x7FFF)
#define SATURATE_U32(value) CLAMP((i64)(value), 0, 0xFFFFFFFFl)
#define SATURATE_I32(value) CLAMP((i64)(value), -0x80000000l, 0x7FFFFFFF)
#define MEDIAN(a, b, c) MAX(MIN(a, b), MIN(MAX(a, b), c))

// Each bit of the result is the entry of `table` that the same bits of a, b and c choose.
static u32 by_truth_table(u32 a, u32 b, u32 c, u32 table) {
  u32 result = 0;
  for (u32 n = 0; n < 8; n++)
    result |= -(table >> n & 1) & (n & 4 ? a : ~a) & (n & 2 ? b : ~b) & (n & 1 ? c : ~c);
  return result;
}

// Each byte of `choices` selects one of the eight `bytes`, the sign of one of their four halves, 0 or 0xFF.
static u32 permute_bytes(u64 bytes, u32 choices) {
  u32 result = 0;
  for (u32 n = 0; n < 32; n += 8) {
    u32 choice = choices >> n & 0xFF;
    u64 byte = choice > 12 ? 0xFF : 0;
    if (choice < 8) byte = bytes >> 8 * choice;
    else if (choice < 12) byte = -(bytes >> (16 * (choice - 8) + 15) & 1);
    result |= (byte & 0xFF) << n;
  }
  return result;
}

static u32 sum_of_distances(u32 a, u32 b, u32 bits) {
  u32 sum = 0;
  for (u32 n = 0; n < 32; n += bits) sum += ABS((i32)(a >> n & LOW_BITS(bits)) - (i32)(b >> n & LOW_BITS(bits)));
  return sum;
}

// Moves and logic
ROW(v_mov_b16, U16, (B16), a)
ROW(v_mov_b32, U32, (B32), a)
ROW(v_mov_b64, U64, (B64), a)
ROW(v_cndmask_b16, U16, (B16, B16, MASK), c ? b : a)
ROW(v_cndmask_b32, U32, (B32, B32, MASK), c ? b : a)
ROW(v_pack_b32_f16, U32, (B16, B16), a | b << 16)
ROW(v_not_b16, U16, (U16), ~a)
ROW(v_not_b32, U32, (U32), ~a)
ROW(v_and_b16, U16, (U16, U16), a & b)
ROW(v_and_b32, U32, (U32, U32), a & b)
ROW(v_or_b16, U16, (U16, U16), a | b)
ROW(v_or_b32, U32, (U32, U32), a | b)
ROW(v_xor_b16, U16, (U16, U16), a ^ b)
ROW(v_xor_b32, U32, (U32, U32), a ^ b)
ROW(v_xnor_b32, U32, (U32, U32), ~(a ^ b))
ROW(v_or3_b32, U32, (U32, U32, U32), a | b | c)
ROW(v_xor3_b32, U32, (U32, U32, U32), a ^ b ^ c)
ROW(v_and_or_b32, U32, (U32, U32, U32), (a & b) | c)
ROW(v_bitop3_b16, U16, (U16, U16, U16, U32), by_truth_table(a, b, c, d))
ROW(v_bitop3_b32, U32, (U32, U32, U32, U32), by_truth_table(a, b, c, d))

// Shifts and fields
ROW(v_lshlrev_b16, U16, (U16, U16), b << a % 16)
ROW(v_lshlrev_b32, U32, (U32, U32), b << a % 32)
ROW(v_lshlrev_b64, U64, (U32, U64), b << a % 64)
ROW(v_lshrrev_b16, U16, (U16, U16), b >> a % 16)
ROW(v_lshrrev_b32, U32, (U32, U32), b >> a % 32)
ROW(v_lshrrev_b64, U64, (U32, U64), b >> a % 64)
ROW(v_ashrrev_i16, I16, (U16, I16), b >> a % 16)
ROW(v_ashrrev_i32, I32, (U32, I32), b >> a % 32)
ROW(v_ashrrev_i64, I64, (U32, I64), b >> a % 64)
ROW(v_lshl_or_b32, U32, (U32, U32, U32), a << b % 32 | c)
ROW(v_bfe_u32, U32, (U32, U32, U32), a >> b % 32 & LOW_BITS(c % 32))
ROW(v_bfe_i32, I32, (I32, U32, U32), signed_field(a, b % 32, c % 32))
ROW(v_bfi_b32, U32, (U32, U32, U32), (a & b) | (~a & c))
ROW(v_bfm_b32, U32, (U32, U32), LOW_BITS(a % 32) << b % 32)
ROW(v_alignbit_b32, U32, (U32, U32, U32), ((u64)a << 32 | b) >> c % 32)
ROW(v_alignbyte_b32, U32, (U32, U32, U32), ((u64)a << 32 | b) >> c % 4 * 8)
ROW(v_perm_b32, U32, (U32, U32, U32), permute_bytes((u64)a << 32 | b, c))
ROW(v_bfrev_b32, U32, (U32), __builtin_bitreverse32(a))
ROW(v_prng_b32, U32, (U32), a << 1 ^ (a >> 31 ? 197 : 0))  // one step of a linear-feedback shift register

// Counting
ROW(v_bcnt_u32_b32, U32, (U32, U32), __builtin_popcount(a) + b)
ROW(v_ffbh_u32, I32, (U32), __builtin_clzg(a, -1))
ROW(v_ffbh_i32, I32, (I32), __builtin_clzg((u32)(a ^ a >> 31), -1))
ROW(v_ffbl_b32, I32, (U32), __builtin_ctzg(a, -1))
ROW(v_mbcnt_lo_u32_b32, U32, (U32, U32), __builtin_popcountl(a & ((1ul << lane) - 1)) + b)
ROW(v_mbcnt_hi_u32_b32, U32, (U32, U32), __builtin_popcountl(a & ((1ul << lane) - 1) >> 32) + b)

// Sums
ROW(v_add_u16, U16, (U16, U16), a + b)
ROW(v_add_i16, I16, (I16, I16), a + b)
ROW(v_add_u32, U32, (U32, U32), a + b)
ROW(v_add_i32, U32, (U32, U32), a + b)
ROW(v_add_u64, U64, (U64, U64), a + b)
ROW(v_sub_u16, U16, (U16, U16), a - b)
ROW(v_sub_i16, I16, (I16, I16), a - b)
ROW(v_sub_u32, U32, (U32, U32), a - b)
ROW(v_sub_i32, U32, (U32, U32), a - b)
ROW(v_sub_u64, U64, (U64, U64), a - b)
ROW(v_add_u16_clamp, U16, (U16, U16), SATURATE_U16(a + b))
ROW(v_add_i16_clamp, I16, (I16, I16), SATURATE_I16(a + b))
ROW(v_add_u32_clamp, U32, (U32, U32), SATURATE_U32((i64)a + b))
ROW(v_add_i32_clamp, I32, (I32, I32), SATURATE_I32((i64)a + b))
ROW(v_add_u64_clamp, U64, (U64, U64), __builtin_elementwise_add_sat(a, b))
ROW(v_sub_u16_clamp, U16, (U16, U16), SATURATE_U16((i64)a - b))
ROW(v_sub_i16_clamp, I16, (I16, I16), SATURATE_I16(a - b))
ROW(v_sub_u32_clamp, U32, (U32, U32), SATURATE_U32((i64)a - b))
ROW(v_sub_i32_clamp, I32, (I32, I32), SATURATE_I32((i64)a - b))
ROW(v_sub_u64_clamp, U64, (U64, U64), __builtin_elementwise_sub_sat(a, b))
CARRY(v_add_co_u32, U32, (U32, U32), (u64)a + b, result >> 32)
CARRY(v_sub_co_u32, U32, (U32, U32), (u64)a - b, result >> 32)
CARRY(v_add_co_u32_clamp, U32, (U32, U32), SATURATE_U32((i64)a + b), a + b < a)
CARRY(v_sub_co_u32_clamp, U32, (U32, U32), SATURATE_U32((i64)a - b), a < b)
CARRY(v_addc_co_u32, U32, (U32, U32, MASK), (u64)a + b + c, result >> 32)
CARRY(v_subb_co_u32, U32, (U32, U32, MASK), (u64)a - b - c, result >> 32)
ROW(v_add3_u32, U32, (U32, U32, U32), a + b + c)
ROW(v_xad_u32, U32, (U32, U32, U32), (a ^ b) + c)
ROW(v_add_lshl_u32, U32, (U32, U32, U32), (a + b) << c % 32)
ROW(v_lshl_add_u32, U32, (U32, U32, U32), (a << b % 32) + c)
ROW(v_lshl_add_u64, U64, (U64, U32, U64), (a << (b % 8 > 4 ? 0 : b % 8)) + c)
ROW(v_sad_u8, U32, (U32, U32, U32), sum_of_distances(a, b, 8) + c)
ROW(v_sad_u16, U32, (U32, U32, U32), sum_of_distances(a, b, 16) + c)
ROW(v_sad_u32, U32, (U32, U32, U32), MAX(a, b) - MIN(a, b) + c)

// Products
ROW(v_mul_lo_u16, U16, (U16, U16), a * b)
ROW(v_mul_lo_u32, U32, (U32, U32), a * b)
ROW(v_mul_u64, U64, (U64, U64), a * b)
ROW(v_mul_hi_u32, U32, (U32, U32), (u64)a * b >> 32)
ROW(v_mul_hi_i32, I32, (I32, I32), (i64)a * b >> 32)
ROW(v_mul_u32_u24, U32, (U32, U32), U24(a) * U24(b))
ROW(v_mul_i32_i24, I32, (U32, U32), I24(a) * I24(b))
ROW(v_mul_hi_u32_u24, U32, (U32, U32), (u64)U24(a) * U24(b) >> 32)
ROW(v_mul_hi_i32_i24, I32, (U32, U32), (i64)I24(a) * I24(b) >> 32)
ROW(v_mad_u16, U16, (U16, U16, U16), a * b + c)
ROW(v_mad_i16, I16, (I16, I16, I16), a * b + c)
ROW(v_mad_u32, U32, (U32, U32, U32), a * b + c)
ROW(v_mad_u32_u16, U32, (U16, U16, U32), a * b + c)
ROW(v_mad_i32_i16, I32, (I16, I16, I32), a * b + c)
ROW(v_mad_u32_u24, U32, (U32, U32, U32), U24(a) * U24(b) + c)
ROW(v_mad_i32_i24, I32, (U32, U32, I32), I24(a) * I24(b) + c)
ROW(v_mad_nc_u64_u32, U64, (U32, U32, U64), (u64)a * b + c)
ROW(v_mad_nc_i64_i32, I64, (I32, I32, I64), (i64)a * b + c)
CARRY(v_mad_u64_u32, U64, (U32, U32, U64), (u64)a * b + c, result < c)
CARRY(v_mad_i64_i32, I64, (I32, I32, I64), (__int128)a * b + c, result < 0)

// Minimum, maximum and median
#define ORDER_ROWS(suffix, T)                              \
  ROW(v_min_##suffix, T, (T, T), MIN(a, b))                \
  ROW(v_max_##suffix, T, (T, T), MAX(a, b))                \
  ROW(v_min3_##suffix, T, (T, T, T), MIN(MIN(a, b), c))    \
  ROW(v_max3_##suffix, T, (T, T, T), MAX(MAX(a, b), c))    \
  ROW(v_minmax_##suffix, T, (T, T, T), MAX(MIN(a, b), c))  \
  ROW(v_maxmin_##suffix, T, (T, T, T), MIN(MAX(a, b), c))  \
  ROW(v_med3_##suffix, T, (T, T, T), MEDIAN(a, b, c))
ORDER_ROWS(u16, U16)
ORDER_ROWS(i16, I16)
ORDER_ROWS(u32, U32)
ORDER_ROWS(i32, I32)
ROW(v_min_u64, U64, (U64, U64), MIN(a, b))
ROW(v_max_u64, U64, (U64, U64), MAX(a, b))
ROW(v_min_i64, I64, (I64, I64), MIN(a, b))
ROW(v_max_i64, I64, (I64, I64), MAX(a, b))

// A sum that saturates, and then a minimum or a maximum
#define SUM_AND_ORDER_ROWS(suffix, T)                                     \
  ROW(v_add_min_##suffix, T, (T, T, T), MIN(SATURATE_##T((i64)a + b), c)) \
  ROW(v_add_max_##suffix, T, (T, T, T), MAX(SATURATE_##T((i64)a + b), c))
SUM_AND_ORDER_ROWS(u16, U16)
SUM_AND_ORDER_ROWS(i16, I16)
SUM_AND_ORDER_ROWS(u32, U32)
SUM_AND_ORDER_ROWS(i32, I32)

// Conversions between widths
ROW(v_cvt_u32_u16, U32, (U16), a)
ROW(v_cvt_i32_i16, I32, (I16), a)
ROW(v_cvt_pk_u16_u32, U32, (U32, U32), SATURATE_U16(a) | SATURATE_U16(b) << 16)
ROW(v_cvt_pk_i16_i32, U32, (I32, I32), (SATURATE_I16(a) & 0xFFFF) | SATURATE_I16(b) << 16)
ROW(v_sat_pk_u8_i16, U16, (I32), CLAMP((short)a, 0, 255) | CLAMP(a >> 16, 0, 255) << 8)
ROW(v_ashr_pk_u8_i32, U16, (I32, I32, U32), CLAMP(a >> c % 32, 0, 255) | CLAMP(b >> c % 32, 0, 255) << 8)
ROW(v_ashr_pk_i8_i32, U16, (I32, I32, U32),
    (CLAMP(a >> c % 32, -128, 127) & 0xFF) | CLAMP(b >> c % 32, -128, 127) << 8)

// These rows are parts of instructions, and find the lane to read; see instructions/lanes.py.
ROW(lane_at_address, U32, (U32, U32, U32), (lane & ~c) | ((a + b) / 4 & c))
ROW(lane_in_row, U32, (U32, U32, U32), ((lane & ~15) ^ c) | (((u64)b << 32 | a) >> lane % 16 * 4 & 15))
ROW(lane_as_mask, U64, (U32, U32), 1ul << a % b)
