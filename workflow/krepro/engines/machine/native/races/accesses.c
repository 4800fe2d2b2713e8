// One instruction's access to writable global memory, and the rules for two such accesses.

// A FIRST_LOAD is a plain load that may start the loop of a compare-and-swap: one can follow, with no barrier between.
// An UNMARKED_STORE is one of a target on which atomic and plain stores are the same instruction.
// An UNSCOPED_UPDATE is an atomic whose scope does not even cover its workgroup.
enum Role {
  PLAIN_LOAD, FIRST_LOAD, ATOMIC_LOAD, PLAIN_STORE, UNMARKED_STORE, ATOMIC_STORE,
  UNSCOPED_UPDATE, BLIND_UPDATE, RETURNING_UPDATE, SWAPPING_UPDATE, ROLES,
};

// These are sets of roles.
enum {
  LOADS = 1 << PLAIN_LOAD | 1 << FIRST_LOAD | 1 << ATOMIC_LOAD,
  STORES = 1 << PLAIN_STORE | 1 << UNMARKED_STORE | 1 << ATOMIC_STORE,
  READING_UPDATES = 1 << RETURNING_UPDATE | 1 << SWAPPING_UPDATE,
  SCOPED_UPDATES = 1 << BLIND_UPDATE | READING_UPDATES,
  ATOMICS = 1 << ATOMIC_LOAD | 1 << ATOMIC_STORE | SCOPED_UPDATES,
  OBSERVERS = 1 << ATOMIC_LOAD | READING_UPDATES,
  RELEASERS = 1 << UNMARKED_STORE | 1 << ATOMIC_STORE | SCOPED_UPDATES,
};

// For each role, the roles with which it does not race, if both have enough scope.
//
// An unmarked store counts as an atomic only beside an access that could be polling it.
static const u32 compatible_roles[ROLES] = {
    [PLAIN_LOAD] = LOADS,
    [FIRST_LOAD] = LOADS | SCOPED_UPDATES,
    [ATOMIC_LOAD] = LOADS | ATOMICS | 1 << UNMARKED_STORE,
    [UNMARKED_STORE] = OBSERVERS,
    [ATOMIC_STORE] = ATOMICS,
    [BLIND_UPDATE] = ATOMICS | 1 << FIRST_LOAD,
    [RETURNING_UPDATE] = ATOMICS | 1 << UNMARKED_STORE | 1 << FIRST_LOAD,
    [SWAPPING_UPDATE] = ATOMICS | 1 << UNMARKED_STORE | 1 << FIRST_LOAD,
};

enum { WIDEST_ATOMIC = 8 };  // in bytes

typedef struct {
  WaveId id;
  u32 number, step, serial;
  u8 queue, role, scope;
  bool is_narrow;  // it is an atomic only within its workgroup
  bool is_spread;  // its lanes have more than one address
  bool is_cached;  // it is a store that stays in L2 until a write-back
} Access;

static u32 access_count;
static bool *leads_to_swap;  // for each step; null until it is needed

static bool is_among(const Access *access, u32 roles) { return roles >> access->role & 1; }

// ---- Describing an access

// Returns whether a step that can run next is known to lead to a compare-and-swap.
static bool successor_leads_to_swap(u32 number) {
  const Step *step = dispatch->steps[number];
  if (step->kind == END || step->kind == TRAP || step->kind == BARRIER) return false;
  if (step->kind == JUMP) return true;  // Its target is not known.
  if (step->kind != BRANCH) return leads_to_swap[number + 1];
  u64 offset = dispatch->next_offsets[number] + 4l * step->offsets[0];
  u32 target = offset < dispatch->code_size ? dispatch->step_at[offset / 4] : NO_STEP;
  bool is_conditional = step->in[0].source == REGISTER;
  return (target != NO_STEP && leads_to_swap[target]) || (is_conditional && leads_to_swap[number + 1]);
}

static void find_paths_to_swaps(void) {
  leads_to_swap = allocate(dispatch->step_count);
  bool has_changed = false;
  for (u32 n = 0; n < dispatch->step_count; n++)
    if (dispatch->steps[n]->flags & COMPARES_AND_SWAPS && dispatch->steps[n]->space != LDS)
      leads_to_swap[n] = has_changed = true;
  while (has_changed) {
    has_changed = false;
    for (u32 n = dispatch->step_count; n--;)
      if (!leads_to_swap[n] && successor_leads_to_swap(n)) leads_to_swap[n] = has_changed = true;
  }
}

