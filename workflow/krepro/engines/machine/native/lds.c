// LDS, and a record of the waves that have touched each of its bytes since the last barrier.
//
// Two waves race if both touch a byte between two barriers, and one of them changes it. An access
// that its wave has not waited for at a barrier counts on both sides of that barrier.

// A byte's reader or writer is 0 for none, a wave's number plus one, or SEVERAL. A writer may have flags.
enum { SEVERAL = 0x3F, IS_ATOMIC = 0x40, IS_IN_FLIGHT = 0x80 };
enum { WAS_BEFORE_THE_BARRIER = 1 << 30 };  // a flag of a word's reading or writing step

// One lane's access is at most 16 bytes wide, so it is checked as one vector. Each array is padded,
// so that a vector may start at its last byte.
typedef u8 Bytes __attribute__((ext_vector_type(16), aligned(1)));
#define BYTES(array, at) (*(Bytes *)&(array)[at])
#define WHERE(...) ((Bytes)(__VA_ARGS__))  // a comparison's result, with 0xFF where it holds

// Returns a mask of the first `size` bytes.
static Bytes first_bytes(u32 size) {
  return WHERE((Bytes){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} < (u8)size);
}

static bool any(Bytes mask) { return AS(unsigned __int128, mask) != 0; }
static u32 index_of_first(Bytes mask) { return __builtin_ctzg(AS(unsigned __int128, mask)) / 8; }
static Bytes blend(Bytes mask, Bytes chosen, Bytes other) { return (mask & chosen) | (~mask & other); }

// Records that a wave has read or written `size` bytes at address `at`.
static void record_access(Wave *wave, u32 use, u32 at, u32 size, u32 step) {
  Workgroup *group = wave->workgroup;
  u8 self = wave->number + 1;
  u8 flag = use == UPDATES ? IS_ATOMIC : use == FILLS ? IS_IN_FLIGHT : 0;
  Bytes *users = &BYTES(use == READS ? group->readers : group->writers, at);
  Bytes new_users = (u8)(self | flag);
  if (use == READS || use == UPDATES) {
    new_users = blend(WHERE(*users == 0) | WHERE(*users == new_users), new_users, (u8)(SEVERAL | flag));
    new_users = blend(WHERE(*users == self), self, new_users);
  }
  *users = blend(first_bytes(size), new_users, *users);
  u32 *steps = use == READS ? group->reading_steps : group->writing_steps;
  for (u32 word = at / 4; word <= (at + size - 1) / 4; word++) steps[word] = step;
}

// Fails because of an earlier access to the byte at `at`, unless the case allows that kind of race.
static void report_race(Wave *wave, u32 at, const u8 *users, const u32 *steps) {
  u32 step = steps[at / 4];
  enum Problem problem = step & WAS_BEFORE_THE_BARRIER ? UNWAITED_LDS : RACE;
  if (users[at] & IS_IN_FLIGHT) problem = LDS_IN_FLIGHT;
  dispatch->fault.other_wave = (users[at] & SEVERAL) - 1;
  if (!is_allowed(problem)) fail(wave, problem, LDS_APERTURE + at, step & ~WAS_BEFORE_THE_BARRIER);
}

static bool is_compare_and_swap(u32 step) {
  return dispatch->steps[step & ~WAS_BEFORE_THE_BARRIER]->flags & COMPARES_AND_SWAPS;
}

// Checks an access against those since the last barrier.
//
// Atomics do not race with each other. Nor does a plain read race with a compare-and-swap, because a
// loop around that starts with a plain read which may well be out of date.
static void check_for_race(Wave *wave, u32 use, u32 at, u32 size) {
  Workgroup *group = wave->workgroup;
  u8 self = wave->number + 1;
  u8 ignored_flags = use == FILLS ? IS_ATOMIC | IS_IN_FLIGHT : IS_ATOMIC;
  Bytes span = first_bytes(size), writers = BYTES(group->writers, at);
  Bytes conflicts = span & WHERE(writers != 0) & WHERE((writers & (u8)~ignored_flags) != self);
  if (any(conflicts)) {
    u32 writing_step = group->writing_steps[(at + index_of_first(conflicts)) / 4];
    if (use == UPDATES || (use == READS && is_compare_and_swap(writing_step)))
      conflicts &= WHERE((writers & (u8)IS_ATOMIC) == 0);
  }
  if (any(conflicts)) report_race(wave, at + index_of_first(conflicts), group->writers, group->writing_steps);

  if (use == READS || is_compare_and_swap(wave->step)) return;
  Bytes readers = BYTES(group->readers, at);
  conflicts = span & WHERE(readers != 0) & WHERE(readers != self);
  if (any(conflicts)) report_race(wave, at + index_of_first(conflicts), group->readers, group->reading_steps);
}

