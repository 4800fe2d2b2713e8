// The step that computes: it fetches operands, runs a row of the tables, and writes the results.

// ---- How a row is written
//
//   ROW(name, RESULT, (INPUTS...), value)
//   CARRY(name, RESULT, (INPUTS...), value, carry)
//
// The inputs are a, b, c and d. `carry` goes to VCC or SCC, and may name the `result`. Both may name
// the `lane` and the `mode`. B is for bits that take the modifiers of a float; a MASK has one bit a lane.

#define LOW(n) in[n].low[lane]
#define WIDE(n) ((u64)in[n].high[lane] << 32 | LOW(n))
#define GET_NONE(n) 0
#define GET_MASK(n) LOW(n)
#define GET_U16(n) (LOW(n) & 0xFFFF)
#define GET_I16(n) ((i32)(short)LOW(n))
#define GET_U32(n) LOW(n)
#define GET_I32(n) ((i32)LOW(n))
#define GET_U64(n) WIDE(n)
#define GET_I64(n) ((i64)WIDE(n))
#define GET_F16(n) from_half(LOW(n))
#define GET_BF16(n) from_bfloat(LOW(n))
#define GET_F32(n) AS(float, LOW(n))
#define GET_F64(n) AS(double, WIDE(n))
#define GET_B16 GET_U16
#define GET_B32 GET_U32
#define GET_B64 GET_U64

#define BITS_MASK(value) ((value) != 0)
#define BITS_U16(value) ((u32)(value) & 0xFFFF)
#define BITS_U32(value) ((u32)(value))
#define BITS_U64(value) ((u64)(value))
#define BITS_F16(value) to_half(mode & SATURATES ? within_half(value) : (value))
#define BITS_BF16(value) to_bfloat(value)
#define BITS_F32(value) AS(u32, (float)(value))
#define BITS_F64(value) AS(u64, (double)(value))
#define BITS_I16 BITS_U16
#define BITS_I32 BITS_U32
#define BITS_I64 BITS_U64

#define FOUR_INPUTS(A, B, C, D, ...) \
  auto a = GET_##A(0); auto b = GET_##B(1); auto c = GET_##C(2); auto d = GET_##D(3);
#define INPUTS(...) FOUR_INPUTS(__VA_ARGS__, NONE, NONE, NONE)

#define DEFINE(name, RESULT, inputs, value, carries, carried)                              \
  static void name(Results *restrict results, const Words *in, u32 count, u32 mode) {      \
    _Pragma("clang loop interleave(disable) unroll(disable)")                              \
    for (u32 lane = 0; lane < count; lane++) {                                             \
      INPUTS inputs                                                                        \
      auto result = value;                                                                 \
      auto bits = BITS_##RESULT(result);                                                   \
      results->low[lane] = bits;                                                           \
      if (sizeof bits == 8) results->high[lane] = (u64)bits >> 32;                         \
      if (carries) results->carry[lane] = (carried) != 0;                                  \
    }                                                                                      \
  }                                                                                        \
  [[gnu::section("rows"), gnu::used, gnu::retain]]                                         \
  static const Row row_##name = {#name, #RESULT, #inputs, name, carries};

#define ROW(name, RESULT, inputs, value) DEFINE(name, RESULT, inputs, value, false, 0)
#define CARRY(name, RESULT, inputs, value, carry) DEFINE(name, RESULT, inputs, value, true, carry)

#define ABS __builtin_elementwise_abs
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define WITHIN(value, least, most) MIN(MAX(value, least), most)

static float within_half(float value) {
  return ABS(value) > 65504 && !__builtin_isinf(value) ? __builtin_copysignf(65504, value) : value;
}

#include "tables/integers.h"
#include "tables/scalars.h"
#include "tables/reals.h"
#include "tables/division.h"
#include "tables/conversions.h"
#include "tables/small_floats.h"
#include "tables/comparisons.h"
#include "tables/dot_products.h"
#include "tables/atomics.h"

extern const Row __start_rows[], __stop_rows[];

const Row *krepro_row(u32 number) {
  return __start_rows + number < __stop_rows ? __start_rows + number : nullptr;
}

// ---- Modes and modifiers

static bool is_real(const Operand *operand) {
  return operand->treatment != AS_BITS && operand->treatment != AS_MASK;
}

enum { OF_INPUTS = 1, OF_RESULTS = 2 };

static bool flushes(u32 mode, const Operand *operand, u32 side) {
  return is_real(operand) && !(mode >> (operand->treatment == AS_F32 ? 4 : 6) & side);
}