static enum Role role_of(const Wave *wave, const Step *step) {
  if (step->kind == ATOMIC) {
    if (step->scope == WAVE_SCOPE && has_rule(WORKGROUP_NEEDS_INVALIDATE)) return UNSCOPED_UPDATE;
    if (step->flags & COMPARES_AND_SWAPS) return SWAPPING_UPDATE;
    return step->out[0].source ? RETURNING_UPDATE : BLIND_UPDATE;
  }
  bool may_be_atomic = step->scope != WAVE_SCOPE && step->size <= WIDEST_ATOMIC;
  if (step->kind == STORE) {
    if (!may_be_atomic) return PLAIN_STORE;
    return has_rule(STORES_ARE_UNMARKED) ? UNMARKED_STORE : ATOMIC_STORE;
  }
  if (may_be_atomic && !(step->flags & IS_NON_TEMPORAL)) return ATOMIC_LOAD;
  if (!leads_to_swap) find_paths_to_swaps();
  return leads_to_swap[wave->step] ? FIRST_LOAD : PLAIN_LOAD;
}

static bool has_several_addresses(u64 lanes, const Places *places) {
  const u64 *first = nullptr;
  EACH_LANE(lane, lanes) {
    if (!places->size[lane]) continue;
    if (!first) first = &places->address[lane];
    if (places->address[lane] != *first) return true;
  }
  return false;
}

static const Access *describe_access(Wave *wave, const Step *step, u64 lanes, const Places *places) {
  Access access = {
      .id = id_of(wave),
      .number = ++access_count,
      .step = wave->step,
      .serial = wave->issued[step->queue],
      .queue = step->queue,
      .role = role_of(wave, step),
      .scope = step->scope,
      .is_spread = has_several_addresses(lanes, places),
  };
  bool has_agent_scope = step->scope == AGENT_SCOPE;
  access.is_narrow = is_among(&access, ATOMICS) && !has_agent_scope;
  access.is_cached = !is_among(&access, LOADS) && !has_agent_scope && has_rule(AGENT_NEEDS_WRITE_BACK);
  return KEEP(access);
}

// ---- Two accesses

static bool share_workgroup(const Access *first, const Access *second) {
  return first->id.workgroup == second->id.workgroup;
}

// Returns whether a clock knows that an access had finished, as far as `later` is concerned.
static bool has_finished(const Progress *progress, const Access *access, const Access *later) {
  if (share_workgroup(access, later) && !has_rule(WORKGROUP_NEEDS_WAIT)) return progress->issued >= access->number;
  return progress->finished[access->queue] >= access->serial || progress->completed >= access->number;
}

// Returns whether a clock has all that a release of `access` must have done for `later`.
static bool is_released(Clock clock, const Access *access, const Access *later) {
  const Progress *progress = progress_in(clock, access->id);
  bool is_shared = share_workgroup(access, later);
  if (progress->observed == access->number && (is_shared || !access->is_narrow)) return true;
  bool is_in_memory = is_shared || !access->is_cached || progress->written_back >= access->number;
  return is_in_memory && has_finished(progress, access, later);
}

// Returns whether a load cannot find an older value than that of a released write in any cache.
static bool is_acquired(const Knowledge *known, const Access *write, const Access *load) {
  if (load->scope == AGENT_SCOPE) return true;
  bool skips_near = load->scope == WORKGROUP_SCOPE && has_rule(WORKGROUP_NEEDS_INVALIDATE);
  if (share_workgroup(write, load))
    return skips_near || !has_rule(WORKGROUP_NEEDS_INVALIDATE) || is_released(known->fresh_in_near, write, load);
  if (!is_released(known->fresh_in_far, write, load)) return false;
  return skips_near || is_released(known->fresh_in_near, write, load);
}

// Returns whether an earlier access happens before the wave's current one. They are not both loads.
static bool happens_before(Wave *wave, const Access *earlier, const Access *current) {
  if (share_workgroup(earlier, current) && earlier->id.wave == current->id.wave) return true;
  const Knowledge *known = knowledge_of(wave);
  if (!is_released(known->ordered, earlier, current)) return false;
  return !is_among(current, LOADS) || is_acquired(known, earlier, current);
}

// Returns whether a wave has seen a flag that a workgroup raised after it had stored data.
static bool has_seen_flag(Wave *wave, u32 workgroup) {
  for (WaveId id = {workgroup, 0}; id.wave < waves_per_workgroup(); id.wave++)
    if (progress_in(knowledge_of(wave)->ordered, id)->has_raised_flag) return true;
  return false;
}

// Returns whether what looks like an atomic load is taken to read the data of a write, and not to poll it.
//
// Data that is stored and loaded past the caches has the very instructions of relaxed atomics. It is
// taken for data if both span several addresses, and a flag of the storing workgroup has been seen.
static bool reads_data(Wave *wave, const Access *load, const Access *write) {
  if (load->role != ATOMIC_LOAD || !load->is_spread) return false;
  return is_among(write, STORES) && write->is_spread && has_seen_flag(wave, write->id.workgroup);
}

static bool have_compatible_roles(const Access *first, const Access *second) {
  return is_among(second, compatible_roles[first->role]);
}

static bool have_enough_scope(const Access *first, const Access *second) {
  return share_workgroup(first, second) || !(first->is_narrow || second->is_narrow);
}

static bool need_no_order(const Access *first, const Access *second) {
  return have_compatible_roles(first, second) && have_enough_scope(first, second);
}
