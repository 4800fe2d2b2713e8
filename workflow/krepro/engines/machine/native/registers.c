// Reading and writing registers. It is here that an early use, and a value that nothing set, are seen.

static u32 *row_of(Wave *wave, u32 number) {
  return number < FIRST_VGPR ? &wave->scalars[number] : wave->vectors[number - FIRST_VGPR];
}

static u32 halves_of(const Operand *operand) {
  return (operand->shift < 16) * LOW_HALF | (operand->shift + operand->bits > 16) * HIGH_HALF;
}

static bool exists(u32 number) {
  if (number >= FIRST_SPARE_VGPR) return number < REGISTERS;
  if (number >= FIRST_AGPR) return number - FIRST_AGPR < dispatch->agprs;
  if (number >= FIRST_VGPR) return number - FIRST_VGPR < dispatch->vgprs;
  return number < dispatch->sgprs || number >= FIRST_SPECIAL_SGPR;
}

// Its two halves, with any load that has finished forgotten.
static Half *looked_at(Wave *wave, u32 number) {
  Half *halves = wave->halves[number];
  if (wave->attention[number] == UNTOUCHED) {
    if (!exists(number)) fail(wave, NO_SUCH_REGISTER, number, NO_STEP);
    halves[0] = halves[1] = (Half){.unset = number < FIRST_VGPR ? 1 : all_lanes()};
  }
  for (Half *half = halves; half < halves + 2; half++)
    if (half->serial <= wave->finished[half->queue]) half->loading = 0;
  return halves;
}

static void note_attention(Wave *wave, u32 number) {
  const Half *halves = wave->halves[number];
  wave->attention[number] = (halves[0].unset | halves[0].loading | halves[1].unset | halves[1].loading) != 0;
}

static void check_read(Wave *wave, u32 number, u64 lanes, u32 wanted) {
  Half *halves = looked_at(wave, number);
  u32 *row = row_of(wave, number);
  for (u32 n = 0; n < 2; n++) {
    if (!(wanted >> n & 1)) continue;
    if (halves[n].loading & lanes) fail(wave, READ_EARLY, number, halves[n].step);
    u32 field = 0xFFFFu << 16 * n;
    EACH_LANE(lane, halves[n].unset & lanes)
      row[lane] = (row[lane] & ~field) | (garbage(wave, number * LANES + lane) & field);
  }
  note_attention(wave, number);
}

static inline const u32 *to_read(Wave *wave, u32 number, u64 lanes, u32 halves) {
  if (wave->attention[number]) check_read(wave, number, lanes, halves);
  return row_of(wave, number);
}

// With a queue, the value is that of its latest load, and must be waited for.
static void check_write(Wave *wave, u32 number, u64 lanes, u32 wanted, u32 queue) {
  Half *halves = looked_at(wave, number);
  for (u32 n = 0; n < 2; n++) {
    if (!(wanted >> n & 1)) continue;
    Half *half = &halves[n];
    bool is_in_order = half->queue == queue && queue != SCALAR_LOADS;
    if (half->loading & lanes && !is_in_order) fail(wave, WRITTEN_EARLY, number, half->step);
    half->unset &= ~lanes;
    if (queue && lanes) {
      u64 loading = lanes | (is_in_order ? half->loading : 0);
      *half = (Half){half->unset, loading, queue, wave->issued[queue], wave->step};
    }
  }
  note_attention(wave, number);
}

static inline u32 *to_write(Wave *wave, u32 number, u64 lanes, u32 halves, u32 queue) {
  if (wave->attention[number] || queue) check_write(wave, number, lanes, halves, queue);
  return row_of(wave, number);
}

// ---- Operands

static u32 field_of(u32 word, const Operand *operand) {
  u32 top = word << (32 - operand->shift - operand->bits), unused = 32 - operand->bits;
  return operand->extends_sign ? (u32)((i32)top >> unused) : top >> unused;
}

// A constant's or a scalar register's. Its field is not taken out.
static u64 whole_value(Wave *wave, const Operand *operand) {
  if (operand->source != REGISTER) return operand->constant;
  u64 low = *to_read(wave, operand->number, 1, halves_of(operand));
  if (operand->words == 1) return low;
  return low | (u64)*to_read(wave, operand->number + 1, 1, BOTH_HALVES) << 32;
}