static void flush(u32 treatment, u32 *low, u32 *high, u32 count) {
  static const u32 exponents[] = {[AS_F16] = 0x7C00, [AS_F32] = 0x7F800000, [AS_F64] = 0x7FF00000};
  u32 *top = treatment == AS_F64 ? high : low, sign = treatment == AS_F16 ? 0x8000 : 0x80000000;
  for (u32 n = 0; n < count; n++) {
    if (top[n] & exponents[treatment]) continue;
    u32 zero = top[n] & sign;
    low[n] = 0;
    top[n] = zero;
  }
}

static Words with_subnormals_flushed(const Operand *operand, Words words, u32 count, Room *room) {
  __builtin_memmove(room->low, words.low, 4 * count);
  __builtin_memmove(room->high, words.high, 4 * count);
  flush(operand->treatment, room->low, room->high, count);
  return (Words){room->low, room->high};
}

// The output modifier, and then `clamp`.
static void modify(const Step *step, Results *results, u32 count, u32 mode) {
  u32 treatment = step->out[0].treatment;
  const Words in[] = {{results->low, results->high}};
  for (u32 lane = 0; lane < count; lane++) {
    double value = treatment == AS_F16 ? GET_F16(0) : treatment == AS_F32 ? GET_F32(0) : GET_F64(0);
    value *= step->factor;
    if (step->flags & CLAMPS && (value == value || mode & CLAMPS_NAN)) value = WITHIN(value, 0, 1);
    u64 bits = treatment == AS_F16 ? BITS_F16(value) : treatment == AS_F32 ? BITS_F32(value) : BITS_F64(value);
    results->low[lane] = bits;
    results->high[lane] = bits >> 32;
  }
}

// With M0 added, if the instruction or the mode says so. `place` is its bit among M0's flags.
static const Operand *indexed(Wave *wave, const Operand *operand, u32 place, Operand *moved) {
  bool is_in_the_mode = wave->scalars[MODE] & INDEXES_VGPRS && is_vector(operand);
  if (!operand->is_indexed && !is_in_the_mode) return operand;
  u32 m0 = *to_read(wave, M0, 1, is_in_the_mode ? LOW_HALF : BOTH_HALVES);
  u32 index = is_in_the_mode ? (m0 >> 12 >> place & 1) * (m0 & 0xFF) : m0;
  u32 file = operand->number & ~0xFF, size = file ? 256 : M0;
  if (index >= size - (operand->number - file)) fail(wave, NO_SUCH_REGISTER, file + size - 1, NO_STEP);
  *moved = *operand;
  moved->number += index;
  return moved;
}

static void put_mask(Wave *wave, const Operand *operand, const u32 *bits, u64 lanes, u32 count) {
  u64 mask = 0;
  for (u64 n = 0; n < count; n++) mask |= (u64)bits[n] << n;
  put_scalar(wave, operand, mask & lanes);
}

static void compute(Wave *wave, const Step *step) {
  Room rooms[4];
  Words in[4];
  Operand moved;
  u64 lanes = lanes_of(wave, step);
  u32 count = lane_count(step), mode = wave->scalars[MODE];
  for (u32 n = 0; n < 4 && step->in[n].source; n++) {
    const Operand *operand = indexed(wave, &step->in[n], n, &moved);
    in[n] = fetch(wave, operand, lanes, count, &rooms[n]);
    if (flushes(mode, operand, OF_INPUTS)) in[n] = with_subnormals_flushed(operand, in[n], count, &rooms[n]);
  }

  _Alignas(64) Results results;
  ((Operation *)step->detail)(&results, in, count, mode);

  const Operand *out = indexed(wave, &step->out[0], 3, &moved);
  if (is_real(out)) {
    bool is_flushed = flushes(mode, out, OF_RESULTS);
    // Hardware ignores an output modifier in some of the other modes.
    bool has_a_doubtful_factor = step->factor != 1 && (mode & IS_IEEE || !is_flushed);
    if (mode & ROUNDING || has_a_doubtful_factor) fail(wave, UNMODELLED, 0, NO_STEP);
    if (step->factor != 1 || step->flags & CLAMPS) modify(step, &results, count, mode);
    if (is_flushed) flush(out->treatment, results.low, results.high, count);
  }
  if (out->treatment == AS_MASK) {
    put_mask(wave, out, results.low, lanes, count);
  } else if (out->source) {
    put(wave, out, 0, results.low, lanes, NO_QUEUE);
    if (out->words > 1) put(wave, out, 1, results.high, lanes, NO_QUEUE);
  }
  if (step->out[1].source) put_mask(wave, &step->out[1], results.carry, lanes, count);
}
