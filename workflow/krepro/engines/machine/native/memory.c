// Loads, stores and atomics. Each happens at once; its registers then wait for their counter.
//
// in[0] is each lane's own part of the address, in[1] the scalar base or the buffer's resource, and
// in[2] a scalar offset. The data is in[3], and in[4] for a second part or to compare with.

enum { MOST_WORDS = 16 };  // of a scalar load. A lane's are at most 4

// Where each lane's access goes, and how many of its bytes lie within a buffer's bounds.
typedef struct {
  u64 address[LANES];
  u32 size[LANES];
} Places;

// ---- Addresses

typedef struct __attribute__((packed)) {
  u64 base : 48, stride : 14, swizzles : 2;
  u32 records, flags;
} Resource;

// How many bytes from `offset` on are in range.
static u64 room_in(const Resource *resource, const Step *step, u32 index, u64 offset, u32 scalar_offset) {
  enum { STRUCTURED, INDEXED, UNCHECKED, RAW };
  u32 stride = resource->stride, check;
  u64 limit = resource->records;
  if (!step->lanes.source) check = RAW, limit *= MAX(stride, 1);
  else if (dispatch->is_rdna) check = resource->flags >> 28 & 3;
  else if (!(resource->flags >> 15 & 0xF)) return 0;  // with no format, it is bound to nothing
  else check = stride && step->flags & HAS_INDEX ? INDEXED : RAW;

  if (check == RAW) return offset + scalar_offset < limit ? limit - offset - scalar_offset : 0;
  if (check == UNCHECKED ? limit == 0 : index >= limit) return 0;
  return check != STRUCTURED ? step->size : offset < stride ? stride - offset : 0;
}

static void in_a_buffer(Wave *wave, const Step *step, u64 lanes, Words own, Places *places) {
  u32 words[4];
  for (u32 n = 0; n < 4; n++) words[n] = *to_read(wave, step->in[1].number + n, 1, BOTH_HALVES);
  Resource resource = AS(Resource, words);
  u32 scalar_offset = scalar_value(wave, &step->in[2]);
  bool adds_lane = resource.flags >> 23 & 1, is_swizzled = resource.swizzles >> !dispatch->is_rdna;
  u64 in_scratch = resource.base + scalar_offset - SCRATCH_BUFFER;
  bool is_scratch = adds_lane && is_swizzled && in_scratch >> 32 == 0;
  if (step->lanes.source && (adds_lane || is_swizzled) && !is_scratch) fail(wave, UNMODELLED, 0, NO_STEP);

  const u32 *offsets = step->flags & HAS_INDEX ? own.high : own.low;
  EACH_LANE(lane, lanes) {
    u32 index = step->flags & HAS_INDEX ? own.low[lane] : 0;
    u32 offset = (step->flags & HAS_OFFSET ? offsets[lane] : 0) + step->offsets[0];
    if (is_scratch) {
      places->address[lane] = SCRATCH_APERTURE + (u32)(in_scratch / dispatch->wave_size + offset);
      places->size[lane] = step->size;
      continue;
    }
    u64 room = room_in(&resource, step, index, offset, scalar_offset);
    places->address[lane] = resource.base + scalar_offset + (u64)index * resource.stride + offset;
    places->size[lane] = room >= step->size ? step->size : step->kind == UPDATE ? 0 : room & ~3;
  }
}

static void locate(Wave *wave, const Step *step, u64 lanes, u32 part, Places *places) {
  Room room;
  Words own = fetch(wave, &step->in[0], lanes, lane_count(step), &room);
  if (step->space == BUFFER) return in_a_buffer(wave, step, lanes, own, places);
  u64 base = scalar_value(wave, &step->in[1]) + scalar_value(wave, &step->in[2]) + step->offsets[part];
  u64 aperture = step->space == LDS ? LDS_APERTURE : step->space == SCRATCH ? SCRATCH_APERTURE : 0;
  EACH_LANE(lane, lanes) {
    u64 address = base + own.low[lane] + (step->in[0].words > 1 ? (u64)own.high[lane] << 32 : 0);
    if (step->space == GLOBAL && address >= LDS_APERTURE) address |= 1ul << 63;  // nothing lies there
    places->address[lane] = aperture ? aperture + (u32)address : address;
    places->size[lane] = step->size;
  }
}

