// The address of each lane's access to memory.
//
// In a memory step, in[0] is each lane's own part of the address, in[1] the scalar base or the
// buffer's resource, and in[2] a scalar offset. All address spaces are mapped into one, in which LDS
// and scratch each have an aperture.

// Where each lane's access goes, and how many of its bytes pass the hardware's own bounds check.
// A load gives zero for the other bytes, and a store drops them.
typedef struct {
  u64 address[LANES];
  u32 size[LANES];
} Places;

static bool is_in_aperture(u64 aperture, u64 address) { return address >> 32 == aperture >> 32; }

// Only a flat instruction reaches the apertures. For any other, this moves them to where nothing lies.
static u64 global_address(u64 address) { return address >= LDS_APERTURE ? address | 1ul << 63 : address; }

// ---- Buffers

// The first four are the values of the field OOB_SELECT from gfx10 on. The last two are gfx1250's.
enum BoundsCheck { INDEX_AND_OFFSET, INDEX_ONLY, UNCHECKED, RAW, TOTAL_BYTES, TOTAL_BYTES_AND_OFFSET, UNBOUND };

typedef struct {
  u64 base, records;
  u32 stride;
  enum BoundsCheck check;
  bool is_swizzled, adds_lane;
} Resource;

static Resource decode_gfx1250_resource(Wave *wave, const Step *step, u64 low, u64 high) {
  static const u32 stride_scales[] = {1, 4, 8, 32};
  Resource resource = {
      .base = unsigned_field(low, 0, 57),
      .records = low >> 57 | unsigned_field(high, 0, 38) << 7,
      .stride = unsigned_field(high, 44, 14) * stride_scales[unsigned_field(high, 58, 2)],
      .is_swizzled = unsigned_field(high, 60, 1),
      .check = unsigned_field(high, 61, 1) ? TOTAL_BYTES_AND_OFFSET : TOTAL_BYTES,
  };
  bool is_scalar = !step->lanes.source, is_an_image = high >> 62;
  // AMD's manual gives two different bounds for a scalar load with a stride.
  if (is_an_image || (is_scalar && resource.stride)) fail(wave, UNMODELLED, 0, NO_STEP);
  if (is_scalar) resource.check = RAW;
  return resource;
}

static Resource read_resource(Wave *wave, const Step *step) {
  u64 words[4];
  for (u32 n = 0; n < 4; n++) words[n] = *readable(wave, step->in[1].number + n, 1, BOTH_HALVES);
  u64 low = words[0] | words[1] << 32, high = words[2] | words[3] << 32;
  u32 format = dispatch->resource_format;
  if (format == GFX1250_RESOURCE) return decode_gfx1250_resource(wave, step, low, high);

  Resource resource = {
      .base = unsigned_field(low, 0, 48),
      .stride = unsigned_field(low, 48, 14),
      .is_swizzled = low >> (format == GFX11_RESOURCE ? 62 : 63),
      .records = words[2],
      .adds_lane = unsigned_field(words[3], 23, 1),
      .check = RAW,
  };
  bool has_data_format = unsigned_field(words[3], 15, 4);
  if (!step->lanes.source) resource.records *= MAX(resource.stride, 1);
  else if (format >= GFX10_RESOURCE) resource.check = unsigned_field(words[3], 28, 2);
  else if (!has_data_format) resource.check = UNBOUND;
  else if (resource.stride && format == GFX8_RESOURCE) fail(wave, UNMODELLED, 0, NO_STEP);
  else if (resource.stride && step->flags & HAS_INDEX) resource.check = INDEX_ONLY;
  return resource;
}

static u64 distance_to(u64 limit, u64 offset) { return offset < limit ? limit - offset : 0; }

// Returns how many bytes from `offset` on pass the resource's bounds check.
static u64 bytes_in_range(const Resource *resource, u32 index, u64 offset, u32 scalar_offset) {
  const u64 unlimited = ~0ul;
  u64 total_offset = (u64)index * resource->stride + offset + scalar_offset;
  switch (resource->check) {
    case RAW: return distance_to(resource->records, offset + scalar_offset);
    case INDEX_AND_OFFSET: return index < resource->records ? distance_to(resource->stride, offset) : 0;
    case INDEX_ONLY: return index < resource->records ? unlimited : 0;
    case UNCHECKED: return resource->records ? unlimited : 0;
    case TOTAL_BYTES: return distance_to(resource->records, total_offset);
    case TOTAL_BYTES_AND_OFFSET:
      return MIN(distance_to(resource->records, total_offset), distance_to(resource->stride, offset + scalar_offset));
    default: return 0;
  }
}

// Does the work of `locate_in_buffer` for the usual access, which has no index, in vector code.
static void locate_in_raw_buffer(const Step *step, u64 base, u64 range, const u32 *offsets, Places *restrict places) {
  u32 count = dispatch->wave_size, size = step->size, fixed_offset = step->offsets[0];
  u32 kept_bits = step->kind == ATOMIC ? 0 : ~3u;
  for (u32 lane = 0; lane < count; lane++) {
    u32 offset = offsets[lane] + fixed_offset, in_range = (u32)range - MIN(offset, (u32)range);
    places->address[lane] = global_address(base + offset);
    places->size[lane] = in_range >= size ? size : in_range & kept_bits;
  }
}

