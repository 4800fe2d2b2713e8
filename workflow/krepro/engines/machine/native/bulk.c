// Quick loops for the lanes of a vector load or store that need no special care.
//
// Each loop has the same effect as bytes.c has on the lanes that it handles, and returns the lanes
// that it leaves to bytes.c: those that may fail, get garbage, or poll. A store leaves all lanes from
// the first such lane on, because the highest lane must win where several have the same address.

// Returns `loop(..., size)` with the size as a constant, so that each copy is one instruction of the host.
#define WITH_CONSTANT_SIZE(size, loop, ...)  \
  ((size) == 16  ? loop(__VA_ARGS__, 16)     \
   : (size) == 8 ? loop(__VA_ARGS__, 8)      \
   : (size) == 4 ? loop(__VA_ARGS__, 4)      \
   : (size) == 2 ? loop(__VA_ARGS__, 2)      \
                 : loop(__VA_ARGS__, 1))

typedef u16 EightHalves __attribute__((ext_vector_type(8)));

// Returns `size` bytes, followed by zeros.
INLINE Bytes load_bytes(const u8 *source, u32 size) {
  if (size == 16) return BYTES(source, 0);
  u64 low = 0;
  memcpy(&low, source, size);
  return AS(Bytes, ((u64 __attribute__((ext_vector_type(2)))){low, 0}));
}

// Returns whether a mask has any of its first `size` bytes set. The others must be 0.
INLINE bool any_of(Bytes mask, u32 size) { return size == 16 ? any(mask) : (u64)AS(unsigned __int128, mask) != 0; }

INLINE void store_bytes(u8 *target, Bytes bytes, u32 size) { memcpy(target, &bytes, size); }

// ---- LDS

// Returns a mask of the bytes that a wave other than `self` has used, or that have a flag.
INLINE Bytes used_by_others(Bytes users, u8 self) { return WHERE(users != 0) & WHERE(users != self); }

INLINE bool is_aligned_in_lds(u64 at, u64 lds_size, u32 size) {
  return at < lds_size && at + size <= lds_size && at % MIN(size, 4) == 0;
}

INLINE void record_step(u32 *steps, u64 at, u32 step, u32 size) {
  for (u32 word = 0; 4 * word < size; word++) steps[at / 4 + word] = step;
}

INLINE u64 load_from_lds(Wave *wave, u64 lanes, const Places *places, Data *data, u32 size) {
  const Workgroup group = *wave->workgroup;  // No store can change a copy, so it stays in registers.
  u64 lds_size = dispatch->lds_size, left = 0;
  u32 step = wave->step;
  u8 self = wave->number + 1;
  EACH_LANE(lane, lanes) {
    u64 at = places->address[lane] - LDS_APERTURE;
    if (!is_aligned_in_lds(at, lds_size, size) ||
        any_of(used_by_others(load_bytes(group.writers + at, size), self) |
               (load_bytes(group.is_set + at, size) ^ first_bytes(size)), size)) {
      left |= 1ul << lane;
      continue;
    }
    Bytes has_other_readers = used_by_others(load_bytes(group.readers + at, size), self);
    store_bytes(group.readers + at, blend(has_other_readers, (u8)SEVERAL, self), size);
    record_step(group.reading_steps, at, step, size);
    set_lane_bytes(data, lane, group.lds + at, size);
  }
  return left;
}

// Adds the lanes that change LDS to `changing_lanes`.
INLINE u64 store_to_lds(Wave *wave, u64 lanes, const Places *places, const Data *data, u64 *changing_lanes, u32 size) {
  const Workgroup group = *wave->workgroup;
  u64 lds_size = dispatch->lds_size, changing = 0;
  u32 step = wave->step;
  u8 self = wave->number + 1;
  for (; lanes; lanes &= lanes - 1) {
    u32 lane = __builtin_ctzl(lanes);
    u64 at = places->address[lane] - LDS_APERTURE;
    if (!is_aligned_in_lds(at, lds_size, size)) break;
    Bytes span = first_bytes(size), bytes = lane_bytes(data, lane, size);
    Bytes writers = load_bytes(group.writers + at, size), readers = load_bytes(group.readers + at, size);
    if (!any_of(span & ((load_bytes(group.lds + at, size) ^ bytes) | ~load_bytes(group.is_set + at, size)), size)) {
      store_bytes(group.writers + at, writers_of_a_repeated_value(writers, self), size);
      continue;
    }
    if (any_of(used_by_others(writers, self) | used_by_others(readers, self), size)) break;
    store_bytes(group.writers + at, self, size);
    store_bytes(group.is_set + at, span, size);
    store_bytes(group.lds + at, bytes, size);
    record_step(group.writing_steps, at, step, size);
    changing |= 1ul << lane;
  }
  *changing_lanes |= changing;
  return lanes;
}

