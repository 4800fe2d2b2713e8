// LDS, and who has touched each of its bytes since the last barrier.
//
// Two waves race if both touch a byte between two barriers, and one of them changes it. An access
// that its wave has not waited for at a barrier counts on both sides of it.

// A byte's reader or writer is 0, a wave's number plus one, or SEVERAL. A writer may have flags.
enum { SEVERAL = 0x3F, IS_ATOMIC = 0x40, IS_IN_FLIGHT = 0x80 };
enum { WAS_BEFORE_THE_BARRIER = 1 << 30 };  // a flag of a word's reading or writing step

// One lane's access is at most this wide. The arrays have room for it at their last byte.
typedef u8 Bytes __attribute__((ext_vector_type(16), aligned(1)));
#define BYTES(array, at) (*(Bytes *)&(array)[at])
#define WHERE(...) ((Bytes)(__VA_ARGS__))

static Bytes first_bytes(u32 size) {
  return WHERE((Bytes){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} < (u8)size);
}

static bool any(Bytes bytes) { return AS(unsigned __int128, bytes) != 0; }
static Bytes blend(Bytes where, Bytes chosen, Bytes other) { return (where & chosen) | (~where & other); }
static u32 first_of(Bytes bytes) { return __builtin_ctzg(AS(unsigned __int128, bytes)) / 8; }

static void mark(Wave *wave, u32 use, u32 at, u32 size, u32 step) {
  Workgroup *group = wave->workgroup;
  u8 own = wave->number + 1, flag = use == UPDATES ? IS_ATOMIC : use == FILLS ? IS_IN_FLIGHT : 0;
  Bytes *marks = &BYTES(use == READS ? group->readers : group->writers, at), new = (u8)(own | flag);
  if (use == READS || use == UPDATES) {
    new = blend(WHERE(*marks == 0) | WHERE(*marks == new), new, (u8)(SEVERAL | flag));
    new = blend(WHERE(*marks == own), own, new);
  }
  *marks = blend(first_bytes(size), new, *marks);
  u32 *steps = use == READS ? group->reading_steps : group->writing_steps;
  for (u32 word = at / 4; word <= (at + size - 1) / 4; word++) steps[word] = step;
}

static void meet_a_rival(Wave *wave, u32 at, const u8 *marks, const u32 *steps) {
  u32 step = steps[at / 4];
  enum Problem problem = step & WAS_BEFORE_THE_BARRIER ? UNWAITED_LDS : RACE;
  if (marks[at] & IS_IN_FLIGHT) problem = LDS_IN_FLIGHT;
  dispatch->fault.other_wave = (marks[at] & SEVERAL) - 1;
  if (!allows(problem)) fail(wave, problem, LDS_APERTURE + at, step & ~WAS_BEFORE_THE_BARRIER);
}

// A loop around a compare-and-swap starts with a plain read, which may well be out of date.
static bool swaps(u32 step) { return dispatch->steps[step & ~WAS_BEFORE_THE_BARRIER]->flags & SWAPS; }

static void require_no_race(Wave *wave, u32 use, u32 at, u32 size) {
  Workgroup *group = wave->workgroup;
  u8 own = wave->number + 1;
  u8 harmless = use == FILLS ? IS_ATOMIC | IS_IN_FLIGHT : IS_ATOMIC;
  Bytes span = first_bytes(size), writers = BYTES(group->writers, at);
  Bytes rivals = span & WHERE(writers != 0) & WHERE((writers & (u8)~harmless) != own);
  if (any(rivals) && (use == UPDATES || (use == READS && swaps(group->writing_steps[(at + first_of(rivals)) / 4]))))
    rivals &= WHERE((writers & (u8)IS_ATOMIC) == 0);
  if (any(rivals)) meet_a_rival(wave, at + first_of(rivals), group->writers, group->writing_steps);
  if (use == READS || swaps(wave->step)) return;
  Bytes readers = BYTES(group->readers, at);
  rivals = span & WHERE(readers != 0) & WHERE(readers != own);
  if (any(rivals)) meet_a_rival(wave, at + first_of(rivals), group->readers, group->reading_steps);
}

