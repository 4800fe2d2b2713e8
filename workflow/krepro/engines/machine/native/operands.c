// Reading and writing the operands of a step, with their fields and modifiers.

// Space for the words of an operand that cannot be used where they lie.
typedef struct { _Alignas(64) u32 low[LANES], high[LANES]; } OperandBuffer;

static bool is_vector(const Operand *operand) {
  return operand->source == REGISTER && operand->number >= FIRST_VGPR;
}

// Returns the halves of a register that an operand's field touches.
static u32 halves_of(const Operand *operand) {
  return (operand->shift < 16) * LOW_HALF | (operand->shift + operand->bits > 16) * HIGH_HALF;
}

static u32 field_of(u32 word, const Operand *operand) {
  u32 at_the_top = word << (32 - operand->shift - operand->bits), unused = 32 - operand->bits;
  return operand->extends_sign ? (u32)((i32)at_the_top >> unused) : at_the_top >> unused;
}

// Returns the whole value of a constant or of scalar registers, whatever field the operand selects.
static u64 whole_value(Wave *wave, const Operand *operand) {
  if (operand->source != REGISTER) return operand->constant;
  u64 low = *readable(wave, operand->number, 1, halves_of(operand));
  if (operand->words == 1) return low;
  return low | (u64)*readable(wave, operand->number + 1, 1, BOTH_HALVES) << 32;
}

static u64 read_scalar(Wave *wave, const Operand *operand) {
  u64 value = whole_value(wave, operand);
  return operand->bits < 32 ? field_of(value, operand) : value;
}

// Returns the mask of the lanes that take part in a step. A scalar step runs as lane 0.
static u64 active_lanes(Wave *wave, const Step *step) {
  return step->lanes.source ? read_scalar(wave, &step->lanes) & all_lanes() : 1;
}

static u32 lane_count(const Step *step) { return step->lanes.source ? dispatch->wave_size : 1; }

// Gives each of `count` lanes the same value of one or two words.
INLINE void broadcast(u64 value, u32 words, u32 count, OperandBuffer *buffer) {
  for (u32 n = 0; n < count; n++) buffer->low[n] = value;
  if (words > 1)
    for (u32 n = 0; n < count; n++) buffer->high[n] = value >> 32;
}

// Applies an operand's field, widening and sign modifiers. Changed words go into `buffer`.
static inline Words apply_modifiers(Operand operand, Words words, u32 count, OperandBuffer *buffer) {
  // The operand is passed by value so that no store can change it, and the loops become vector code.
  if (operand.bits < 32) {
    for (u32 n = 0; n < count; n++) buffer->low[n] = field_of(words.low[n], &operand);
    words.low = buffer->low;
  }
  if (operand.widens_from == AS_F16)
    for (u32 n = 0; n < count; n++) buffer->low[n] = AS(u32, from_half(buffer->low[n]));
  if (operand.widens_from == AS_BF16)
    for (u32 n = 0; n < count; n++) buffer->low[n] = AS(u32, from_bfloat(buffer->low[n]));
  if (operand.cleared_sign | operand.flipped_sign) {
    const u32 **with_sign = operand.words > 1 ? &words.high : &words.low;
    u32 *changed = operand.words > 1 ? buffer->high : buffer->low;
    for (u32 n = 0; n < count; n++) changed[n] = ((*with_sign)[n] & ~operand.cleared_sign) ^ operand.flipped_sign;
    *with_sign = changed;
  }
  return words;
}

// Returns an operand's words for the first `count` lanes. Only those of `lanes` are checked.
static Words read_operand(Wave *wave, const Operand *operand, u64 lanes, u32 count, OperandBuffer *buffer) {
  Words words = {buffer->low, buffer->high};
  if (operand->source == TABLE) return (Words){.low = (const u32 *)operand->constant};
  if (is_vector(operand)) {
    words.low = readable(wave, operand->number, lanes, halves_of(operand));
    if (operand->words > 1) words.high = readable(wave, operand->number + 1, lanes, BOTH_HALVES);
  } else if (operand->meaning == AS_MASK) {
    spread_mask(whole_value(wave, operand), count, buffer->low);
    return words;
  } else {
    broadcast(whole_value(wave, operand), operand->words, count, buffer);
  }
  return apply_modifiers(*operand, words, count, buffer);
}