static void locate_in_buffer(Wave *wave, const Step *step, u64 lanes, Words own, Places *places) {
  Resource resource = read_resource(wave, step);
  u32 scalar_offset = read_scalar(wave, &step->in[2]);
  // Before gfx11, and except on gfx942 and gfx950, compilers reach scratch through a swizzled buffer.
  u64 offset_of_frame = resource.base + scalar_offset - SCRATCH_BUFFER;
  bool is_scratch = resource.adds_lane && resource.is_swizzled && offset_of_frame >> 32 == 0;
  bool is_linear = !resource.adds_lane && !resource.is_swizzled;
  if (step->lanes.source && !is_linear && !is_scratch) fail(wave, UNMODELLED, 0, NO_STEP);
  bool has_only_offsets = (step->flags & (HAS_INDEX | HAS_OFFSET)) == HAS_OFFSET;
  if (step->lanes.source && is_linear && has_only_offsets && resource.check == RAW) {
    u64 range = distance_to(resource.records, scalar_offset);
    locate_in_raw_buffer(step, resource.base + scalar_offset, range, own.low, places);
    return;
  }

  const u32 *offsets = step->flags & HAS_INDEX ? own.high : own.low;
  u64 offset_mask = dispatch->resource_format == GFX1250_RESOURCE ? (1ul << 45) - 1 : ~0u;
  EACH_LANE(lane, lanes) {
    u32 index = step->flags & HAS_INDEX ? own.low[lane] : 0;
    u64 offset = ((u64)(step->flags & HAS_OFFSET ? offsets[lane] : 0) + step->offsets[0]) & offset_mask;
    if (is_scratch) {
      places->address[lane] = SCRATCH_APERTURE + (u32)(offset_of_frame / dispatch->wave_size + offset);
      places->size[lane] = step->size;
      continue;
    }
    places->address[lane] = global_address(resource.base + scalar_offset + (u64)index * resource.stride + offset);
    // A load or a store is checked word by word, and an atomic as a whole.
    u64 in_range = bytes_in_range(&resource, index, offset, scalar_offset);
    if (in_range >= step->size) places->size[lane] = step->size;
    else places->size[lane] = step->kind == ATOMIC ? 0 : in_range & ~3;
  }
}

// ---- The other address spaces

// gfx1250 gives each lane's scratch flat addresses of its own, with the lane's number in bits 52 to 56.
static u64 flat_address(Wave *wave, u32 lane, u64 address) {
  if (address >> 58 != FLAT_SCRATCH_BASE >> 58 || dispatch->resource_format != GFX1250_RESOURCE) return address;
  if (unsigned_field(address, 52, 5) != lane) fail(wave, UNMODELLED, 0, NO_STEP);
  u64 offset = address - FLAT_SCRATCH_BASE - ((u64)lane << 52);
  return offset >> 32 ? address : SCRATCH_APERTURE + offset;
}

// On gfx8, M0 holds the size of LDS, and the hardware drops an access beyond that.
static void limit_by_m0(Wave *wave, u64 lanes, Places *places) {
  u32 limit = *readable(wave, M0, 1, BOTH_HALVES) & LOW_BITS(17);
  EACH_LANE(lane, lanes) if ((u32)places->address[lane] >= limit) places->size[lane] = 0;
}

// Works out the places of one part of a step's access.
static void locate(Wave *wave, const Step *step, u64 lanes, u32 part, Places *restrict places) {
  OperandBuffer buffer;
  Words own = read_operand(wave, &step->in[0], lanes, lane_count(step), &buffer);
  if (step->space == BUFFER) {
    locate_in_buffer(wave, step, lanes, own, places);
    return;
  }
  u64 scale = step->flags & SCALES_OFFSET ? step->size : 1;
  u64 base = read_scalar(wave, &step->in[1]) + scale * read_scalar(wave, &step->in[2]) + step->offsets[part];
  // These loops cover the inactive lanes too, which makes them vector code.
  u64 *addresses = places->address;
  u32 count = lane_count(step), size = step->size;
  for (u32 lane = 0; lane < count; lane++) places->size[lane] = size;
  if (step->space == LDS) {
    for (u32 lane = 0; lane < count; lane++) addresses[lane] = LDS_APERTURE + (u32)(base + own.low[lane]);
    if (step->flags & IS_LIMITED_BY_M0) limit_by_m0(wave, lanes, places);
    return;
  }

  if (step->in[0].words > 1)
    for (u32 lane = 0; lane < count; lane++) addresses[lane] = base + (own.low[lane] | (u64)own.high[lane] << 32);
  else if (step->flags & HAS_SIGNED_OFFSET)
    for (u32 lane = 0; lane < count; lane++) addresses[lane] = base + scale * (i32)own.low[lane];
  else
    for (u32 lane = 0; lane < count; lane++) addresses[lane] = base + own.low[lane];

  if (step->space == GLOBAL)
    for (u32 lane = 0; lane < count; lane++) addresses[lane] = global_address(addresses[lane]);
  else if (step->space == SCRATCH)
    for (u32 lane = 0; lane < count; lane++) addresses[lane] = SCRATCH_APERTURE + (u32)addresses[lane];
  else
    EACH_LANE(lane, lanes) addresses[lane] = flat_address(wave, lane, addresses[lane]);
}
