// The check for races in global memory.
//
// Two waves race if both touch a byte in one launch, one of them writes it, and neither access happens
// before the other. Vector clocks tell that, whichever of the two ran first. But the schedule decides
// what each atomic reads, and so which accesses there are and what orders them: see schedule.c.
// There are two exceptions:
//
// - Atomics of enough scope need no order. accesses.c says what counts as one.
// - Waves may all store the same value, and a wave that is ordered after one of those stores may read
//   it. Only stores of the launch count for this, and never what the memory held before.

// The accesses to a unit of memory, as a list from the latest one back.
//
// A list never changes, so units with the same accesses share one. A check can pass over any number of
// entries at once, because they are grouped in two ways:
//
// - A run has accesses that need no order among themselves.
// - A stretch has accesses that need no order with an atomic load of the agent's scope. Unlike a run, it
//   can have several unmarked stores.
typedef struct History {
  const Access *access;
  const struct History *older;
  const struct History *before_run, *before_stretch;
  const struct History *before_value;  // the list before the first of the writes that gave the current value
  const Access *latest_write;
  Clock released;                // what an atomic that reads the current value learns
  u16 run_roles, stretch_roles;  // the sets of the roles in those, from this entry back
  bool repeats;                  // it is a store of the value that the previous store had left
  bool hides_older;              // it is a write, and all older accesses happen before it
} History;

// How the current access changes a list. An instruction's lanes mostly meet the same few lists.
typedef struct {
  const History *before, *after;
} Transition;

enum { TRANSITIONS = 8 };

typedef struct {
  Wave *wave;
  const Access *access;
  Clock released;  // what the access passes on, if it may be an atomic write
  Clock observed;  // the latest clock that it has read
  Transition transitions[TRANSITIONS];
} Check;

// Returns whether an access needs no order with any of the latest run of a list.
static bool may_join_run(const History *history, const Access *access) {
  if (history->run_roles & ~compatible_roles[access->role]) return false;
  // A run's accesses all have the agent's scope, or else all are narrow and of one workgroup.
  const Access *latest = history->access;
  return latest->is_narrow == access->is_narrow && have_enough_scope(latest, access);
}

// Returns whether a list ends in a stretch, and an access needs no order with any of that.
static bool may_pass_stretch(const History *history, const Access *access) {
  return history->stretch_roles && !(history->stretch_roles & ~compatible_roles[access->role]) && !access->is_narrow;
}

// Returns the latest entry of a list that must happen before an access, or null. Two loads never conflict.
static const History *latest_conflict(const History *history, const Access *access) {
  while (history) {
    bool are_loads = is_among(access, LOADS) && is_among(history->access, LOADS);
    if (may_pass_stretch(history, access)) history = history->before_stretch;
    else if (may_join_run(history, access)) history = history->before_run;
    else if (are_loads || need_no_order(history->access, access)) history = history->older;
    else break;
  }
  return history;
}

// Returns whether a load happens after one of the earlier stores whose value `write` repeats.
static bool follows_same_value(Wave *wave, const Access *load, const History *write) {
  const History *store = latest_conflict(write->older, load);
  for (; store && store->before_value == write->before_value; store = latest_conflict(store->older, load))
    if (happens_before(wave, store->access, load)) return true;
  return false;
}

// Fails unless a load is in order with the writes of a list.
static void check_load(Wave *wave, const Access *given, const History *history, u64 address) {
  if (!history || !history->latest_write) return;
  Access load = *given;
  if (reads_data(wave, &load, history->latest_write)) load.role = PLAIN_LOAD;

  for (const History *write = latest_conflict(history, &load); write; write = latest_conflict(write->older, &load)) {
    if (!happens_before(wave, write->access, &load)) {
      if (follows_same_value(wave, &load, write)) return;
      report_global_race(wave, address, write->access, &load);
    }
    if (write->hides_older || is_among(write->access, STORES)) return;
  }
}

// Returns whether an entry has already been checked against all that `write` conflicts with before it.
static bool was_checked_alike(const History *entry, const Access *write) {
  return entry->access->role == write->role && !entry->repeats && !entry->access->is_narrow && !write->is_narrow;
}

// Fails unless a write is in order with a list. Returns whether all of the list happens before it.
static bool check_write_to_memory(Wave *wave, const Access *write, const History *history, u64 address) {
  bool follows_all = true;
  for (;;) {
    const History *conflict = latest_conflict(history, write);
    if (conflict != history) follows_all = false;
    if (!conflict) return follows_all;
    if (!happens_before(wave, conflict->access, write)) report_global_race(wave, address, conflict->access, write);
    if (conflict->hides_older) return follows_all;
    if (was_checked_alike(conflict, write)) return false;
    history = conflict->older;
  }
}

