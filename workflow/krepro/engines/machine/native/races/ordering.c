// How waves learn of each other's accesses to global memory: through barriers, releases and acquires.
//
// Machine code has no instruction for a release or an acquire, only their parts. So every atomic write
// passes on all that its wave knows, with how far each access had got. Whether that was far enough is
// decided only if a later access touches the same bytes.

static bool checks_races(void) { return !is_allowed(GLOBAL_RACE); }

static Knowledge join_knowledge(Knowledge first, Knowledge second) {
  return (Knowledge){join(first.ordered, second.ordered), join(first.fresh_in_near, second.fresh_in_near),
                     join(first.fresh_in_far, second.fresh_in_far)};
}

// Returns a wave's knowledge, after adding what its waits have brought.
static Knowledge *knowledge_of(Wave *wave) {
  Ordering *ordering = &wave->ordering;
  for (u32 queue = 0; queue < QUEUES; queue++) {
    Awaited *awaited = &ordering->awaited[queue];
    if (!awaited->knowledge.ordered || awaited->serial > wave->finished[queue]) continue;
    ordering->known = join_knowledge(ordering->known, awaited->knowledge);
    *awaited = (Awaited){};
  }
  return &ordering->known;
}

// Lets a wave learn something when it has waited for the latest operation of a queue.
static void learn_after_wait(Wave *wave, u32 queue, Knowledge knowledge) {
  if (!knowledge.ordered) return;
  knowledge_of(wave);  // What has already arrived must not wait again.
  Awaited *awaited = &wave->ordering.awaited[queue];
  *awaited = (Awaited){join_knowledge(awaited->knowledge, knowledge), wave->issued[queue]};
}

// Returns a wave's own progress. It changes only with the accesses that can race.
static Progress own_progress(const Wave *wave) {
  Progress progress = {.issued = wave->ordering.latest_access};
  for (u32 queue = 0; queue < QUEUES; queue++)
    progress.finished[queue] = MIN(wave->finished[queue], wave->ordering.latest_serials[queue]);
  return progress;
}

// ---- Within a workgroup

// Returns what a wave passes on to its peers, at a barrier or through an atomic in LDS.
static Knowledge knowledge_for_peers(Wave *wave) {
  Knowledge *known = knowledge_of(wave);
  Progress progress = own_progress(wave);
  if (memcmp(&progress, &wave->ordering.in_clock, sizeof progress)) {
    wave->ordering.in_clock = progress;
    known->ordered = join(known->ordered, clock_of_wave(wave, progress));
  }
  Knowledge shared = *known;
  if (has_rule(WORKGROUP_NEEDS_INVALIDATE)) shared.fresh_in_near = nullptr;  // A peer may have another near cache.
  return shared;
}

// Notes what a wave brings to its workgroup's next barrier, by signalling or by ending.
static void arrive_at_barrier(Wave *wave) {
  if (checks_races() && wave->workgroup->wave_count > 1) wave->ordering.at_signal = knowledge_for_peers(wave);
}

// Returns a wave's clock after a barrier. `of_all` includes `brought`.
//
// Where nothing is new, all waves keep the same clock, so that further barriers allocate nothing.
static Clock clock_after_barrier(Clock own, Clock brought, Clock of_all) {
  return own == brought ? of_all : join(own, of_all);
}

static void learn_at_barrier(Knowledge *known, const Knowledge *brought, const Knowledge *all) {
  known->ordered = clock_after_barrier(known->ordered, brought->ordered, all->ordered);
  known->fresh_in_near = clock_after_barrier(known->fresh_in_near, brought->fresh_in_near, all->fresh_in_near);
  known->fresh_in_far = clock_after_barrier(known->fresh_in_far, brought->fresh_in_far, all->fresh_in_far);
}

