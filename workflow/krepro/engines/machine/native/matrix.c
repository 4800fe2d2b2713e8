// The step MULTIPLY, for matrix instructions: out[0] = in[0] times in[1], plus in[2].
//
// in[3] and in[4] may hold scales for the two factors. instructions/layouts.py says where each element
// lies. Sums are taken in f64, and rounded to the result's type at the end.

enum Element { LOOKED_UP, SINGLE, DOUBLE, INTEGER, HALF, BFLOAT };

typedef struct {
  const u32 *places;    // for each element: the index of its word in the operand, times 32, plus its bit
  const float *values;  // for each code, if the elements are LOOKED_UP
  u32 element, bits;
} MatrixOperand;

typedef struct {
  MatrixOperand a, b, c;    // indexed as [block][row][k], [block][k][column] and [block][row][column]
  u32 blocks, size, depth;  // each block's result is square
  u32 flushes;              // subnormal numbers in C and in the result become zero
  u32 needs_copies;         // every 16 lanes must hold the same A and B
  u32 may_saturate;         // the mode can make the result saturate, which is not modelled
} Matrix;

enum { MOST_ELEMENTS = 2048, ELEMENTS_PER_SCALE = 32 };

static double element_at(const MatrixOperand *layout, const u32 *words, u32 place) {
  const u32 *word = words + place / 32;
  u64 bits = (word[0] | (u64)word[LANES] << 32) >> place % 32;  // An element may span two registers.
  switch (layout->element) {
    case LOOKED_UP: return layout->values[bits & LOW_BITS(layout->bits)];
    case SINGLE: return AS(float, (u32)bits);
    case DOUBLE: return AS(double, bits);
    case INTEGER: return (i32)bits;
    case HALF: return from_half(bits);
    default: return from_bfloat(bits);
  }
}

static void read_matrix(Wave *wave, const Operand *operand, MatrixOperand layout, u32 count, double *elements) {
  if (operand->source == CONSTANT) {
    const u32 words[LANES + 1] = {operand->constant, [LANES] = operand->constant >> 32};
    for (u32 n = 0; n < count; n++) elements[n] = element_at(&layout, words, 0);
    return;
  }
  for (u32 n = 0; n < operand->words; n++) readable(wave, operand->number + n, all_lanes(), halves_of(operand));
  const u32 *words = words_of(wave, operand->number);
  for (u32 n = 0; n < count; n++) elements[n] = element_at(&layout, words, layout.places[n]);
}

static void write_matrix(Wave *wave, const Step *step, const Matrix *matrix, u32 count, const double *elements) {
  const Operand *out = &step->out[0];
  for (u32 n = 0; n < out->words; n++) writable(wave, out->number + n, all_lanes(), halves_of(out), NO_QUEUE);
  for (u32 n = 0; n < count; n++) {
    u32 place = matrix->c.places[n];
    u32 *word = words_of(wave, out->number) + place / 32;
    u16 *half = (u16 *)word + place % 32 / 16;
    double value = elements[n];
    switch (matrix->c.element) {
      case SINGLE: *word = AS(u32, matrix->flushes ? flushed(value) : (float)value); break;
      case DOUBLE:
        word[0] = AS(u64, value);
        word[LANES] = AS(u64, value) >> 32;
        break;
      case INTEGER: *word = step->flags & CLAMPS ? SATURATE_I32(value) : (i64)value; break;
      case HALF: *half = to_half(rounded_to_odd(value)); break;
      default: *half = to_bfloat(rounded_to_odd(value));
    }
  }
}

// Scales A or B. Each lane holds the scale of 32 elements of one row of A, or of one column of B.
static void apply_scales(Wave *wave, const Operand *operand, const Matrix *matrix, bool is_b, double *elements) {
  OperandBuffer buffer;
  u32 size = matrix->size, depth = matrix->depth;
  const u32 *exponents = read_operand(wave, operand, all_lanes(), LANES, &buffer).low;
  for (u32 lane = 0; lane < LANES; lane++) {
    double factor = scale_of(exponents[lane]);
    u32 outer = lane % size, first_k = lane / size * ELEMENTS_PER_SCALE;
    for (u32 k = first_k; k < first_k + ELEMENTS_PER_SCALE; k++)
      elements[is_b ? k * size + outer : outer * depth + k] *= factor;
  }
}

// Fails unless every 16 lanes hold the same values, as gfx11's WMMA requires.
static void check_copies(Wave *wave, const Operand *operand) {
  for (u32 n = 0; n < operand->words; n++) {
    const u32 *words = words_of(wave, operand->number + n);
    for (u32 first = 16; first < dispatch->wave_size; first += 16)
      if (memcmp(words, words + first, 4 * 16)) fail(wave, UNEQUAL_COPIES, operand->number + n, NO_STEP);
  }
}

[[gnu::always_inline]]
static inline void add_product(double *c, const double *a, const double *b, u32 size, u32 depth) {
  for (u32 row = 0; row < size; row++) {
    double sums[32];
    memcpy(sums, c + row * size, sizeof *c * size);
    for (u32 k = 0; k < depth; k++)
      for (u32 column = 0; column < size; column++) sums[column] += a[row * depth + k] * b[k * size + column];
    memcpy(c + row * size, sums, sizeof *c * size);
  }
}

static void run_multiply(Wave *wave, const Step *step) {
  _Alignas(64) static double a[MOST_ELEMENTS], b[MOST_ELEMENTS], c[MOST_ELEMENTS];
  const Matrix *matrix = (const Matrix *)step->detail;
  if (matrix->may_saturate && wave->scalars[MODE] & SATURATES) fail(wave, UNMODELLED, 0, NO_STEP);
  u32 size = matrix->size, depth = matrix->depth;
  u32 inputs = size * depth, results = size * size;  // of each block
  read_matrix(wave, &step->in[0], matrix->a, matrix->blocks * inputs, a);
  read_matrix(wave, &step->in[1], matrix->b, matrix->blocks * inputs, b);
  read_matrix(wave, &step->in[2], matrix->c, matrix->blocks * results, c);
  if (matrix->flushes)
    for (u32 n = 0; n < matrix->blocks * results; n++) c[n] = flushed(c[n]);
  if (matrix->needs_copies) {
    check_copies(wave, &step->in[0]);
    check_copies(wave, &step->in[1]);
  }
  if (step->in[3].source) {
    apply_scales(wave, &step->in[3], matrix, false, a);
    apply_scales(wave, &step->in[4], matrix, true, b);
  }
  for (u32 n = 0; n < matrix->blocks; n++) {
    // With a constant size, each call becomes vector code.
    if (size == 32) add_product(c + n * results, a + n * inputs, b + n * inputs, 32, depth);
    else if (size == 16) add_product(c + n * results, a + n * inputs, b + n * inputs, 16, depth);
    else add_product(c + n * results, a + n * inputs, b + n * inputs, 4, depth);
  }
  write_matrix(wave, step, matrix, matrix->blocks * results, c);
}
