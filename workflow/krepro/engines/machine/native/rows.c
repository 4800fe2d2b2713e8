// The tables of what each arithmetic instruction computes, and the macros in which they are written.
//
//   ROW(name, RESULT, (INPUTS...), value)
//   CARRY(name, RESULT, (INPUTS...), value, carry)
//
// `value` is the result for one lane, as an expression of the inputs a, b, c and d. `carry` goes to
// VCC or SCC, and may use `result`. Both may also use the `lane` and the `mode`.
//
// A type is U, I or F with a width, or BF16. B is for plain bits that accept the sign modifiers of a
// float, and a MASK has one bit for each lane.

// GET_<type>(n) is input n of the current lane.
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

// BITS_<type>(value) is a result as it is stored.
#define BITS_MASK(value) ((value) != 0)
#define BITS_U16(value) ((u32)(value) & 0xFFFF)
#define BITS_U32(value) ((u32)(value))
#define BITS_U64(value) ((u64)(value))
#define BITS_F16(value) to_half(mode & SATURATES ? saturated(value, 65504) : (value))
#define BITS_BF16(value) to_bfloat(value)
#define BITS_F32(value) AS(u32, (float)(value))
#define BITS_F64(value) AS(u64, (double)(value))
#define BITS_I16 BITS_U16
#define BITS_I32 BITS_U32
#define BITS_I64 BITS_U64

// Every row declares all four inputs, though most use fewer.
#define DECLARE_FOUR_INPUTS(A, B, C, D, ...) \
  [[maybe_unused]] auto a = GET_##A(0);      \
  [[maybe_unused]] auto b = GET_##B(1);      \
  [[maybe_unused]] auto c = GET_##C(2);      \
  [[maybe_unused]] auto d = GET_##D(3);
#define DECLARE_INPUTS(...) DECLARE_FOUR_INPUTS(__VA_ARGS__, NONE, NONE, NONE)

// Defines a row's Operation, and its Row in the section `rows`, which the linker turns into an array.
#define DEFINE_ROW(name, RESULT, inputs, value, has_carry, carried)                                    \
  static void name(Results *restrict results, const Words *in, u32 count, [[maybe_unused]] u32 mode) { \
    _Pragma("clang loop interleave(disable) unroll(disable)")                                          \
    for (u32 lane = 0; lane < count; lane++) {                                                         \
      DECLARE_INPUTS inputs                                                                            \
      auto result = value;                                                                             \
      auto bits = BITS_##RESULT(result);                                                               \
      results->low[lane] = bits;                                                                       \
      if (sizeof bits == 8) results->high[lane] = (u64)bits >> 32;                                     \
      if (has_carry) results->carry[lane] = (carried) != 0;                                            \
    }                                                                                                  \
  }                                                                                                    \
  [[gnu::section("rows"), gnu::used, gnu::retain]]                                                     \
  static const Row row_##name = {#name, #RESULT, #inputs, name, has_carry};

#define ROW(name, RESULT, inputs, value) DEFINE_ROW(name, RESULT, inputs, value, false, 0)
#define CARRY(name, RESULT, inputs, value, carry) DEFINE_ROW(name, RESULT, inputs, value, true, carry)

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

// Returns the row with this number, or null after the last. library.py reads the tables through it.
const Row *krepro_row(u32 number) {
  return __start_rows + number < __stop_rows ? __start_rows + number : nullptr;
}
