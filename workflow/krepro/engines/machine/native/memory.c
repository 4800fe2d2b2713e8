// The steps for loads, stores and atomics. Each access happens at once, but the registers that it
// loads may be used only after a wait.
//
// addresses.c says what in[0] to in[2] mean. The data is in[3]. in[4] is the data of a second part,
// or the value to compare with.

// Counts an access, and returns the queue whose wait covers it.
//
// For a FLAT instruction, that is the queue of LDS if any lane goes there.
static u32 issue_access(Wave *wave, const Step *step, u64 lanes, const Places *places) {
  u64 lds_lanes = 0;
  if (step->space == FLAT)
    EACH_LANE(lane, lanes) lds_lanes |= (u64)is_in_aperture(LDS_APERTURE, places->address[lane]) << lane;
  wave->is_access_split = lds_lanes && lds_lanes != lanes;
  issue(wave, step->queue);
  if (lds_lanes || step->flags & COUNTS_IN_LDS_TOO) issue(wave, LDS_ACCESSES);
  return lds_lanes ? LDS_ACCESSES : step->queue;
}

// Keeps an access among the wave's pending ones, if it touches LDS.
static void track_lds_access(Wave *wave, const Step *step, u32 use, u32 queue, u64 lanes, const Places *places) {
  if (queue != LDS_ACCESSES && use != FILLS) return;
  // Any other access that lies outside LDS has already failed.
  if (step->space == FLAT || step->flags & IS_LIMITED_BY_M0 || is_allowed(BAD_READ)) {
    EACH_LANE(lane, lanes) {
      u64 at = places->address[lane] - LDS_APERTURE;
      if (at >= dispatch->lds_size || at + step->size > dispatch->lds_size) lanes &= ~(1ul << lane);
    }
  }
  if (!lanes) return;
  PendingAccess *access = add_pending(wave);
  access->lanes = lanes;
  access->use = use;
  access->size = step->size;
  access->queue = queue;
  access->serial = wave->issued[queue];
  access->step = wave->step;
  for (u32 lane = 0, count = dispatch->wave_size; lane < count; lane++) access->address[lane] = places->address[lane];
}

// Lets other waves run if a step reads the same value again, since it may be waiting for one of them.
static void yield_if_polling(Wave *wave, u64 address, u32 value) {
  Poll *last = &wave->polls[wave->step % POLLS];
  if (last->step == wave->step && last->address == address && last->value == value) wave->state = POLLING;
  *last = (Poll){address, wave->step, value};
}

// Lets other waves run after an atomic that may have taken a lock or an item of a queue, if going backwards.
static void yield_to_competitors(Wave *wave) {
  if (dispatch->is_backwards && wave->state == RUNNABLE) wave->state = YIELDING;
}

static bool is_first_lane(u64 lane, u64 lanes) { return lane == (u64)__builtin_ctzl(lanes); }

static void load_lane(Wave *wave, const Step *step, u32 lane, bool is_first, const Places *places, Data *data) {
  bool is_scalar = !step->lanes.source;
  u64 address = places->address[lane];
  u32 size = places->size[lane], words[MOST_SCALAR_WORDS] = {};
  u8 *bytes = (u8 *)words;
  // Compilers widen a scalar load to a power of two, so one that starts in a buffer may end outside it.
  bool may_overrun = is_allowed(BAD_READ) || (is_scalar && size_in_bounds(address, size));
  u32 in_bounds = may_overrun ? size_in_bounds(address, size) : size;
  bool may_change = in_bounds && read_bytes(wave, READS, lane, address, bytes, in_bounds);
  for (u32 n = in_bounds; n < size; n++) bytes[n] = garbage(wave, (address + n) / 4) >> n % 4 * 8;
  if (may_change && is_first) yield_if_polling(wave, address, words[0]);
  if (may_change && step->scope != WAVE_SCOPE) yield_to_competitors(wave);
  for (u32 word = 0; word < word_count(step); word++) data->words[word][lane] = words[word];
}