static void share_at_barrier(Workgroup *group) {
  Wave *end = group->waves + group->wave_count;
  Knowledge all = {};
  for (Wave *wave = group->waves; wave < end; wave++) all = join_knowledge(all, wave->ordering.at_signal);
  for (Wave *wave = group->waves; wave < end; wave++) {
    Knowledge *known = &wave->ordering.known, *brought = &wave->ordering.at_signal;
    if (wave->state != ENDED) learn_at_barrier(known, brought, &all);
    *brought = (Knowledge){};
  }
}

static u64 lds_knowledge_size(void) { return (dispatch->lds_size / 4 + 1) * sizeof(Knowledge *); }

// Passes knowledge through the words of LDS that an atomic has updated.
static void synchronise_through_lds(Wave *wave, const Step *step, u64 lanes, const Places *places) {
  Workgroup *group = wave->workgroup;
  if (!checks_races() || group->wave_count == 1) return;
  Knowledge own = knowledge_for_peers(wave);
  if (!own.ordered && !group->lds_knowledge) return;
  if (!group->lds_knowledge) group->lds_knowledge = allocate(lds_knowledge_size());

  const Knowledge *before = nullptr, *after = nullptr;
  EACH_LANE(lane, lanes) {
    if (!places->size[lane] || !is_in_aperture(LDS_APERTURE, places->address[lane])) continue;
    const Knowledge **word = &group->lds_knowledge[(u32)places->address[lane] / 4];
    if (!after || (*word != before && *word != after)) {
      before = *word;
      Knowledge joined = before ? join_knowledge(*before, own) : own;
      after = before && !memcmp(before, &joined, sizeof joined) ? before : KEEP(joined);
      if (before && step->out[0].source) learn_after_wait(wave, LDS_ACCESSES, *before);
    }
    *word = after;
  }
}

// ---- Between workgroups

// Returns what a wave knows, with the accesses of its peers as complete as its own release makes them.
//
// Where a barrier needs no wait, the compute unit keeps all its accesses in order, and the memory model
// lets one wave release for all. If that takes a write-back, `run_write_back` does it.
static Clock complete_peers(Wave *wave) {
  Ordering *ordering = &wave->ordering;
  Clock ordered = knowledge_of(wave)->ordered;
  if (has_rule(WORKGROUP_NEEDS_WAIT) || has_rule(AGENT_NEEDS_WRITE_BACK)) return ordered;
  if (ordered != ordering->completed_source) {
    ordering->completed_source = ordered;
    ordering->completed = with_raised_peers(PEERS_COMPLETED, ordered, wave);
  }
  return ordering->completed;
}

// Returns the clock that a wave's atomic write passes on. `access` is the number of that write.
static Clock released_clock(Wave *wave, u32 access, bool raises_flag) {
  Progress progress = own_progress(wave);
  progress.observed = access;
  progress.has_raised_flag = raises_flag;
  return join(complete_peers(wave), clock_of_wave(wave, progress));
}

// WRITE_BACK: writes L2 back to memory, with the stores of the whole workgroup that the wave knows of.
//
// It is done when the wave has waited for the queue. If `buffer_wbl2` follows no unfinished operation,
// it is done at once, because LLVM leaves out its wait there.
static void run_write_back(Wave *wave, const Step *step) {
  if (!checks_races()) return;
  Clock of_peers = with_raised_peers(PEERS_WRITTEN_BACK, knowledge_of(wave)->ordered, wave);
  Clock own = clock_of_wave(wave, (Progress){.written_back = wave->ordering.latest_access});
  learn_after_wait(wave, step->queue, (Knowledge){.ordered = join(of_peers, own)});
}

// INVALIDATE: empties the caches that its flags name.
static void run_invalidate(Wave *wave, const Step *step) {
  Knowledge *known = knowledge_of(wave);
  if (step->flags & INVALIDATES_NEAR) known->fresh_in_near = known->ordered;
  if (step->flags & INVALIDATES_FAR) known->fresh_in_far = known->ordered;
}