static void check_lds_bounds(Wave *wave, u32 use, u32 at, u32 size) {
  if ((u64)at + size > dispatch->lds_size)
    fail(wave, use == READS ? BAD_READ : BAD_WRITE, LDS_APERTURE + MAX(at, dispatch->lds_size), NO_STEP);
}

// Reads `size` bytes into `bytes`, which has space for 16.
static void read_lds(Wave *wave, u32 use, u32 at, u8 *bytes, u32 size) {
  Workgroup *group = wave->workgroup;
  check_lds_bounds(wave, use, at, size);
  check_for_race(wave, use, at, size);
  record_access(wave, use, at, size, wave->step);
  Bytes span = first_bytes(size);
  BYTES(bytes, 0) = span & BYTES(group->lds, at);
  if (any(span & ~BYTES(group->is_set, at))) fill_with_garbage(wave, bytes, group->is_set + at, size, at);
}

// Returns the writers of bytes after a wave has stored the value that they already had.
//
// All waves may write the same value, and then each may read it.
static Bytes writers_of_a_repeated_value(Bytes writers, u8 self) {
  return blend(WHERE(writers != 0) & WHERE(writers < (u8)SEVERAL), self, writers);
}

// Writes the first `size` of 16 `bytes`. Returns whether another wave could tell that it has happened.
static bool write_lds(Wave *wave, u32 use, u32 at, const u8 *bytes, u32 size) {
  Workgroup *group = wave->workgroup;
  check_lds_bounds(wave, use, at, size);
  Bytes span = first_bytes(size), *stored = &BYTES(group->lds, at), *is_set = &BYTES(group->is_set, at);
  bool changes_something = any(span & (WHERE(*stored != BYTES(bytes, 0)) | ~*is_set));
  if (use != UPDATES && !changes_something) {
    Bytes *writers = &BYTES(group->writers, at);
    *writers = blend(span, writers_of_a_repeated_value(*writers, wave->number + 1), *writers);
    return false;
  }
  check_for_race(wave, use, at, size);
  record_access(wave, use, at, size, wave->step);
  *stored = blend(span, BYTES(bytes, 0), *stored);
  *is_set |= span;
  return true;
}

// ---- Accesses that have not been waited for

static void record_again(Wave *wave, const PendingAccess *access, u32 step_flag) {
  EACH_LANE(lane, access->lanes)
    record_access(wave, access->use, access->address[lane], access->size, access->step | step_flag);
}

// Returns the space for another pending access of the wave. If there are too many, the oldest is dropped.
static PendingAccess *add_pending(Wave *wave) {
  if (wave->pending_count == MOST_PENDING_ACCESSES) {
    wave->pending_count--;
    memmove(wave->pending, wave->pending + 1, wave->pending_count * sizeof *wave->pending);
  }
  return &wave->pending[wave->pending_count++];
}

// Drops the pending accesses that a wait has covered. A load into LDS then counts as a plain write.
//
// Between its signal and its barrier a wave drops nothing, because the others may have gone on already.
static void drop_finished(Wave *wave) {
  u32 kept = 0;
  bool has_a_load_landed = false;
  for (PendingAccess *access = wave->pending; access < wave->pending + wave->pending_count; access++) {
    bool is_finished = access->serial <= wave->finished[access->queue];
    if (access->use == FILLS && is_finished) {
      access->use = WRITES;
      record_again(wave, access, 0);
      has_a_load_landed = true;
    } else if (access->use == FILLS && has_a_load_landed) {
      record_again(wave, access, 0);  // This later load may cover the same bytes.
    }
    if (is_finished && !wave->has_signalled) continue;
    if (access != &wave->pending[kept]) wave->pending[kept] = *access;
    kept++;
  }
  wave->pending_count = kept;
}

// Lets all waves past a barrier. Of the accesses before it, only the pending ones still count.
static void pass_barrier(Workgroup *group) {
  memset(group->writers, 0, dispatch->lds_size);
  memset(group->readers, 0, dispatch->lds_size);
  for (Wave *wave = group->waves; wave < group->waves + group->wave_count; wave++) {
    if (wave->state == ENDED) continue;
    for (PendingAccess *access = wave->pending; access < wave->pending + wave->pending_count; access++)
      if (access->use == FILLS || !is_allowed(UNWAITED_LDS)) record_again(wave, access, WAS_BEFORE_THE_BARRIER);
    wave->state = RUNNABLE;
    wave->has_signalled = false;
    drop_finished(wave);
  }
}
