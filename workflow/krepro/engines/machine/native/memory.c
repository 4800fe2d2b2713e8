// The steps for loads, stores and atomics. Each access happens at once, but the registers that it
// loads may be used only after a wait.
//
// addresses.c says what in[0] to in[2] mean. The data is in[3]. in[4] is the data of a second part,
// or the value to compare with.

enum { MOST_SCALAR_WORDS = 16 };

// The data of an access, which is at most four words for a lane. A scalar load fills several lanes' space.
typedef struct { _Alignas(64) u32 words[LANES][4]; } Data;

static u32 word_count(const Step *step) { return (step->size + 3) / 4; }

// Counts an access, and returns the queue whose wait covers it.
//
// A flat instruction that reaches LDS counts in two queues, and the wait for LDS is the one that matters.
static u32 issue_access(Wave *wave, const Step *step, u64 lanes, const Places *places) {
  issue(wave, step->queue);
  if (step->space != FLAT) return step->queue;
  EACH_LANE(lane, lanes) {
    if (is_in_aperture(LDS_APERTURE, places->address[lane])) {
      issue(wave, LDS_ACCESSES);
      return LDS_ACCESSES;
    }
  }
  return step->queue;
}

// Keeps an access among the wave's pending ones, if it touches LDS.
static void track_lds_access(Wave *wave, const Step *step, u32 use, u32 queue, u64 lanes, const Places *places) {
  if (queue != LDS_ACCESSES && use != FILLS) return;
  PendingAccess access = {
      .use = use, .size = step->size, .queue = queue, .serial = wave->issued[queue], .step = wave->step};
  EACH_LANE(lane, lanes) {
    u64 at = places->address[lane] - LDS_APERTURE;
    access.lanes |= (u64)(at < dispatch->lds_size && at + step->size <= dispatch->lds_size) << lane;
    access.address[lane] = at;
  }
  add_pending(wave, &access);
}

// Lets other waves run if a step reads the same value again, since it may be waiting for one of them.
static void yield_if_polling(Wave *wave, u64 address, u32 value) {
  Poll *last = &wave->polls[wave->step % POLLS];
  if (last->step == wave->step && last->address == address && last->value == value) wave->state = POLLING;
  *last = (Poll){address, wave->step, value};
}

static bool is_first_lane(u64 lane, u64 lanes) { return lane == (u64)__builtin_ctzl(lanes); }

static void data_from_registers(Wave *wave, const Step *step, const Operand *operand, u64 lanes, Data *data) {
  for (u32 word = 0; word < word_count(step); word++) {
    const u32 *values = readable(wave, operand->number + word, lanes, halves_of(operand));
    EACH_LANE(lane, lanes) data->words[lane][word] = values[lane] >> operand->shift;
  }
}

// Writes one part of out[0]. A load's in[3] says how to widen a value that is less than a word.
static void data_to_registers(Wave *wave, const Step *step, u32 part, u64 lanes, const Data *data, u32 queue) {
  u32 values[LANES], count = lane_count(step);
  const u32 *words = (const u32 *)data;
  for (u32 word = 0; word < word_count(step); word++) {
    for (u32 lane = 0; lane < count; lane++) values[lane] = words[4 * lane + word];
    if (step->size < 4)
      for (u32 lane = 0; lane < count; lane++) values[lane] = field_of(values[lane], &step->in[3]);
    write_operand(wave, &step->out[0], part * word_count(step) + word, values, lanes, queue);
  }
}

static void data_from_memory(Wave *wave, const Step *step, u64 lanes, const Places *places, Data *data) {
  bool is_scalar = !step->lanes.source;
  memset(data, 0, is_scalar ? 4 * MOST_SCALAR_WORDS : sizeof *data);
  EACH_LANE(lane, lanes) {
    u64 address = places->address[lane];
    u32 size = places->size[lane];
    u8 *bytes = (u8 *)data->words[lane];
    if (is_scalar) address &= ~(u64)(MIN(step->size, 4) - 1);
    // Compilers widen a scalar load to a power of two, so one that starts in a buffer may end outside it.
    bool may_overrun = is_allowed(BAD_READ) || (is_scalar && size_in_bounds(address, size));
    u32 in_bounds = may_overrun ? size_in_bounds(address, size) : size;
    bool may_change = in_bounds && read_bytes(wave, READS, lane, address, bytes, in_bounds);
    for (u32 n = in_bounds; n < size; n++) bytes[n] = garbage(wave, (address + n) / 4) >> n % 4 * 8;
    if (may_change && is_first_lane(lane, lanes)) yield_if_polling(wave, address, data->words[lane][0]);
  }
}

