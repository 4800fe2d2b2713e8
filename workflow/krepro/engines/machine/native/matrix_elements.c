// Reading a matrix from a wave's registers into an array of f64, and writing one back.
//
// instructions/layouts.py says where each element lies. In every layout, the elements come in strips:
// neighbours in the array that lie at the same bits of neighbouring lanes. The host converts a strip
// with vector instructions.

// The flushed types read and write subnormal numbers as zero. XF32 ignores an f32's last 13 bits.
enum Element {
  LOOKED_UP, HALF, BFLOAT, SINGLE, XF32, DOUBLE, INTEGER, FLUSHED_HALF, FLUSHED_BFLOAT, FLUSHED_SINGLE,
};

typedef struct {
  const u32 *places;    // for each strip: the index of its first word in the operand, times 32, plus its bit
  const float *values;  // for each code, if the elements are LOOKED_UP
  u32 element, bits;
  u32 strips, strip_width;
} MatrixOperand;

enum { WIDE_STRIP = 16 };  // Only the matrices of 4 by 4 have narrower strips.

static u32 element_count(const MatrixOperand *layout) { return layout->strips * layout->strip_width; }

// Widens an f16, with the host's own instruction if it has one.
static inline float widened_half(u32 half) {
#ifdef __F16C__
  return AS(_Float16, (u16)half);
#else
  return from_half(half);
#endif
}

// Returns the element that starts at bit `shift` of a word. It may go on in the lane's next register.
[[gnu::always_inline]]
static inline double element_at(const MatrixOperand *layout, enum Element element, const u32 *word, u32 shift) {
  u32 bits = word[0] >> shift;
  switch (element) {
    case HALF: return widened_half(bits);
    case BFLOAT: return from_bfloat(bits);
    case SINGLE: return AS(float, word[0]);
    case XF32: return IS_NAN(AS(float, bits)) ? AS(float, bits) : AS(float, bits & ~LOW_BITS(13));
    case DOUBLE: return AS(double, word[0] | (u64)word[LANES] << 32);
    case INTEGER: return (i32)word[0];
    case FLUSHED_HALF: return widened_half(bits & 0x7C00 ? bits : bits & 0x8000);
    case FLUSHED_BFLOAT: return flushed(from_bfloat(bits));
    case FLUSHED_SINGLE: return flushed(AS(float, word[0]));
    default:
      if (shift + layout->bits > 32) bits |= word[LANES] << (32 - shift);
      return layout->values[bits & LOW_BITS(layout->bits)];
  }
}

[[gnu::always_inline]]
static inline void set_element(enum Element element, u32 *word, u32 shift, bool saturates, double value) {
  u16 *half = (u16 *)word + shift / 16;
  switch (element) {
    case HALF: *half = to_half(rounded_to_odd(value)); break;
    case BFLOAT: *half = to_bfloat(rounded_to_odd(value)); break;
    case SINGLE: *word = AS(u32, (float)value); break;
    case FLUSHED_SINGLE: *word = AS(u32, flushed(value)); break;
    case INTEGER: *word = saturates ? SATURATE_I32(value) : (i64)value; break;
    default:
      word[0] = AS(u64, value);
      word[LANES] = AS(u64, value) >> 32;
  }
}

// ---- The loops over strips. Each call with a constant `element` and `width` becomes vector code.

[[gnu::always_inline]]
static inline void read_strips(MatrixOperand layout, enum Element element, u32 width, const u32 *restrict words,
                               double *restrict elements) {
  for (u32 strip = 0; strip < layout.strips; strip++, elements += width) {
    u32 place = layout.places[strip];
#pragma clang loop unroll(disable)
    for (u32 n = 0; n < width; n++) elements[n] = element_at(&layout, element, words + place / 32 + n, place % 32);
  }
}

[[gnu::always_inline]]
static inline void write_strips(MatrixOperand layout, enum Element element, u32 width, u32 *restrict words,
                                bool saturates, const double *restrict elements) {
  for (u32 strip = 0; strip < layout.strips; strip++, elements += width) {
    u32 place = layout.places[strip];
#pragma clang loop unroll(disable)
    for (u32 n = 0; n < width; n++) set_element(element, words + place / 32 + n, place % 32, saturates, elements[n]);
  }
}

// ---- Whole operands

// Reads the elements of an operand. A constant or an SGPR gives all of them the same value.
static void read_matrix(Wave *wave, const Operand *operand, MatrixOperand layout, double *elements) {
  if (!is_vector(operand)) {
    u64 bits = read_scalar(wave, operand);
    const u32 words[LANES + 1] = {bits, [LANES] = bits >> 32};
    double value = element_at(&layout, layout.element, words, 0);
    for (u32 n = 0; n < element_count(&layout); n++) elements[n] = value;
    return;
  }
  for (u32 n = 0; n < operand->words; n++) readable(wave, operand->number + n, all_lanes(), halves_of(operand));
  const u32 *words = words_of(wave, operand->number);
  if (layout.strip_width == WIDE_STRIP) {
    switch (layout.element) {
      case LOOKED_UP: return read_strips(layout, LOOKED_UP, WIDE_STRIP, words, elements);
      case HALF: return read_strips(layout, HALF, WIDE_STRIP, words, elements);
      case BFLOAT: return read_strips(layout, BFLOAT, WIDE_STRIP, words, elements);
      case SINGLE: return read_strips(layout, SINGLE, WIDE_STRIP, words, elements);
      case FLUSHED_HALF: return read_strips(layout, FLUSHED_HALF, WIDE_STRIP, words, elements);
      case FLUSHED_BFLOAT: return read_strips(layout, FLUSHED_BFLOAT, WIDE_STRIP, words, elements);
      case FLUSHED_SINGLE: return read_strips(layout, FLUSHED_SINGLE, WIDE_STRIP, words, elements);
    }
  }
  read_strips(layout, layout.element, layout.strip_width, words, elements);
}

// Rounds the elements to the operand's type and writes them. Only integers can saturate.
static void write_matrix(Wave *wave, const Operand *operand, MatrixOperand layout, bool saturates,
                         const double *elements) {
  for (u32 n = 0; n < operand->words; n++)
    writable(wave, operand->number + n, all_lanes(), halves_of(operand), NO_QUEUE);
  u32 *words = words_of(wave, operand->number);
  if (layout.strip_width == WIDE_STRIP) {
    switch (layout.element) {
      case SINGLE: return write_strips(layout, SINGLE, WIDE_STRIP, words, saturates, elements);
      case FLUSHED_SINGLE: return write_strips(layout, FLUSHED_SINGLE, WIDE_STRIP, words, saturates, elements);
    }
  }
  write_strips(layout, layout.element, layout.strip_width, words, saturates, elements);
}