// ---- Global memory

// Returns whether bytes that were read at `offset` of an output may hold an uninitialised element.
INLINE bool may_be_blank(const Region *region, u64 offset, u32 size) {
  if (region->blank_width == 1 || size == 1 || offset % 2) return true;
  return any(AS(Bytes, AS(EightHalves, load_bytes(region->bytes + offset, size)) == 0xFFFF));
}

INLINE u64 load_from_region(u64 number, u64 lanes, const Places *places, Data *data, u32 size) {
  static const u8 zeros[16];
  const Region region = dispatch->regions[number];
  if (region.size < size) return lanes;
  u64 start = region_address(number), last = region.size - size;
  u64 left = region.read_only_size < region.size ? lanes & -lanes : 0;  // The first lane tells a poll.
  EACH_LANE(lane, lanes & ~left) {
    u64 offset = places->address[lane] - start;
    if (places->size[lane] == size && offset <= last && !(region.blank_width && may_be_blank(&region, offset, size)))
      set_lane_bytes(data, lane, region.bytes + offset, size);
    else if (places->size[lane] == 0) set_lane_bytes(data, lane, zeros, size);
    else left |= 1ul << lane;
  }
  return left;
}

INLINE u64 store_to_region(u64 number, u64 lanes, const Places *places, const Data *data, u32 size) {
  const Region region = dispatch->regions[number];
  if (region.size < size || region.read_only_size) return lanes;
  u64 start = region_address(number), last = region.size - size;
  for (; lanes; lanes &= lanes - 1) {
    u32 lane = __builtin_ctzl(lanes);
    u64 offset = places->address[lane] - start;
    if (places->size[lane] == 0) continue;
    if (places->size[lane] != size || offset > last) break;
    store_bytes(region.bytes + offset, lane_bytes(data, lane, size), size);
  }
  return lanes;
}

// ---- Choosing a loop

static bool suits_a_loop(const Step *step, u64 lanes) {
  return lanes && step->lanes.source && step->size != 12 && !(step->flags & IS_LIMITED_BY_M0);
}

// Loads the ordinary lanes, and returns the others. If any lane reads a writable region, some are left.
static u64 load_in_bulk(Wave *wave, const Step *step, u64 lanes, const Places *places, Data *data) {
  if (!suits_a_loop(step, lanes)) return lanes;
  if (step->space == LDS)
    return is_allowed(RACE) ? lanes : WITH_CONSTANT_SIZE(step->size, load_from_lds, wave, lanes, places, data);
  u64 number = region_number(places->address[__builtin_ctzl(lanes)]);
  if (number >= dispatch->region_count) return lanes;
  return WITH_CONSTANT_SIZE(step->size, load_from_region, number, lanes, places, data);
}

// Stores the ordinary lanes, and returns the others.
static u64 store_in_bulk(Wave *wave, const Step *step, u64 lanes, const Places *places, const Data *data,
                         u64 *changing_lanes) {
  if (!suits_a_loop(step, lanes)) return lanes;
  if (step->space == LDS)
    return WITH_CONSTANT_SIZE(step->size, store_to_lds, wave, lanes, places, data, changing_lanes);
  u64 number = region_number(places->address[__builtin_ctzl(lanes)]);
  if (number >= dispatch->region_count) return lanes;
  return WITH_CONSTANT_SIZE(step->size, store_to_region, number, lanes, places, data);
}