static void require_inside(Wave *wave, u32 use, u32 at, u32 size) {
  if ((u64)at + size > dispatch->lds_size)
    fail(wave, use == READS ? BAD_READ : BAD_WRITE, LDS_APERTURE + MAX(at, dispatch->lds_size), NO_STEP);
}

// `bytes` has room for 16.
static void read_lds(Wave *wave, u32 use, u32 at, u8 *bytes, u32 size) {
  Workgroup *group = wave->workgroup;
  require_inside(wave, use, at, size);
  require_no_race(wave, use, at, size);
  mark(wave, use, at, size, wave->step);
  Bytes span = first_bytes(size);
  BYTES(bytes, 0) = span & BYTES(group->lds, at);
  if (any(span & ~BYTES(group->is_set, at))) fill_with_garbage(wave, bytes, group->is_set + at, size, at);
}

// Returns whether another wave could tell that it has happened.
static bool write_lds(Wave *wave, u32 use, u32 at, const u8 *bytes, u32 size) {
  Workgroup *group = wave->workgroup;
  require_inside(wave, use, at, size);
  Bytes span = first_bytes(size), *stored = &BYTES(group->lds, at), *is_set = &BYTES(group->is_set, at);
  if (use != UPDATES && !any(span & (WHERE(*stored != BYTES(bytes, 0)) | ~*is_set))) {
    // Waves may all write the same value, and then each may read it.
    Bytes *writers = &BYTES(group->writers, at);
    Bytes are_plain = WHERE(*writers != 0) & WHERE(*writers < (u8)SEVERAL);
    *writers = blend(span & are_plain, (u8)(wave->number + 1), *writers);
    return false;
  }
  require_no_race(wave, use, at, size);
  mark(wave, use, at, size, wave->step);
  *stored = blend(span, BYTES(bytes, 0), *stored);
  *is_set |= span;
  return true;
}

// ---- Accesses that have not been waited for

static void mark_again(Wave *wave, const Access *access, u32 flag) {
  EACH_LANE(lane, access->lanes) mark(wave, access->use, access->at[lane], access->size, access->step | flag);
}

static void remember(Wave *wave, const Access *access) {
  if (!access->lanes) return;
  if (wave->access_count == MOST_ACCESSES)
    __builtin_memmove(wave->accesses, wave->accesses + 1, --wave->access_count * sizeof *access);
  wave->accesses[wave->access_count++] = *access;
}

// Between its signal and its barrier a wave forgets nothing: the others may have gone on already.
static void forget_finished(Wave *wave) {
  u32 kept = 0;
  bool has_landed = false;
  for (Access *access = wave->accesses; access < wave->accesses + wave->access_count; access++) {
    bool is_finished = access->serial <= wave->finished[access->queue];
    if (access->use == FILLS && is_finished) {
      access->use = WRITES;
      mark_again(wave, access, 0);
      has_landed = true;
    } else if (access->use == FILLS && has_landed) {
      mark_again(wave, access, 0);  // it may cover the same bytes
    }
    if (is_finished && !wave->has_signalled) continue;
    if (access != &wave->accesses[kept]) wave->accesses[kept] = *access;
    kept++;
  }
  wave->access_count = kept;
}

static void pass_barrier(Workgroup *group) {
  __builtin_memset(group->writers, 0, dispatch->lds_size);
  __builtin_memset(group->readers, 0, dispatch->lds_size);
  for (Wave *wave = group->waves; wave < group->waves + group->wave_count; wave++) {
    if (wave->state == ENDED) continue;
    for (Access *access = wave->accesses; access < wave->accesses + wave->access_count; access++)
      if (access->use == FILLS || !allows(UNWAITED_LDS)) mark_again(wave, access, WAS_BEFORE_THE_BARRIER);
    wave->state = RUNNABLE;
    wave->has_signalled = false;
    forget_finished(wave);
  }
}