// ---- Bytes

static bool is_in(u64 aperture, u64 address) { return address >> 32 == aperture >> 32; }

static u64 region_number(u64 address) { return TOP_RANGE - (address >> REGION_BITS); }
static u64 place_in_region(u64 address) { return address % (1ul << REGION_BITS) - REGION_START; }

// The region that holds an address, if all `size` bytes lie in it. `at` gets its place there.
static const Region *region_of(Wave *wave, u64 address, u32 size, bool is_write, u64 *at) {
  u64 number = region_number(address);
  enum Problem problem = is_write ? BAD_WRITE : BAD_READ;
  if (number >= dispatch->region_count) fail(wave, problem, address, NO_STEP);
  const Region *region = &dispatch->regions[number];
  *at = place_in_region(address);
  if (*at >= region->size || (is_write && *at < region->read_only_size)) fail(wave, problem, address, NO_STEP);
  if (*at + size > region->size) fail(wave, problem, address + (region->size - *at), NO_STEP);
  return region;
}

static u64 in_scratch(Wave *wave, u32 lane, u64 address, u32 size, bool is_write) {
  if (address - SCRATCH_APERTURE + size > dispatch->scratch_size)
    fail(wave, is_write ? BAD_WRITE : BAD_READ, address, NO_STEP);
  return (u64)lane * dispatch->scratch_size + (u32)address;
}

// A wave that reads the same thing again may be waiting for another, so it lets that run.
static void note_a_poll(Wave *wave, u64 address, const u8 *bytes) {
  auto poll = &wave->polls[wave->step % POLLS];
  u32 value = *(const u32 *)bytes;
  if (poll->step == wave->step && poll->address == address && poll->value == value) wave->state = POLLING;
  *poll = (typeof(*poll)){address, wave->step, value};
}

// Of the bytes from an address on, how many lie in LDS, or in its region.
static u32 size_inside(u64 address, u32 size) {
  u64 number = region_number(address), at = place_in_region(address), end;
  if (is_in(LDS_APERTURE, address)) at = (u32)address, end = dispatch->lds_size;
  else if (number < dispatch->region_count) end = dispatch->regions[number].size;
  else return size;  // no case may allow a wild address
  return at < end ? MIN(size, end - at) : 0;
}

// Returns whether any element that an access touches still has all of its bits set.
static bool has_a_blank_element(const Region *region, u64 at, u32 size) {
  u64 width = region->blank_width;
  if (width == 1) return true;  // not every type of one byte has such a NaN
  for (u64 start = at - at % width; start < at + size; start += width) {
    u8 common = 0xFF;
    for (u64 byte = 0; byte < width; byte++) common &= region->bytes[start + byte];
    if (common == 0xFF) return true;
  }
  return false;
}

// `bytes` starts as zeros. Returns whether another wave may change them meanwhile.
static bool read_bytes(Wave *wave, u32 use, u32 lane, u64 address, u8 *bytes, u32 size) {
  if (is_in(LDS_APERTURE, address)) {
    read_lds(wave, use, address, bytes, size);
    return use == UPDATES || allows(RACE);
  }
  if (is_in(SCRATCH_APERTURE, address)) {
    u64 at = in_scratch(wave, lane, address, size, false);
    copy(bytes, wave->scratch + at, size);
    fill_with_garbage(wave, bytes, wave->is_scratch_set + at, size, at);
    return false;
  }
  u64 at;
  const Region *region = region_of(wave, address, size, use == UPDATES, &at);
  if (size == 16) copy(bytes, region->bytes + at, 16);
  else if (size == 4) copy(bytes, region->bytes + at, 4);
  else copy(bytes, region->bytes + at, size);
  if (region->blank_width && has_a_blank_element(region, at, size))
    dispatch->marks[wave->step] |= READS_AN_OUTPUT;
  if (region->blank_width && !any(first_bytes(size) & ~BYTES(bytes, 0)))
    dispatch->marks[wave->step] |= READS_BLANK_OUTPUT;
  return at >= region->read_only_size;
}