static u64 scalar_value(Wave *wave, const Operand *operand) {
  u64 value = whole_value(wave, operand);
  return operand->bits < 32 ? field_of(value, operand) : value;
}

static u64 lanes_of(Wave *wave, const Step *step) {
  return step->lanes.source ? scalar_value(wave, &step->lanes) & all_lanes() : 1;
}

static u32 lane_count(const Step *step) { return step->lanes.source ? dispatch->wave_size : 1; }

static bool is_vector(const Operand *operand) {
  return operand->source == REGISTER && operand->number >= FIRST_VGPR;
}

typedef struct { _Alignas(64) u32 low[LANES], high[LANES]; } Room;

// An operand's words for each lane. They lie in `room` unless they are a register's own.
static Words fetch(Wave *wave, const Operand *operand, u64 lanes, u32 count, Room *room) {
  Words words = {room->low, room->high};
  if (operand->source == TABLE) return (Words){(const u32 *)operand->constant};
  if (is_vector(operand)) {
    words.low = to_read(wave, operand->number, lanes, halves_of(operand));
    if (operand->words > 1) words.high = to_read(wave, operand->number + 1, lanes, BOTH_HALVES);
  } else if (operand->treatment == AS_MASK) {
    u64 mask = whole_value(wave, operand);
    for (u32 n = 0; n < count; n++) room->low[n] = mask >> n & 1;
    return words;
  } else {
    u64 value = whole_value(wave, operand);
    for (u32 n = 0; n < count; n++) room->low[n] = value;
    if (operand->words > 1)
      for (u32 n = 0; n < count; n++) room->high[n] = value >> 32;
  }

  Operand own = *operand;  // which no store can change, so that the loops become vector code
  if (own.bits < 32) {
    for (u32 n = 0; n < count; n++) room->low[n] = field_of(words.low[n], &own);
    words.low = room->low;
  }
  if (own.widens_half)
    for (u32 n = 0; n < count; n++) room->low[n] = AS(u32, from_half(room->low[n]));
  if (own.clears | own.flips) {
    const u32 **top = own.words > 1 ? &words.high : &words.low;
    u32 *changed = own.words > 1 ? room->high : room->low;
    for (u32 n = 0; n < count; n++) changed[n] = ((*top)[n] & ~own.clears) ^ own.flips;
    *top = changed;
  }
  return words;
}

// Word `word` of an operand, for the given lanes. `values` may be changed.
static void put(Wave *wave, const Operand *operand, u32 word, u32 *values, u64 lanes, u32 queue) {
  u32 number = operand->number + word, halves = BOTH_HALVES;
  u32 count = number < FIRST_VGPR ? 1 : dispatch->wave_size;
  if (operand->bits < 32) {
    Operand low = {.bits = operand->bits, .extends_sign = operand->extends_sign};
    u32 shift = operand->shift, field = ((1u << low.bits) - 1) << shift;
    for (u32 n = 0; n < count; n++) values[n] = field_of(values[n], &low) << shift;
    if (operand->keeps_rest) {
      halves = halves_of(operand);
      bool is_a_whole_half = low.bits == 16 && shift % 16 == 0;
      const u32 *old = to_read(wave, number, lanes, is_a_whole_half ? 0 : halves);
      for (u32 n = 0; n < count; n++) values[n] = (values[n] & field) | (old[n] & ~field);
    }
  }
  u32 *row = to_write(wave, number, lanes, halves, queue);
  if (count == LANES && lanes == ~0ul) copy(row, values, 4 * LANES);
  else if (count == 32 && lanes == ~0u) copy(row, values, 4 * 32);
  else EACH_LANE(lane, lanes) row[lane] = values[lane];
}

static void put_scalar(Wave *wave, const Operand *operand, u64 value) {
  for (u32 word = 0; word < operand->words; word++)
    put(wave, operand, word, &(u32){value >> 32 * word}, 1, NO_QUEUE);
}