// Writes the given lanes of word number `word` of an operand. It may change `values`.
static void write_operand(Wave *wave, const Operand *operand, u32 word, u32 *values, u64 lanes, u32 queue) {
  u32 number = operand->number + word, halves = BOTH_HALVES;
  u32 count = number < FIRST_VGPR ? 1 : dispatch->wave_size;
  if (operand->bits < 32) {
    Operand unshifted = {.bits = operand->bits, .extends_sign = operand->extends_sign};
    u32 shift = operand->shift, field = LOW_BITS(unshifted.bits) << shift;
    for (u32 n = 0; n < count; n++) values[n] = field_of(values[n], &unshifted) << shift;
    if (operand->keeps_rest) {
      halves = halves_of(operand);
      // The other half stays as it is, set or not, so keeping it is not a read.
      bool is_a_whole_half = unshifted.bits == 16 && shift % 16 == 0;
      const u32 *old = is_a_whole_half ? words_of(wave, number) : readable(wave, number, lanes, halves);
      for (u32 n = 0; n < count; n++) values[n] = (values[n] & field) | (old[n] & ~field);
    }
  }
  copy_lanes(writable(wave, number, lanes, halves, queue), values, lanes, count);
}

static void write_scalar(Wave *wave, const Operand *operand, u64 value) {
  for (u32 word = 0; word < operand->words; word++)
    write_operand(wave, operand, word, &(u32){value >> 32 * word}, 1, NO_QUEUE);
}

// Writes one bit for each lane to scalar registers. An inactive lane's bit is 0.
static void write_mask(Wave *wave, const Operand *operand, const u32 *bits, u64 lanes, u32 count) {
  write_scalar(wave, operand, gather_mask(bits, count) & lanes);
}

// ---- Register numbers that depend on the wave's state

// Returns the operand with M0 added to its number, if the instruction or the mode asks for that.
//
// `position` is 0 to 2 for a source and 3 for the destination. A changed operand goes into `copy`.
static const Operand *apply_index(Wave *wave, const Operand *operand, u32 position, Operand *copy) {
  bool is_indexed_by_mode = wave->scalars[MODE] & INDEXES_VGPRS && is_vector(operand);
  if (!operand->is_indexed && !is_indexed_by_mode) return operand;

  u32 index = *readable(wave, M0, 1, is_indexed_by_mode ? LOW_HALF : BOTH_HALVES);
  if (is_indexed_by_mode) index = index >> 12 >> position & 1 ? index & 0xFF : 0;
  u32 end_of_file = REGISTERS;
  if (operand->number < FIRST_VGPR) end_of_file = M0;
  else if (operand->number < FIRST_AGPR) end_of_file = FIRST_AGPR;
  else if (operand->number < FIRST_SPARE_VGPR) end_of_file = FIRST_SPARE_VGPR;
  if ((u64)operand->number + index + operand->words > end_of_file)
    fail(wave, NO_SUCH_REGISTER, end_of_file - 1, NO_STEP);
  *copy = *operand;
  copy->number += index;
  return copy;
}

static void apply_bank(Operand *operand, u32 mode) {
  if (operand->bank == NO_BANK || !is_vector(operand) || operand->number >= FIRST_AGPR) return;
  operand->number += 256 * unsigned_field(mode, FIRST_BANK_BIT + 2 * (operand->bank - DESTINATION_BANK), 2);
}

// Returns a copy of a step in which each VGPR lies in the bank of 256 that gfx1250's MODE selects.
static Step apply_banks(Step step, u32 mode) {
  for (u32 n = 0; n < sizeof step.in / sizeof *step.in; n++) apply_bank(&step.in[n], mode);
  apply_bank(&step.out[0], mode);
  return step;
}
