// The data of a memory access, on its way between memory and registers.

enum { MOST_SCALAR_WORDS = 16, MOST_VECTOR_WORDS = 4 };

// The words lie as they do in registers. A scalar access is that of lane 0.
typedef struct { _Alignas(64) u32 words[MOST_SCALAR_WORDS][LANES]; } Data;
typedef u32 FourWords __attribute__((ext_vector_type(4)));

static u32 word_count(const Step *step) { return (step->size + 3) / 4; }

// Returns the first `size` bytes of a lane's data. What follows them is of no use.
INLINE Bytes lane_bytes(const Data *data, u32 lane, u32 size) {
  FourWords words = 0;
  for (u32 word = 0; word < MOST_VECTOR_WORDS; word++)
    if (4 * word < size) words[word] = data->words[word][lane];
  return AS(Bytes, words);
}

// Sets a lane's data to `size` bytes, with zeros up to the end of the last word.
INLINE void set_lane_bytes(Data *data, u32 lane, const u8 *bytes, u32 size) {
  for (u32 first = 0; first < size; first += 4) {
    u32 word = 0;
    memcpy(&word, bytes + first, MIN(size, 4));
    data->words[first / 4][lane] = word;
  }
}

static void data_from_registers(Wave *wave, const Step *step, const Operand *operand, u64 lanes, Data *data) {
  u32 count = lane_count(step), shift = operand->shift;
  for (u32 word = 0; word < word_count(step); word++) {
    const u32 *values = readable(wave, operand->number + word, lanes, halves_of(operand));
    for (u32 lane = 0; lane < count; lane++) data->words[word][lane] = values[lane] >> shift;
  }
}

// Writes one part of out[0]. A load's in[3] says how to widen a value that is less than a word.
static void data_to_registers(Wave *wave, const Step *step, u32 part, u64 lanes, Data *data, u32 queue) {
  if (step->size < 4) {
    Operand widening = step->in[3];
    u32 *values = data->words[0], count = lane_count(step);
    for (u32 lane = 0; lane < count; lane++) values[lane] = field_of(values[lane], &widening);
  }
  for (u32 word = 0; word < word_count(step); word++)
    write_operand(wave, &step->out[0], part * word_count(step) + word, data->words[word], lanes, queue);
}

// ---- Loads that transpose

// Transposes the matrix that each 16 lanes have read: it has 16 columns, and each lane gets one.
//
// Each lane has `elements` of `bits` bits. With constants for both, the divisions cost nothing.
INLINE void transpose_elements(Data *data, u32 bits, u32 elements) {
  unsigned __int128 pieces[LANES];
  u32 size = bits * elements / 8;
  for (u32 lane = 0; lane < LANES; lane++) pieces[lane] = AS(unsigned __int128, lane_bytes(data, lane, size));
  for (u32 lane = 0; lane < LANES; lane++) {
    unsigned __int128 column = 0;
    for (u32 row = 0; row < elements; row++) {
      u32 index = 16 * row + lane % 16;
      column |= (pieces[(lane & ~15) + index / elements] >> index % elements * bits & LOW_BITS(bits)) << row * bits;
    }
    set_lane_bytes(data, lane, (const u8 *)&column, size);
  }
}

// Transposes gfx1250's blocks of 8 by 8 elements. Each lane has read one row, and gets one column.
//
// A block of 16-bit elements comes from 8 lanes in a row. For bytes, two blocks take turns every 4 lanes.
INLINE void transpose_blocks(Data *data, u32 bits) {
  unsigned __int128 rows[32];
  for (u32 lane = 0; lane < 32; lane++) rows[lane] = AS(unsigned __int128, lane_bytes(data, lane, bits));
  for (u32 lane = 0; lane < 32; lane++) {
    unsigned __int128 column = 0;
    for (u32 row = 0; row < 8; row++) {
      u32 source = bits == 16 ? (lane & 24) + row : (lane & 16) + (lane & 8) / 2 + row / 4 * 8 + row % 4;
      column |= (rows[source] >> lane % 8 * bits & LOW_BITS(bits)) << row * bits;
    }
    set_lane_bytes(data, lane, (const u8 *)&column, bits);
  }
}

static void transpose(Data *data, u32 bits) {
  if (dispatch->wave_size == 32) transpose_blocks(data, bits);
  else if (bits == 16) transpose_elements(data, 16, 4);
  else if (bits == 8) transpose_elements(data, 8, 8);
  else if (bits == 6) transpose_elements(data, 6, 16);
  else transpose_elements(data, 4, 16);
}