// Transposes the matrix that each 16 lanes have read: it has 16 columns, and each lane gets one.
static void transpose(Data *data, u32 bits) {
  u32 elements = 64 / bits;
  Data rows = *data;
  for (u32 lane = 0; lane < LANES; lane++) {
    u64 column = 0;
    for (u32 row = 0; row < elements; row++) {
      u32 index = 16 * row + lane % 16;
      u64 source = *(const u64 *)rows.words[(lane & ~15) + index / elements];
      column |= unsigned_field(source, index % elements * bits, bits) << row * bits;
    }
    memcpy(data->words[lane], &column, sizeof column);
  }
}

static void run_load(Wave *wave, const Step *step) {
  Places places[2];
  Data data;
  u64 lanes = active_lanes(wave, step);
  if (step->transposed_bits && lanes != ~0ul) fail(wave, UNMODELLED, 0, NO_STEP);
  // Both addresses come first, because the first part may be loaded into the address's register.
  for (u32 part = 0; part < step->parts; part++) locate(wave, step, lanes, part, &places[part]);
  u32 queue = issue_access(wave, step, lanes, places);
  for (u32 part = 0; part < step->parts; part++) {
    data_from_memory(wave, step, lanes, &places[part], &data);
    if (step->transposed_bits == 6) transpose_6_bits(data.words);
    else if (step->transposed_bits) transpose(&data, step->transposed_bits);
    data_to_registers(wave, step, part, lanes, &data, queue);
    track_lds_access(wave, step, READS, queue, lanes, &places[part]);
  }
}

// LOAD_TO_LDS: the lanes' data goes to consecutive places in LDS, from the address in in[4] on.
static void run_load_to_lds(Wave *wave, const Step *step) {
  Places places;
  Data data;
  u64 lanes = active_lanes(wave, step), changing_lanes = 0;
  u32 start = read_scalar(wave, &step->in[4]) + step->offsets[0];
  locate(wave, step, lanes, 0, &places);
  issue(wave, step->queue);
  data_from_memory(wave, step, lanes, &places, &data);
  EACH_LANE(lane, lanes) {
    u32 at = start + lane * (step->size > 4 ? 16 : 4);
    places.address[lane] = LDS_APERTURE + at;
    if (write_lds(wave, FILLS, at, (u8 *)data.words[lane], step->size)) changing_lanes |= 1ul << lane;
  }
  track_lds_access(wave, step, FILLS, step->queue, changing_lanes, &places);
}

static void run_store(Wave *wave, const Step *step) {
  Places places;
  Data data;
  u64 lanes = active_lanes(wave, step);
  u32 queue = NO_QUEUE;
  for (u32 part = 0; part < step->parts; part++) {
    u64 changing_lanes = 0;
    locate(wave, step, lanes, part, &places);
    data_from_registers(wave, step, &step->in[3 + part], lanes, &data);
    if (part == 0) queue = issue_access(wave, step, lanes, &places);
    EACH_LANE(lane, lanes) {
      u32 size = places.size[lane];
      if (size && write_bytes(wave, WRITES, lane, places.address[lane], (u8 *)data.words[lane], size))
        changing_lanes |= 1ul << lane;
    }
    track_lds_access(wave, step, WRITES, queue, changing_lanes, &places);
  }
}

// ATOMIC: each lane in order applies a row of tables/atomics.h. out[0], if any, gets the old value.
static void run_atomic(Wave *wave, const Step *step) {
  Places places;
  Data old = {}, given = {}, compared = {};
  Results results = {};
  u64 lanes = active_lanes(wave, step);
  locate(wave, step, lanes, 0, &places);
  data_from_registers(wave, step, &step->in[3], lanes, &given);
  if (step->in[4].source) data_from_registers(wave, step, &step->in[4], lanes, &compared);
  u32 queue = issue_access(wave, step, lanes, &places);
  EACH_LANE(lane, lanes) {
    if (!places.size[lane]) continue;
    u64 address = places.address[lane];
    u32 *a = old.words[lane], *b = given.words[lane], *c = compared.words[lane];
    bool may_change = read_bytes(wave, UPDATES, lane, address, (u8 *)a, step->size);
    if (may_change && is_first_lane(lane, lanes)) yield_if_polling(wave, address, *a);
    const Words in[] = {{a, a + 1}, {b, b + 1}, {c, c + 1}};
    ((Operation *)step->detail)(&results, in, 1, 0);
    u32 updated[4] = {*results.low, *results.high};
    write_bytes(wave, UPDATES, lane, address, (u8 *)updated, step->size);
  }
  if (step->out[0].source) data_to_registers(wave, step, 0, lanes, &old, queue);
  track_lds_access(wave, step, UPDATES, queue, lanes, &places);
}
