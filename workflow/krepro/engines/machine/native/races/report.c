// Working out what a race in global memory lacks. faults.py has the message for each lack.

static bool knows_workgroup(Clock clock, u32 workgroup) {
  for (WaveId id = {workgroup, 0}; id.wave < waves_per_workgroup(); id.wave++) {
    const Progress *progress = progress_in(clock, id);
    if (progress->issued || progress->observed) return true;
  }
  return false;
}

static bool is_known_to_a_peer(Workgroup *group, const Access *access) {
  for (u32 n = 0; n < group->wave_count; n++)
    if (progress_in(knowledge_of(&group->waves[n])->ordered, access->id)->issued >= access->number) return true;
  return false;
}

static bool lack_only_scope(const Access *first, const Access *second) {
  u32 meant_as_atomics = ATOMICS | 1 << UNSCOPED_UPDATE;
  if (first->role == UNSCOPED_UPDATE) return is_among(second, meant_as_atomics);
  if (second->role == UNSCOPED_UPDATE) return is_among(first, meant_as_atomics);
  return have_compatible_roles(first, second) && !have_enough_scope(first, second);
}

static enum Lack find_lack(Wave *wave, const Access *earlier, const Access *current) {
  if (lack_only_scope(earlier, current)) return LACKS_SCOPE;
  Clock ordered = knowledge_of(wave)->ordered;
  if (is_released(ordered, earlier, current)) return LACKS_INVALIDATION;

  const Progress *progress = progress_in(ordered, earlier->id);
  bool is_shared = share_workgroup(earlier, current);
  if (progress->issued >= earlier->number) {
    bool is_in_l2 = !is_shared && earlier->is_cached && progress->written_back < earlier->number;
    return is_in_l2 ? LACKS_WRITE_BACK : LACKS_WAIT;
  }
  if (is_shared) return LACKS_BARRIER;
  if (is_known_to_a_peer(wave->workgroup, earlier)) return LACKS_BARRIER_AFTER_ACQUIRE;
  return knows_workgroup(ordered, earlier->id.workgroup) ? LACKS_BARRIER_BEFORE_RELEASE : LACKS_ATOMIC;
}

[[noreturn, gnu::cold]] static void report_global_race(Wave *wave, u64 address, const Access *earlier,
                                                       const Access *current) {
  dispatch->fault.lack = find_lack(wave, earlier, current);
  dispatch->fault.other_workgroup = earlier->id.workgroup;
  dispatch->fault.other_wave = earlier->id.wave;
  fail(wave, GLOBAL_RACE, address, earlier->step);
}
