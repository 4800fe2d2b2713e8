// Scalar instructions that no vector instruction equals. The carry of a row goes to SCC.

// A row that sets SCC if its result is not zero.
#define NONZERO(name, RESULT, inputs, value) CARRY(name, RESULT, inputs, value, BITS_##RESULT(result))
#define FIELD_BITS(choice) ((choice) >> 16 & 0x7F)

#define WORD_ROWS(width, U, I)                                                                  \
  ROW(s_cselect_b##width, U, (U, U, MASK), c ? a : b)                                           \
  ROW(s_cmov_b##width, U, (U, U, MASK), c ? a : b)                                              \
  NONZERO(s_not_b##width, U, (U), ~a)                                                           \
  NONZERO(s_and_b##width, U, (U, U), a & b)                                                     \
  NONZERO(s_or_b##width, U, (U, U), a | b)                                                      \
  NONZERO(s_xor_b##width, U, (U, U), a ^ b)                                                     \
  NONZERO(s_nand_b##width, U, (U, U), ~(a & b))                                                 \
  NONZERO(s_nor_b##width, U, (U, U), ~(a | b))                                                  \
  NONZERO(s_xnor_b##width, U, (U, U), ~(a ^ b))                                                 \
  NONZERO(s_andn1_b##width, U, (U, U), ~a & b)                                                  \
  NONZERO(s_andn2_b##width, U, (U, U), a & ~b)                                                  \
  NONZERO(s_orn1_b##width, U, (U, U), ~a | b)                                                   \
  NONZERO(s_orn2_b##width, U, (U, U), a | ~b)                                                   \
  NONZERO(s_lshl_b##width, U, (U, U32), a << b % width)                                         \
  NONZERO(s_lshr_b##width, U, (U, U32), a >> b % width)                                         \
  NONZERO(s_ashr_i##width, I, (I, U32), a >> b % width)                                         \
  NONZERO(s_bfe_u##width, U, (U, U32), unsigned_field(a, b % width, FIELD_BITS(b)))             \
  NONZERO(s_bfe_i##width, I, (I, U32), signed_field(a, b % width, MIN(FIELD_BITS(b), width)))   \
  ROW(s_bfm_b##width, U, (U32, U32), ((1ul << a % width) - 1) << b % width)                     \
  ROW(s_brev_b##width, U, (U), __builtin_bitreverse##width(a))                                  \
  ROW(s_bitset0_b##width, U, (U32, U), b & ~(1ul << a % width))                                 \
  ROW(s_bitset1_b##width, U, (U32, U), b | 1ul << a % width)                                    \
  ROW(s_bitcmp0_b##width, MASK, (U, U32), ~a >> b % width & 1)                                  \
  ROW(s_bitcmp1_b##width, MASK, (U, U32), a >> b % width & 1)                                   \
  NONZERO(s_bcnt0_i32_b##width, U32, (U), __builtin_popcountg(~a))                              \
  NONZERO(s_bcnt1_i32_b##width, U32, (U), __builtin_popcountg(a))                               \
  ROW(s_ff0_i32_b##width, I32, (U), __builtin_ctzg(~a, -1))                                     \
  ROW(s_ff1_i32_b##width, I32, (U), __builtin_ctzg(a, -1))                                      \
  ROW(s_flbit_i32_b##width, I32, (U), __builtin_clzg(a, -1))                                    \
  ROW(s_flbit_i32_i##width, I32, (U), __builtin_clzg(a >> (width - 1) ? ~a : a, -1))
WORD_ROWS(32, U32, I32)
WORD_ROWS(64, U64, I64)

CARRY(s_add_i32, I32, (I32, I32), (i64)a + b, result != (i32)result)
CARRY(s_sub_i32, I32, (I32, I32), (i64)a - b, result != (i32)result)
CARRY(s_lshl1_add_u32, U32, (U32, U32), ((u64)a << 1) + b, result >> 32)
CARRY(s_lshl2_add_u32, U32, (U32, U32), ((u64)a << 2) + b, result >> 32)
CARRY(s_lshl3_add_u32, U32, (U32, U32), ((u64)a << 3) + b, result >> 32)
CARRY(s_lshl4_add_u32, U32, (U32, U32), ((u64)a << 4) + b, result >> 32)
CARRY(s_min_i32, I32, (I32, I32), MIN(a, b), a < b)
CARRY(s_min_u32, U32, (U32, U32), MIN(a, b), a < b)
CARRY(s_max_i32, I32, (I32, I32), MAX(a, b), a >= b)
CARRY(s_max_u32, U32, (U32, U32), MAX(a, b), a >= b)
NONZERO(s_abs_i32, I32, (I32), ABS((i64)a))
NONZERO(s_absdiff_i32, I32, (I32, I32), ABS((i64)(a - b)))
ROW(s_sext_i32_i8, I32, (U32), (signed char)a)
ROW(s_sext_i32_i16, I32, (U32), (short)a)
ROW(s_pack_ll_b32_b16, U32, (U32, U32), (a & 0xFFFF) | b << 16)
ROW(s_pack_lh_b32_b16, U32, (U32, U32), (a & 0xFFFF) | (b & 0xFFFF0000))
ROW(s_pack_hl_b32_b16, U32, (U32, U32), a >> 16 | b << 16)
ROW(s_pack_hh_b32_b16, U32, (U32, U32), a >> 16 | (b & 0xFFFF0000))
ROW(s_cvt_hi_f32_f16, F32, (U32), from_half(a >> 16))