// Returns whether it has changed LDS.
static bool write_bytes(Wave *wave, u32 use, u32 lane, u64 address, const u8 *bytes, u32 size) {
  if (is_in(LDS_APERTURE, address)) return write_lds(wave, use, address, bytes, size);
  u64 at;
  if (is_in(SCRATCH_APERTURE, address)) {
    at = in_scratch(wave, lane, address, size, true);
    copy(wave->scratch + at, bytes, size);
    __builtin_memset(wave->is_scratch_set + at, true, size);
  } else {
    u8 *start = region_of(wave, address, size, true, &at)->bytes;
    copy(start + at, bytes, size);
  }
  return false;
}

// ---- Steps

typedef struct { _Alignas(64) u32 words[LANES][4]; } Data;  // one scalar load takes several lanes' room

static u32 word_count(const Step *step) { return (step->size + 3) / 4; }

// A flat instruction counts twice. What reaches LDS through one is only sure once nothing is left.
static u32 issue_for(Wave *wave, const Step *step, u64 lanes, const Places *places) {
  issue(wave, step->queue);
  if (step->space == FLAT)
    EACH_LANE(lane, lanes) if (is_in(LDS_APERTURE, places->address[lane])) {
      issue(wave, LDS_ACCESSES);
      return LDS_ACCESSES;
    }
  return step->queue;
}

static void remember_in_lds(Wave *wave, const Step *step, u32 use, u32 queue, u64 lanes, const Places *places) {
  if (queue != LDS_ACCESSES && use != FILLS) return;
  Access access = {0, use, step->size, queue, wave->issued[queue], wave->step};
  EACH_LANE(lane, lanes) {
    u64 at = places->address[lane] - LDS_APERTURE;
    access.lanes |= (u64)(at < dispatch->lds_size && at + step->size <= dispatch->lds_size) << lane;
    access.at[lane] = at;
  }
  remember(wave, &access);
}

static void take_data(Wave *wave, const Step *step, const Operand *operand, u64 lanes, Data *data) {
  for (u32 word = 0; word < word_count(step); word++) {
    const u32 *row = to_read(wave, operand->number + word, lanes, halves_of(operand));
    EACH_LANE(lane, lanes) data->words[lane][word] = row[lane] >> operand->shift;
  }
}

// in[3] of a load says how to widen a value that is less than a word.
static void give_data(Wave *wave, const Step *step, u32 part, u64 lanes, const Data *data, u32 queue) {
  u32 values[LANES], count = lane_count(step);
  const u32 *words = data->words[0];
  for (u32 word = 0; word < word_count(step); word++) {
    for (u32 lane = 0; lane < count; lane++) values[lane] = words[4 * lane + word];
    if (step->size < 4)
      for (u32 lane = 0; lane < count; lane++) values[lane] = field_of(values[lane], &step->in[3]);
    put(wave, &step->out[0], part * word_count(step) + word, values, lanes, queue);
  }
}

static void read_data(Wave *wave, const Step *step, u64 lanes, const Places *places, Data *data) {
  __builtin_memset(data, 0, step->lanes.source ? sizeof *data : 4 * MOST_WORDS);
  EACH_LANE(lane, lanes) {
    u64 address = places->address[lane];
    u32 size = places->size[lane], *words = data->words[lane];
    if (!step->lanes.source) address &= ~(u64)(MIN(step->size, 4) - 1);
    // Compilers widen a scalar load to a power of two, so that may end outside its buffer.
    bool may_stray = allows(BAD_READ) || (!step->lanes.source && size_inside(address, size));
    u32 inside = may_stray ? size_inside(address, size) : size;
    bool may_change = inside && read_bytes(wave, READS, lane, address, (u8 *)words, inside);
    for (u32 n = inside; n < size; n++) ((u8 *)words)[n] = garbage(wave, (address + n) / 4) >> n % 4 * 8;
    if (may_change && lane == __builtin_ctzl(lanes)) note_a_poll(wave, address, (u8 *)words);
  }
}

