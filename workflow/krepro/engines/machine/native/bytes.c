// One lane's read or write of a few bytes, in LDS, in scratch or in a region of global memory.

static u64 region_number(u64 address) { return TOP_RANGE - (address >> REGION_BITS); }
static u64 offset_in_region(u64 address) { return address % (1ul << REGION_BITS) - REGION_START; }
static u64 region_address(u64 number) { return ((TOP_RANGE - number) << REGION_BITS) + REGION_START; }

// Returns the region that holds `size` bytes at an address. Fails if none does, or if it is read-only.
static const Region *checked_region(Wave *wave, u64 address, u32 size, bool is_write) {
  u64 number = region_number(address), offset = offset_in_region(address);
  enum Problem problem = is_write ? BAD_WRITE : BAD_READ;
  if (number >= dispatch->region_count) fail(wave, problem, address, NO_STEP);
  const Region *region = &dispatch->regions[number];
  if (offset >= region->size || (is_write && offset < region->read_only_size)) fail(wave, problem, address, NO_STEP);
  if (offset + size > region->size) fail(wave, problem, address + (region->size - offset), NO_STEP);
  return region;
}

// Returns where a lane's bytes lie in its wave's scratch. Fails if they lie outside the lane's part.
static u64 checked_scratch_offset(Wave *wave, u32 lane, u64 address, u32 size, bool is_write) {
  if (address - SCRATCH_APERTURE + size > dispatch->scratch_size)
    fail(wave, is_write ? BAD_WRITE : BAD_READ, address, NO_STEP);
  return (u64)lane * dispatch->scratch_size + (u32)address;
}

// Returns how many of `size` bytes at an address lie inside the LDS or the region that it points to.
//
// For a wild address that is all of them, so that the read fails even if the case allows overruns.
static u32 size_in_bounds(u64 address, u32 size) {
  if (is_in_aperture(LDS_APERTURE, address)) return MIN(size, distance_to(dispatch->lds_size, (u32)address));
  u64 number = region_number(address);
  if (number >= dispatch->region_count) return size;
  return MIN(size, distance_to(dispatch->regions[number].size, offset_in_region(address)));
}

// Returns whether any element that an access touches may still be uninitialised: all its bits are set.
static bool has_a_blank_element(const Region *region, u64 offset, u32 size) {
  u64 width = region->blank_width;
  if (width == 1) return true;  // Some types of one byte start with another NaN.
  for (u64 start = offset & -width; start < offset + size; start += width) {
    u8 common_bits = 0xFF;
    for (u64 byte = 0; byte < width; byte++) common_bits &= region->bytes[start + byte];
    if (common_bits == 0xFF) return true;
  }
  return false;
}

// Reads into `bytes`, which must start as zeros. Returns whether another wave may change what was read.
static bool read_bytes(Wave *wave, u32 use, u32 lane, u64 address, u8 *bytes, u32 size) {
  if (is_in_aperture(LDS_APERTURE, address)) {
    read_lds(wave, use, address, bytes, size);
    return use == UPDATES || is_allowed(RACE);
  }
  if (is_in_aperture(SCRATCH_APERTURE, address)) {
    u64 offset = checked_scratch_offset(wave, lane, address, size, false);
    memcpy(bytes, wave->scratch + offset, size);
    fill_with_garbage(wave, bytes, wave->is_scratch_set + offset, size, offset);
    return false;
  }
  const Region *region = checked_region(wave, address, size, use == UPDATES);
  u64 offset = offset_in_region(address);
  memcpy(bytes, region->bytes + offset, size);
  if (region->blank_width) {
    if (has_a_blank_element(region, offset, size)) dispatch->marks[wave->step] |= READS_AN_OUTPUT;
    if (!any(first_bytes(size) & ~BYTES(bytes, 0))) dispatch->marks[wave->step] |= READS_BLANK_OUTPUT;
  }
  return offset >= region->read_only_size;
}

// Writes the first `size` of 16 `bytes`. Returns whether that has changed LDS.
static bool write_bytes(Wave *wave, u32 use, u32 lane, u64 address, const u8 *bytes, u32 size) {
  if (is_in_aperture(LDS_APERTURE, address)) return write_lds(wave, use, address, bytes, size);
  if (is_in_aperture(SCRATCH_APERTURE, address)) {
    u64 offset = checked_scratch_offset(wave, lane, address, size, true);
    memcpy(wave->scratch + offset, bytes, size);
    memset(wave->is_scratch_set + offset, true, size);
  } else {
    const Region *region = checked_region(wave, address, size, true);
    memcpy(region->bytes + offset_in_region(address), bytes, size);
  }
  return false;
}
