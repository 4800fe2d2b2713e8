// The step MULTIPLY, for matrix instructions: out[0] = in[0] times in[1], plus in[2].
//
// If A is sparse, in[3] holds its indices. Otherwise in[3] and in[4] may hold scales for the two
// factors. Sums are taken in f64 in the order of k, and rounded to the result's type at the end.

// instructions/products.py defines the same record. An operand that the instruction lacks has no strips.
typedef struct {
  MatrixOperand a, b, c;             // indexed as [block][k][row], [block][k][column] and [block][row][column]
  MatrixOperand indices;             // one for each stored element of a sparse A
  MatrixOperand a_scales, b_scales;  // indexed as [group of k][row] and [group of k][column]
  u32 blocks, size, depth;           // each block's result is square
  u32 needs_copies;                  // every 16 lanes must hold the same A and B
  u32 may_saturate;                  // the mode can make the result saturate, which is not modelled
} Matrix;

enum { MOST_ELEMENTS = 2048 };

// ---- The factors

// Reads a sparse A, and expands each pair of stored elements to four elements, of which two are zero.
static void read_sparse_factor(Wave *wave, const Step *step, const Matrix *matrix, double *a) {
  static double stored[MOST_ELEMENTS / 2], indices[MOST_ELEMENTS / 2];
  u32 size = matrix->size;
  read_matrix(wave, &step->in[0], matrix->a, stored);
  read_matrix(wave, &step->in[3], matrix->indices, indices);
  memset(a, 0, sizeof *a * matrix->depth * size);
  for (u32 pair = 0; pair < matrix->depth / 4; pair++) {
    for (u32 row = 0; row < size; row++) {
      u32 first = 2 * pair * size + row, second = first + size;
      // The manuals define the result only for indices that ascend.
      if (indices[first] >= indices[second]) fail(wave, UNMODELLED, 0, NO_STEP);
      a[(4 * pair + (u32)indices[first]) * size + row] = stored[first];
      a[(4 * pair + (u32)indices[second]) * size + row] = stored[second];
    }
  }
}

// Multiplies the elements of A or B by their scales.
static void apply_scales(Wave *wave, const Operand *operand, MatrixOperand layout, const Matrix *matrix,
                         double *elements) {
  static double scales[MOST_ELEMENTS];
  read_matrix(wave, operand, layout, scales);
  u32 size = matrix->size, depth_of_a_group = matrix->depth * size / element_count(&layout);
  for (u32 k = 0; k < matrix->depth; k++) {
    const double *of_its_group = scales + k / depth_of_a_group * size;
    for (u32 outer = 0; outer < size; outer++) *elements++ *= of_its_group[outer];
  }
}

// Fails unless every 16 lanes hold the same values, as gfx11's WMMA requires.
static void check_copies(Wave *wave, const Operand *operand) {
  for (u32 n = 0; n < operand->words; n++) {
    const u32 *words = words_of(wave, operand->number + n);
    u32 differences = 0;
    for (u32 first = 16; first < dispatch->wave_size; first += 16)
      for (u32 lane = 0; lane < 16; lane++) differences |= words[lane] ^ words[first + lane];
    if (differences) fail(wave, UNEQUAL_COPIES, operand->number + n, NO_STEP);
  }
}

// ---- The product of one block

static void add_product(double *c, const double *a, const double *b, u32 size, u32 depth) {
  for (u32 row = 0; row < size; row++)
    for (u32 k = 0; k < depth; k++)
      for (u32 column = 0; column < size; column++) c[row * size + column] += a[k * size + row] * b[k * size + column];
}

// A tile's sums fill half of AVX2's registers, and so stay there for all of k.
enum { TILE_ROWS = 4, TILE_COLUMNS = 8 };
typedef double TileRow __attribute__((ext_vector_type(TILE_COLUMNS)));

// Does the same as add_product, but faster. The size must be a multiple of a tile's, and the factors
// must have at most 32 bits. Their products are then exact in f64, so it makes no difference whether
// the host has a fused multiply-add.
static void add_product_in_tiles(double *c, const double *a, const double *b, u64 size, u64 depth) {
#pragma clang fp contract(on)
  for (u64 row = 0; row < size; row += TILE_ROWS) {
    for (u64 column = 0; column < size; column += TILE_COLUMNS) {
      TileRow sums[TILE_ROWS];
      for (u64 n = 0; n < TILE_ROWS; n++) sums[n] = *(TileRow *)&c[(row + n) * size + column];
      for (u64 k = 0; k < depth; k++) {
        TileRow from_b = *(const TileRow *)&b[k * size + column];
        for (u64 n = 0; n < TILE_ROWS; n++) sums[n] += a[k * size + row + n] * from_b;
      }
      for (u64 n = 0; n < TILE_ROWS; n++) *(TileRow *)&c[(row + n) * size + column] = sums[n];
    }
  }
}

// ---- The step

static void run_multiply(Wave *wave, const Step *step) {
  _Alignas(TileRow) static double a[MOST_ELEMENTS], b[MOST_ELEMENTS], c[MOST_ELEMENTS];
  const Matrix *matrix = (const Matrix *)step->detail;
  if (matrix->may_saturate && wave->scalars[MODE] & SATURATES) fail(wave, UNMODELLED, 0, NO_STEP);
  if (matrix->indices.strips) read_sparse_factor(wave, step, matrix, a);
  else read_matrix(wave, &step->in[0], matrix->a, a);
  read_matrix(wave, &step->in[1], matrix->b, b);
  read_matrix(wave, &step->in[2], matrix->c, c);
  if (matrix->needs_copies) {
    check_copies(wave, &step->in[0]);
    check_copies(wave, &step->in[1]);
  }
  if (matrix->a_scales.strips) {
    apply_scales(wave, &step->in[3], matrix->a_scales, matrix, a);
    apply_scales(wave, &step->in[4], matrix->b_scales, matrix, b);
  }

  u32 size = matrix->size, depth = matrix->depth;
  u32 inputs = size * depth, results = size * size;  // of each block
  bool suits_tiles = size % TILE_COLUMNS == 0 && matrix->a.element != DOUBLE;
  for (u32 n = 0; n < matrix->blocks; n++) {
    if (suits_tiles) add_product_in_tiles(c + n * results, a + n * inputs, b + n * inputs, size, depth);
    else add_product(c + n * results, a + n * inputs, b + n * inputs, size, depth);
  }
  write_matrix(wave, &step->out[0], matrix->c, step->flags & CLAMPS, c);
}