// Each 16 lanes hold a matrix of 16 columns, row after row. Each lane then gets one column.
static void transpose(Data *data, u32 bits) {
  u32 elements = 64 / bits;
  Data rows = *data;
  for (u32 lane = 0; lane < LANES; lane++) {
    u64 column = 0;
    for (u32 row = 0; row < elements; row++) {
      u32 place = 16 * row + lane % 16;
      u64 source = *(const u64 *)rows.words[(lane & ~15) + place / elements];
      column |= unsigned_field(source, place % elements * bits, bits) << row * bits;
    }
    copy(data->words[lane], &column, sizeof column);
  }
}

static void load(Wave *wave, const Step *step) {
  Places places[2];
  Data data;
  u64 lanes = lanes_of(wave, step);
  if (step->transposed_bits && lanes != ~0ul) fail(wave, UNMODELLED, 0, NO_STEP);
  for (u32 part = 0; part < step->parts; part++) locate(wave, step, lanes, part, &places[part]);
  u32 queue = issue_for(wave, step, lanes, places);
  for (u32 part = 0; part < step->parts; part++) {
    read_data(wave, step, lanes, &places[part], &data);
    if (step->transposed_bits) transpose(&data, step->transposed_bits);
    give_data(wave, step, part, lanes, &data, queue);
    remember_in_lds(wave, step, READS, queue, lanes, &places[part]);
  }
}

// Its lanes write one after another, from M0 on. in[4] is the part of M0 that counts.
static void load_to_lds(Wave *wave, const Step *step) {
  Places places;
  Data data;
  u64 lanes = lanes_of(wave, step), changing = 0;
  u32 start = scalar_value(wave, &step->in[4]) + step->offsets[0];
  locate(wave, step, lanes, 0, &places);
  issue(wave, step->queue);
  read_data(wave, step, lanes, &places, &data);
  EACH_LANE(lane, lanes) {
    u32 at = start + lane * (step->size > 4 ? 16 : 4);
    places.address[lane] = LDS_APERTURE + at;
    changing |= (u64)write_lds(wave, FILLS, at, (u8 *)data.words[lane], step->size) << lane;
  }
  remember_in_lds(wave, step, FILLS, step->queue, changing, &places);
}

static void store(Wave *wave, const Step *step) {
  Places places;
  Data data;
  u64 lanes = lanes_of(wave, step);
  u32 queue;
  for (u32 part = 0; part < step->parts; part++) {
    u64 changing = 0;
    locate(wave, step, lanes, part, &places);
    take_data(wave, step, &step->in[3 + part], lanes, &data);
    if (part == 0) queue = issue_for(wave, step, lanes, &places);
    EACH_LANE(lane, lanes) {
      u32 size = places.size[lane];
      if (size && write_bytes(wave, WRITES, lane, places.address[lane], (u8 *)data.words[lane], size))
        changing |= 1ul << lane;
    }
    remember_in_lds(wave, step, WRITES, queue, changing, &places);
  }
}

static void update(Wave *wave, const Step *step) {
  Places places;
  Data old = {}, given = {}, compared = {};
  Results results;
  u64 lanes = lanes_of(wave, step);
  locate(wave, step, lanes, 0, &places);
  take_data(wave, step, &step->in[3], lanes, &given);
  if (step->in[4].source) take_data(wave, step, &step->in[4], lanes, &compared);
  u32 queue = issue_for(wave, step, lanes, &places);
  EACH_LANE(lane, lanes) {
    u64 address = places.address[lane];
    u32 *a = old.words[lane], *b = given.words[lane], *c = compared.words[lane];
    if (!places.size[lane]) continue;
    bool may_change = read_bytes(wave, UPDATES, lane, address, (u8 *)a, step->size);
    if (may_change && lane == __builtin_ctzl(lanes)) note_a_poll(wave, address, (u8 *)a);
    ((Operation *)step->detail)(&results, (Words[]){{a, a + 1}, {b, b + 1}, {c, c + 1}}, 1, 0);
    write_bytes(wave, UPDATES, lane, address, (u8 *)(u32[4]){*results.low, *results.high}, step->size);
  }
  if (step->out[0].source) give_data(wave, step, 0, lanes, &old, queue);
  remember_in_lds(wave, step, UPDATES, queue, lanes, &places);
}
