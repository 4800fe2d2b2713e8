// The memory of a workgroup and its waves, and the state in which they start.

enum { MOST_WORKGROUPS = 256 };  // that exist at one time

static Workgroup *allocated[MOST_WORKGROUPS];
static u32 allocated_count;

// Returns the next `size` bytes of an allocation, and moves `cursor` past them.
static void *take(u8 **cursor, u64 size) {
  u8 *start = *cursor;
  POISON(start + size, GAP);
  *cursor += size + GAP;
  return start;
}

static void allocate_workgroup(void) {
  u32 wave_count = waves_per_workgroup();
  u64 lds = (dispatch->lds_size + 2 * sizeof(Bytes)) & ~15;
  u64 scratch = (u64)dispatch->scratch_size * LANES;
  u64 size = wave_count * (sizeof(Wave) + 2 * (scratch + GAP)) + sizeof(Workgroup) + 6 * lds + 8 * GAP;
  u8 *cursor = aligned_alloc(alignof(Wave), size + -size % alignof(Wave));
  if (!cursor) abandon(NO_MEMORY);

  Wave *waves = take(&cursor, wave_count * sizeof(Wave));
  Workgroup *group = take(&cursor, sizeof(Workgroup));
  *group = (Workgroup){.waves = waves, .wave_count = wave_count, .block_size = size};
  group->lds = take(&cursor, lds);
  group->is_set = take(&cursor, lds);
  group->writers = take(&cursor, lds);
  group->readers = take(&cursor, lds);
  group->writing_steps = take(&cursor, lds);
  group->reading_steps = take(&cursor, lds);
  for (u32 n = 0; n < wave_count; n++) {
    waves[n].workgroup = group;
    waves[n].number = n;
    waves[n].scratch = take(&cursor, scratch);
    waves[n].is_scratch_set = take(&cursor, scratch);
  }
  allocated[allocated_count++] = group;
}

static void free_workgroups(void) {
  while (allocated_count) {
    Workgroup *group = allocated[--allocated_count];
    UNPOISON(group->waves, group->block_size);
    free(group->waves);
  }
}

// Gives each lane the ids of its work-item: ten bits each in v0, or else one each in v0 to v2.
static void write_item_ids(Wave *wave, u64 lanes) {
  const u32 *block = dispatch->block;
  u32 first_item = wave->number * dispatch->wave_size, id_count = dispatch->id_count;
  u32 *registers[3];
  for (u32 n = 0; n < (dispatch->packs_ids ? 1 : id_count); n++)
    registers[n] = writable(wave, FIRST_VGPR + n, lanes, BOTH_HALVES, NO_QUEUE);
  EACH_LANE(lane, lanes) {
    u32 item = first_item + lane;
    u32 ids[] = {item % block[0], item / block[0] % block[1], item / block[0] / block[1]};
    if (dispatch->packs_ids) registers[0][lane] = (ids[0] | ids[1] << 10 | ids[2] << 20) & LOW_BITS(10 * id_count);
    else
      for (u32 n = 0; n < id_count; n++) registers[n][lane] = ids[n];
  }
}

static void start_wave(Wave *wave, const u32 *workgroup_id) {
  u32 size = dispatch->wave_size;
  u64 lanes = ~0ul >> (LANES - MIN(size, threads_per_workgroup() - wave->number * size));
  memset(wave->status, UNTOUCHED, sizeof wave->status);
  memset(wave->is_scratch_set, false, (u64)dispatch->scratch_size * size);
  memset(wave->polls, 0, sizeof wave->polls);
  for (u32 queue = 0; queue < QUEUES; queue++)
    wave->issued[queue] = wave->finished[queue] = wave->unordered[queue] = 0;
  wave->state = RUNNABLE;
  wave->has_signalled = wave->has_freed_vgprs = false;
  wave->pending_count = 0;
  wave->ordering = (Ordering){};
  wave->scalars[MODE] = 0;
  wave->step = wave->next_step = dispatch->entry;

  write_scalar(wave, &(Operand){.number = EXEC, .words = 2, .bits = 32}, lanes);
  // The setup steps find the workgroup's ids and the wave's number in the spare SGPRs; see wave_setup.py.
  for (u32 n = 0; n < 4; n++)
    *writable(wave, FIRST_SPARE_SGPR + n, 1, BOTH_HALVES, NO_QUEUE) = n < 3 ? workgroup_id[n] : wave->number;
  for (u32 n = 0; n < dispatch->setup_count; n++) run_compute(wave, &dispatch->setup[n]);
  write_item_ids(wave, lanes);
}

static void start_workgroup(Workgroup *group, u32 number) {
  group->number = number;
  if (group->lds_knowledge) memset(group->lds_knowledge, 0, lds_knowledge_size());
  group->has_stored_data = false;
  memset(group->is_set, false, dispatch->lds_size);
  for (u32 n = 0; n < group->wave_count; n++) start_wave(&group->waves[n], dispatch->workgroups[number]);
  pass_barrier(group);  // This forgets the accesses of the workgroup that last used this memory.
}
