// The transposition of gfx950's `ds_read_b96_tr_b6`, whose elements may span two words.

// Transposes the matrix of 16 by 16 elements that each 16 lanes have read, one row in each lane.
static void transpose_6_bits(u32 words[LANES][4]) {
  unsigned __int128 rows[LANES];
  memcpy(rows, words, sizeof rows);
  for (u32 lane = 0; lane < LANES; lane++) {
    unsigned __int128 column = 0;
    for (u32 row = 0; row < 16; row++) column |= (rows[(lane & ~15) + row] >> lane % 16 * 6 & LOW_BITS(6)) << row * 6;
    memcpy(words[lane], &column, sizeof column);
  }
}
