// Matrix instructions: out[0] = in[0] times in[1], plus in[2]. in[3] and in[4] may scale the first two.
// instructions/layouts.py says where each element lies. Sums are exact to f64, and are rounded once.

enum Element { LOOKED_UP, SINGLE, DOUBLE, INTEGER, HALF, BFLOAT };

typedef struct {
  const u32 *places;    // of each element: its word among the operand's lanes, times 32, plus its bit
  const float *values;  // of each code, if they are looked up
  u32 element, bits;
} Side;

typedef struct {
  Side a, b, c;  // as [block][row][k], [block][k][column] and [block][row][column]
  u32 blocks, size, depth;  // the result is square
  u32 flushes, needs_equal_halves;
} Matrix;

enum { MOST_ELEMENTS = 2048, SCALED_DEPTH = 32 };

static double element_at(const Side *side, const u32 *words, u32 place) {
  const u32 *word = words + place / 32;
  u64 bits = (word[0] | (u64)word[LANES] << 32) >> place % 32;
  switch (side->element) {
    case LOOKED_UP: return side->values[bits & BELOW(side->bits)];
    case SINGLE: return AS(float, (u32)bits);
    case DOUBLE: return AS(double, bits);
    case INTEGER: return (i32)bits;
    case HALF: return from_half(bits);
    default: return from_bfloat(bits);
  }
}

static void unpack(Wave *wave, const Operand *operand, const Side *side, u32 count, double *elements) {
  if (operand->source == CONSTANT) {
    const u32 words[LANES + 1] = {operand->constant, [LANES] = operand->constant >> 32};
    for (u32 n = 0; n < count; n++) elements[n] = element_at(side, words, 0);
    return;
  }
  for (u32 n = 0; n < operand->words; n++) to_read(wave, operand->number + n, all_lanes(), halves_of(operand));
  const u32 *words = row_of(wave, operand->number);
  Side own = *side;
  for (u32 n = 0; n < count; n++) elements[n] = element_at(&own, words, own.places[n]);
}

static void pack(Wave *wave, const Step *step, const Matrix *matrix, u32 count, const double *elements) {
  const Operand *out = &step->out[0];
  for (u32 n = 0; n < out->words; n++) to_write(wave, out->number + n, all_lanes(), halves_of(out), NO_QUEUE);
  for (u32 n = 0; n < count; n++) {
    u32 place = matrix->c.places[n], *word = row_of(wave, out->number) + place / 32;
    double value = elements[n];
    switch (matrix->c.element) {
      case SINGLE: *word = AS(u32, matrix->flushes ? flushed(value) : (float)value); break;
      case DOUBLE: word[0] = AS(u64, value), word[LANES] = AS(u64, value) >> 32; break;
      case INTEGER: *word = step->flags & CLAMPS ? AS_I32(value) : (i64)value; break;
      case HALF: ((u16 *)word)[place % 32 / 16] = to_half(rounded_to_odd(value)); break;
      default: ((u16 *)word)[place % 32 / 16] = to_bfloat(rounded_to_odd(value));
    }
  }
}

// A lane holds the scale of 32 elements of one row of a, or of one column of b.
static void scale(Wave *wave, const Operand *operand, const Matrix *matrix, bool is_b, double *elements) {
  Room room;
  u32 size = matrix->size, depth = matrix->depth;
  const u32 *exponents = fetch(wave, operand, all_lanes(), LANES, &room).low;
  for (u32 lane = 0; lane < LANES; lane++) {
    double factor = scale_of(exponents[lane]);
    for (u32 n = 0, k = lane / size * SCALED_DEPTH; n < SCALED_DEPTH; n++, k++)
      elements[is_b ? k * size + lane % size : lane % size * depth + k] *= factor;
  }
}

static void require_equal_halves(Wave *wave, const Operand *operand) {
  for (u32 n = 0; n < operand->words; n++) {
    const u32 *row = row_of(wave, operand->number + n);
    if (__builtin_memcmp(row, row + 16, 4 * 16)) fail(wave, UNEQUAL_HALVES, operand->number + n, NO_STEP);
  }
}

[[gnu::always_inline]] static inline void add_product(double *c, const double *a, const double *b, u32 size, u32 depth) {
  for (u32 row = 0; row < size; row++) {
    double sums[32];
    copy(sums, c + row * size, sizeof *c * size);
    for (u32 k = 0; k < depth; k++)
      for (u32 column = 0; column < size; column++) sums[column] += a[row * depth + k] * b[k * size + column];
    copy(c + row * size, sums, sizeof *c * size);
  }
}

static void multiply(Wave *wave, const Step *step) {
  _Alignas(64) static double a[MOST_ELEMENTS], b[MOST_ELEMENTS], c[MOST_ELEMENTS];
  const Matrix *matrix = (const Matrix *)step->detail;
  u32 size = matrix->size, depth = matrix->depth, inputs = size * depth, results = size * size;
  unpack(wave, &step->in[0], &matrix->a, matrix->blocks * inputs, a);
  unpack(wave, &step->in[1], &matrix->b, matrix->blocks * inputs, b);
  unpack(wave, &step->in[2], &matrix->c, matrix->blocks * results, c);
  for (u32 n = 0; matrix->flushes && n < matrix->blocks * results; n++) c[n] = flushed(c[n]);
  for (u32 n = 0; matrix->needs_equal_halves && n < 2; n++) require_equal_halves(wave, &step->in[n]);
  if (step->in[3].source) {
    scale(wave, &step->in[3], matrix, false, a);
    scale(wave, &step->in[4], matrix, true, b);
  }
  for (u32 n = 0; n < matrix->blocks; n++) {
    // With a constant size, each becomes vector code.
    if (size == 32) add_product(c + n * results, a + n * inputs, b + n * inputs, 32, depth);
    else if (size == 16) add_product(c + n * results, a + n * inputs, b + n * inputs, 16, depth);
    else add_product(c + n * results, a + n * inputs, b + n * inputs, 4, depth);
  }
  pack(wave, step, matrix, matrix->blocks * results, c);
}
