// The values that a kernel finds in registers, LDS and scratch that nothing has set.

enum { EXTREMES = 3 };

// Returns the word that the running step finds at an unset `place`, and marks the step as a reader.
//
// That is all ones, which is a NaN of every type, unless the step is to get other garbage.
static u32 garbage(Wave *wave, u32 place) {
  static const u32 extremes[EXTREMES] = {0, 0x7A5A7A5A, 0xFA5AFA5A};
  u8 *mark = &dispatch->marks[wave->step];
  *mark |= READS_GARBAGE;
  if (!(*mark & GETS_OTHER_GARBAGE)) return ~0u;

  u64 noise = ((u64)wave->workgroup->number << 37 | (u64)wave->number << 32 | place) + 1;
  for (int round = 0; round < 2; round++) noise = (noise ^ noise >> 29) * 0x9E3779B97F4A7C15;
  u32 choice = dispatch->extreme < EXTREMES ? dispatch->extreme : noise >> 62;
  *mark |= FIRST_EXTREME << choice;
  return choice < EXTREMES ? extremes[choice] : noise >> 24;
}

// Replaces each of the bytes that were read from `address` by garbage, unless `is_set` has it as written.
static void fill_with_garbage(Wave *wave, u8 *bytes, const u8 *is_set, u32 size, u32 address) {
  for (u32 n = 0; n < size; n++)
    if (!is_set[n]) bytes[n] = garbage(wave, (address + n) / 4) >> (address + n) % 4 * 8;
}
