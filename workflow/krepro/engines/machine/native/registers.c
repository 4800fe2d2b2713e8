// Access to registers. This finds uses before a wait, and reads of values that nothing has set.

// Returns a register's words with no check: one for each lane of a VGPR, or the one of an SGPR.
INLINE u32 *words_of(Wave *wave, u32 number) {
  return number < FIRST_VGPR ? &wave->scalars[number] : wave->vectors[number - FIRST_VGPR];
}

// Returns whether the kernel descriptor gives a wave this register.
static bool exists(u32 number) {
  if (number >= FIRST_SPARE_VGPR) return number < REGISTERS;
  if (number >= FIRST_AGPR) return number - FIRST_AGPR < dispatch->agprs;
  if (number >= FIRST_VGPR) return number - FIRST_VGPR < dispatch->vgprs;
  return number < dispatch->sgprs || number >= FIRST_SPECIAL_SGPR;
}

// Returns a register's two halves, after forgetting any load into them that has finished.
INLINE Half *current_halves(Wave *wave, u32 number) {
  Half *halves = wave->halves[number];
  if (wave->status[number] == UNTOUCHED) {
    if (!exists(number)) fail(wave, NO_SUCH_REGISTER, number, NO_STEP);
    halves[0] = halves[1] = (Half){.unset = number < FIRST_VGPR ? 1 : all_lanes()};
  }
  for (Half *half = halves; half < halves + 2; half++)
    if (half->serial <= wave->finished[half->queue]) half->loading = 0;
  return halves;
}

static void update_status(Wave *wave, u32 number) {
  const Half *halves = wave->halves[number];
  u64 doubtful_lanes = halves[0].unset | halves[0].loading | halves[1].unset | halves[1].loading;
  wave->status[number] = doubtful_lanes ? NEEDS_CHECK : READY;
}

// Fails if a load may still be writing what is read, and puts garbage into what is unset.
[[gnu::noinline]] static void check_read(Wave *wave, u32 number, u64 lanes, u32 used_halves) {
  Half *halves = current_halves(wave, number);
  u32 *words = words_of(wave, number);
  for (u32 n = 0; n < 2; n++) {
    if (!(used_halves >> n & 1)) continue;
    if (halves[n].loading & lanes) fail(wave, READ_EARLY, number, halves[n].step);
    u32 field = 0xFFFFu << 16 * n;
    EACH_LANE(lane, halves[n].unset & lanes)
      words[lane] = (words[lane] & ~field) | (garbage(wave, number * LANES + lane) & field);
  }
  update_status(wave, number);
}

// Fails if an earlier load could overwrite what is written, and records that it is now set.
//
// With a queue, the writer is that queue's latest load, and the register needs a wait.
[[gnu::noinline]] static void check_write(Wave *wave, u32 number, u64 lanes, u32 used_halves, u32 queue) {
  Half *halves = current_halves(wave, number);
  for (u32 n = 0; n < 2; n++) {
    if (!(used_halves >> n & 1)) continue;
    Half *half = &halves[n];
    bool is_in_order = half->queue == queue && queue != SCALAR_LOADS;
    if (half->loading & lanes && !is_in_order) fail(wave, WRITTEN_EARLY, number, half->step);
    half->unset &= ~lanes;
    if (queue && lanes) {
      u64 loading = lanes | (is_in_order ? half->loading : 0);
      *half = (Half){half->unset, loading, queue, wave->issued[queue], wave->step};
    }
  }
  update_status(wave, number);
}

// Returns a register's words, once it is checked that these lanes and halves may be read.
INLINE const u32 *readable(Wave *wave, u32 number, u64 lanes, u32 halves) {
  if (wave->status[number] != READY) check_read(wave, number, lanes, halves);
  return words_of(wave, number);
}

// Returns a register's words, once it is checked that these lanes and halves may be written.
INLINE u32 *writable(Wave *wave, u32 number, u64 lanes, u32 halves, u32 queue) {
  if (wave->status[number] != READY || queue) check_write(wave, number, lanes, halves, queue);
  return words_of(wave, number);
}
