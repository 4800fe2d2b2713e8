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
    if (wave->has_freed_vgprs && number >= FIRST_VGPR) fail(wave, FREED_VGPR, number, NO_STEP);
    if (!exists(number)) fail(wave, NO_SUCH_REGISTER, number, NO_STEP);
    halves[0] = halves[1] = (Half){.unset = number < FIRST_VGPR ? 1 : all_lanes()};
  }
  for (Half *half = halves; half < halves + 2; half++)
    if (half->serial <= wave->finished[half->queue] && half->vector_serial <= wave->finished[VECTOR_LOADS])
      half->loading = 0;
  return halves;
}

static void update_status(Wave *wave, u32 number) {
  const Half *halves = wave->halves[number];
  u64 doubtful_lanes = halves[0].unset | halves[0].loading | halves[1].unset | halves[1].loading;
  wave->status[number] = doubtful_lanes ? NEEDS_CHECK : READY;
}

// Returns whether the running step may use one half of a register while a load is writing the other.
//
// A load of 16 bits may write the whole register, so only another access of the same unit is safe.
static bool may_use_other_half(const Wave *wave, const Half *loading) {
  const Step *step = running_step(wave), *load = dispatch->steps[loading->step];
  bool is_access = step->kind == LOAD || step->kind == STORE;
  return is_access && step->space != FLAT && load->space != FLAT && (step->space == LDS) == (load->space == LDS);
}

// Returns whether the running step, a load of `queue`, will write after an earlier load.
static bool writes_in_order(const Wave *wave, const Half *loading, u32 queue) {
  u32 flags = running_step(wave)->flags | dispatch->steps[loading->step]->flags;
  return loading->queue == queue && !(flags & WRITES_IN_ANY_ORDER);
}

// Fails if a load may still be writing what is read, and puts garbage into what is unset.
[[gnu::noinline]] static void check_read(Wave *wave, u32 number, u64 lanes, u32 used_halves) {
  Half *halves = current_halves(wave, number);
  u32 *words = words_of(wave, number);
  for (u32 n = 0; n < 2; n++) {
    bool is_used = used_halves >> n & 1;
    if (halves[n].loading & lanes && (is_used || !may_use_other_half(wave, &halves[n])))
      fail(wave, READ_EARLY, number, halves[n].step);
    if (!is_used) continue;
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
    Half *half = &halves[n];
    bool is_used = used_halves >> n & 1;
    if (half->loading & lanes && !(is_used ? writes_in_order(wave, half, queue) : may_use_other_half(wave, half)))
      fail(wave, WRITTEN_EARLY, number, half->step);
    if (!is_used) continue;
    half->unset &= ~lanes;
    if (queue && lanes) {
      u64 loading = lanes | (half->queue == queue ? half->loading : 0);
      bool is_split = running_step(wave)->space == FLAT && wave->is_access_split;
      u32 vector_serial = is_split ? wave->issued[VECTOR_LOADS] : 0;
      *half = (Half){half->unset, loading, queue, wave->issued[queue], wave->step, vector_serial};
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