// Puts a new entry into the run and the stretch that it has copied from the older one, or starts new ones.
static void group_with_older(History *added) {
  const Access *access = added->access;
  if (!added->older || !may_join_run(added->older, access)) {
    added->before_run = added->older;
    added->run_roles = 0;
  }
  added->run_roles |= 1 << access->role;

  if (!added->stretch_roles) added->before_stretch = added->older;
  bool fits_stretch = is_among(access, compatible_roles[ATOMIC_LOAD]) && !access->is_narrow;
  added->stretch_roles = fits_stretch ? added->stretch_roles | 1 << access->role : 0;
}

// Checks the current access against a list, and returns the list with that access added.
[[gnu::noinline]] static const History *extend(Check *check, const History *older, bool repeats, u64 address) {
  Wave *wave = check->wave;
  const Access *access = check->access;
  History added = older ? *older : (History){};
  added.access = access;
  added.older = older;
  added.repeats = repeats;
  added.hides_older = false;
  if (is_among(access, LOADS)) check_load(wave, access, older, address);
  else if (repeats) check_write_to_memory(wave, access, older->before_value, address);
  else added.hides_older = check_write_to_memory(wave, access, older, address);

  if (is_among(access, OBSERVERS) && added.released != check->observed) {
    check->observed = added.released;
    learn_after_wait(wave, access->queue, (Knowledge){.ordered = added.released});
  }
  if (!is_among(access, LOADS)) {
    // A read-modify-write continues a release sequence, and a store starts a new one.
    added.released = is_among(access, STORES) ? check->released : join(added.released, check->released);
    added.latest_write = access;
    if (!repeats) added.before_value = older;
  }
  group_with_older(&added);
  return KEEP(added);
}

// Adds the current access to a cell. `keeps_value` says whether it stores what the unit already holds.
INLINE void check_cell(Check *check, Cell *cell, bool keeps_value, u64 address) {
  const History *before = *cell;
  bool repeats = keeps_value && before->latest_write && is_among(before->latest_write, STORES);
  bool is_recorded = before && before->access == check->access && (repeats || !before->repeats);
  if (is_recorded) return;  // Another lane has the same address.
  Transition *transition = &check->transitions[(u64)before / sizeof *before % TRANSITIONS];
  if (!transition->after || transition->before != before || transition->after->repeats != repeats)
    *transition = (Transition){before, extend(check, before, repeats, address)};
  *cell = transition->after;
}

// Checks one lane's access to a writable region. `stored` has a store's bytes, and is otherwise null.
INLINE void check_lane(Check *check, u64 region, u64 offset, u32 size, const u8 *stored) {
  const u8 *memory = dispatch->regions[region].bytes;
  u32 unit_bits = __builtin_ctzl(offset | size | 1 << LARGEST_UNIT_BITS);
  for (u64 at = offset; at < offset + size;) {
    Page *page = page_at(region, at, unit_bits);
    Cell *cell = cell_at(page, at);
    u32 unit = 1 << page->unit_bits;
    bool keeps_value = stored && *cell && !memcmp(memory + at, stored + (at - offset), unit);
    check_cell(check, cell, keeps_value, region_address(region) + at);
    at += unit;
  }
}

static void start_check(Check *check, const Step *step, u64 lanes, const Places *places) {
  Wave *wave = check->wave;
  const Access *access = check->access = describe_access(wave, step, lanes, places);
  if (is_among(access, RELEASERS))
    check->released = released_clock(wave, access->number, !access->is_spread && wave->workgroup->has_stored_data);
  if (is_among(access, STORES) && access->is_spread) wave->workgroup->has_stored_data = true;
  wave->ordering.latest_access = access->number;
  wave->ordering.latest_serials[access->queue] = access->serial;
}

// Checks and records a step's access to writable global memory, if it has any.
//
// A store gives its `data`, and must not have happened yet. Bytes outside a region are left to bytes.c.
static void check_for_global_race(Wave *wave, const Step *step, u64 lanes, const Places *places, const Data *data) {
  if (!checks_races() || step->space == LDS || step->space == SCRATCH) return;
  Check check = {.wave = wave};
  EACH_LANE(lane, lanes) {
    u64 number = region_number(places->address[lane]), offset = offset_in_region(places->address[lane]);
    if (number >= dispatch->region_count || !places->size[lane]) continue;
    const Region *region = &dispatch->regions[number];
    if (offset < region->read_only_size || offset >= region->size) continue;
    if (!check.access) start_check(&check, step, lanes, places);
    u32 size = MIN(places->size[lane], region->size - offset);
    Bytes stored = data ? lane_bytes(data, lane, size) : 0;
    check_lane(&check, number, offset, size, data ? (const u8 *)&stored : nullptr);
  }
}

// Forgets the previous launch, whose end orders all of its accesses before those of this one.
static void start_race_check(void) {
  directories = nullptr;
  leads_to_swap = nullptr;
  access_count = 0;
  start_clocks();
}
