// Loops over the lanes of a mask, written so that the compiler turns them into vector code.
//
// Each takes the mask 32 lanes at a time, because the host shifts words of 32 bits fastest.

// Gives each of the first `count` lanes its bit of a mask, as 0 or 1.
INLINE void spread_mask(u64 mask, u32 count, u32 *bits) {
  for (u32 n = 0; n < MIN(count, 32); n++) bits[n] = (u32)mask >> n & 1;
  for (u32 n = 32; n < count; n++) bits[n] = (u32)(mask >> 32) >> (n - 32) & 1;
}

// Returns the mask of the first `count` lanes' bits, each of which is 0 or 1.
INLINE u64 gather_mask(const u32 *bits, u32 count) {
  u32 low = 0, high = 0;
  for (u32 n = 0; n < MIN(count, 32); n++) low |= bits[n] << n;
  for (u32 n = 32; n < count; n++) high |= bits[n] << (n - 32);
  return low | (u64)high << 32;
}

static void copy_some_of_32_lanes(u32 *restrict words, const u32 *restrict values, u32 lanes) {
  for (u32 n = 0; n < 32; n++) words[n] ^= (words[n] ^ values[n]) & -(lanes >> n & 1);
}

// Copies the given lanes, of `count` in all. The count is 1 or a wave's size.
INLINE void copy_lanes(u32 *words, const u32 *values, u64 lanes, u32 count) {
  if (count == 1 && lanes) *words = *values;
  for (u32 first = 0; first + 32 <= count; first += 32) {
    u32 some = lanes >> first;
    if (some == ~0u) memcpy(words + first, values + first, 4 * 32);
    else copy_some_of_32_lanes(words + first, values + first, some);
  }
}
