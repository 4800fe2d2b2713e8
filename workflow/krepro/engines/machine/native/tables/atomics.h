// The value that an atomic instruction leaves in memory. a is the old value, and b and c are the data.

#define ATOMIC_ROWS(width, U, I)                                          \
  ROW(atomic_swap_b##width, U, (U, U), b)                                 \
  ROW(atomic_cmpswap_b##width, U, (U, U, U), a == c ? b : a)              \
  ROW(atomic_and_b##width, U, (U, U), a & b)                              \
  ROW(atomic_or_b##width, U, (U, U), a | b)                               \
  ROW(atomic_xor_b##width, U, (U, U), a ^ b)                              \
  ROW(atomic_add_u##width, U, (U, U), a + b)                              \
  ROW(atomic_sub_u##width, U, (U, U), a - b)                              \
  ROW(atomic_rsub_u##width, U, (U, U), b - a)                             \
  ROW(atomic_inc_u##width, U, (U, U), a >= b ? 0 : a + 1)                 \
  ROW(atomic_dec_u##width, U, (U, U), a == 0 || a > b ? b : a - 1)        \
  ROW(atomic_min_u##width, U, (U, U), MIN(a, b))                          \
  ROW(atomic_max_u##width, U, (U, U), MAX(a, b))                          \
  ROW(atomic_min_i##width, I, (I, I), MIN(a, b))                          \
  ROW(atomic_max_i##width, I, (I, I), MAX(a, b))                          \
  ROW(atomic_add_f##width, F##width, (F##width, F##width), a + b)         \
  ROW(atomic_min_f##width, F##width, (F##width, F##width), MIN_NUM(a, b)) \
  ROW(atomic_max_f##width, F##width, (F##width, F##width), MAX_NUM(a, b))
ATOMIC_ROWS(32, U32, I32)
ATOMIC_ROWS(64, U64, I64)
ROW(atomic_add_flushed_f32, F32, (F32, F32), flushed(flushed(a) + flushed(b)))
ROW(atomic_cond_sub_u32, U32, (U32, U32), a >= b ? a - b : a)
ROW(atomic_sub_clamp_u32, U32, (U32, U32), a >= b ? a - b : 0)

#define PACKED_SUM(to, from, a, b) (to(from(a) + from(b)) | to(from((a) >> 16) + from((b) >> 16)) << 16)
ROW(atomic_pk_add_f16, U32, (U32, U32), PACKED_SUM(to_half, from_half, a, b))
ROW(atomic_pk_add_bf16, U32, (U32, U32), PACKED_SUM(to_bfloat, from_bfloat, a, b))