static void data_from_memory(Wave *wave, const Step *step, u64 lanes, Places *places, Data *data) {
  if (!step->lanes.source) places->address[0] &= ~(u64)(MIN(step->size, 4) - 1);  // A scalar load is aligned.
  u64 left = load_in_bulk(wave, step, lanes, places, data);
  EACH_LANE(lane, left) load_lane(wave, step, lane, is_first_lane(lane, lanes), places, data);
  // If no lane was left, none has read writable global memory.
  if (left) check_for_global_race(wave, step, lanes, places, nullptr);
}

static void run_load(Wave *wave, const Step *step) {
  Places places[2];
  Data data;
  u64 lanes = active_lanes(wave, step);
  if (step->transposed_bits && lanes != all_lanes()) fail(wave, UNMODELLED, 0, NO_STEP);
  // Both addresses come first, because the first part may be loaded into the address's register.
  for (u32 part = 0; part < step->parts; part++) locate(wave, step, lanes, part, &places[part]);
  u32 queue = issue_access(wave, step, lanes, places);
  for (u32 part = 0; part < step->parts; part++) {
    data_from_memory(wave, step, lanes, &places[part], &data);
    if (step->transposed_bits) transpose(&data, step->transposed_bits);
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
    Bytes bytes = lane_bytes(&data, lane, step->size);
    if (write_lds(wave, FILLS, at, (u8 *)&bytes, step->size)) changing_lanes |= 1ul << lane;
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
    check_for_global_race(wave, step, lanes, &places, &data);
    EACH_LANE(lane, store_in_bulk(wave, step, lanes, &places, &data, &changing_lanes)) {
      u32 size = places.size[lane];
      Bytes bytes = lane_bytes(&data, lane, size);
      if (size && write_bytes(wave, WRITES, lane, places.address[lane], (u8 *)&bytes, size))
        changing_lanes |= 1ul << lane;
    }
    track_lds_access(wave, step, WRITES, queue, changing_lanes, &places);
  }
}

// Returns whether an atomic may have taken something, by returning a value or by swapping in all its lanes.
//
// A wave whose swap has failed tries again at once. If it yielded, most of those tries would fail too.
static bool may_have_taken(const Step *step, u64 lanes, const Data *old, const Data *compared) {
  if (!(step->flags & COMPARES_AND_SWAPS)) return step->out[0].source;
  EACH_LANE(lane, lanes)
    for (u32 word = 0; word < word_count(step); word++)
      if (old->words[word][lane] != compared->words[word][lane]) return false;
  return true;
}

// ATOMIC: each lane in order applies a row of tables/atomics.h. out[0], if any, gets the old value.
static void run_atomic(Wave *wave, const Step *step) {
  Places places;
  Data old, given, compared;
  Results results = {};
  u64 lanes = active_lanes(wave, step);
  locate(wave, step, lanes, 0, &places);
  data_from_registers(wave, step, &step->in[3], lanes, &given);
  if (step->in[4].source) data_from_registers(wave, step, &step->in[4], lanes, &compared);
  u32 queue = issue_access(wave, step, lanes, &places);
  EACH_LANE(lane, lanes) {
    u64 address = places.address[lane];
    u32 before[MOST_VECTOR_WORDS] = {};
    if (places.size[lane]) {
      bool may_change = read_bytes(wave, UPDATES, lane, address, (u8 *)before, step->size);
      if (may_change && is_first_lane(lane, lanes)) yield_if_polling(wave, address, *before);
      const Words in[] = {{before, before + 1},
                          {&given.words[0][lane], &given.words[1][lane]},
                          {&compared.words[0][lane], &compared.words[1][lane]}};
      ((Operation *)step->detail)(&results, in, 1, 0);
      u32 updated[MOST_VECTOR_WORDS] = {*results.low, *results.high};
      write_bytes(wave, UPDATES, lane, address, (u8 *)updated, step->size);
    }
    set_lane_bytes(&old, lane, (u8 *)before, step->size);
  }
  check_for_global_race(wave, step, lanes, &places, nullptr);
  if (queue == LDS_ACCESSES) synchronise_through_lds(wave, step, lanes, &places);
  else if (lanes && may_have_taken(step, lanes, &old, &compared)) yield_to_competitors(wave);
  if (step->out[0].source) data_to_registers(wave, step, 0, lanes, &old, queue);
  track_lds_access(wave, step, UPDATES, queue, lanes, &places);
}
