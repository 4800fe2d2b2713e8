// The steps for waits, barriers and branches.

int clock_gettime(int clock, void *time);

// Finishes a queue's oldest operations, until at most `left` are unfinished.
static void finish(Wave *wave, u32 queue, u32 left) {
  // If one may finish out of order, only a wait for all of them says anything of a given one.
  if (left > 0 && wave->unordered[queue] > wave->finished[queue]) return;
  if (wave->issued[queue] - wave->finished[queue] <= left) return;
  wave->finished[queue] = wave->issued[queue] - left;
  drop_finished(wave);
}

// Counts a new operation. A counter has only so many bits, so the hardware waits when it is full.
static void issue(Wave *wave, u32 queue) {
  if (!queue) return;
  wave->issued[queue]++;
  if (running_step(wave)->flags & FINISHES_IN_ANY_ORDER) wave->unordered[queue] = wave->issued[queue];
  finish(wave, queue, dispatch->queue_depths[queue]);
}

// COUNT: an operation that has no modelled effect, but that waits count.
static void run_count(Wave *wave, const Step *step) { issue(wave, step->queue); }

// WAIT: in[0] is how many of the queue's operations may stay unfinished.
static void run_wait(Wave *wave, const Step *step) { finish(wave, step->queue, step->in[0].constant); }

// SIGNAL: the first half of a barrier.
static void run_signal(Wave *wave, const Step *) {
  if (wave->workgroup->wave_count > 1 && wave->has_signalled) fail(wave, UNPAIRED_BARRIER, 0, NO_STEP);
  wave->has_signalled = true;
  arrive_at_barrier(wave);
}

// BARRIER: the second half, which waits for the other waves.
static void run_barrier(Wave *wave, const Step *) {
  if (wave->workgroup->wave_count > 1 && !wave->has_signalled) fail(wave, UNPAIRED_BARRIER, 0, NO_STEP);
  wave->state = AT_BARRIER;
}

// Ends the launch if its deadline has passed.
static void check_deadline(void) {
  enum { CLOCK_MONOTONIC = 1 };
  struct { i64 seconds, nanoseconds; } now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  if (now.seconds + 1e-9 * now.nanoseconds > dispatch->deadline) abandon(TIMED_OUT);
}

// Counts the steps that a jump back repeats, and checks the deadline whenever there have been many.
static void count_repeated_steps(u32 count) {
  enum { STEPS_FOR_EACH_CHECK = 1 << 14 };
  static u32 unchecked;
  unchecked += count;
  if (unchecked < STEPS_FOR_EACH_CHECK) return;
  unchecked = 0;
  check_deadline();
}

static u64 next_address(Wave *wave) { return dispatch->code_address + dispatch->next_offsets[wave->step]; }

static void go_to(Wave *wave, u64 address) {
  u64 offset = address - dispatch->code_address;
  bool is_code = offset < dispatch->code_size && offset % 4 == 0;
  wave->next_step = is_code ? dispatch->step_at[offset / 4] : NO_STEP;
  if (wave->next_step == NO_STEP) fail(wave, BAD_JUMP, address, NO_STEP);
  if (wave->next_step <= wave->step) count_repeated_steps(wave->step - wave->next_step + 1);
}

// BRANCH: skips offsets[0] words of code, depending on whether in[0] is zero.
static void run_branch(Wave *wave, const Step *step) {
  bool is_zero = read_scalar(wave, &step->in[0]) == 0;
  bool wants_zero = step->flags & IF_ZERO;
  if (is_zero == wants_zero) go_to(wave, next_address(wave) + 4l * step->offsets[0]);
}

// NEXT_ADDRESS: out[0], if there is one, gets the address of the next instruction.
static void run_next_address(Wave *wave, const Step *step) {
  if (step->out[0].source) write_scalar(wave, &step->out[0], next_address(wave));
}

// JUMP: goes to the address in in[0]. For a call, out[0] gets the return address.
static void run_jump(Wave *wave, const Step *step) {
  u64 address = read_scalar(wave, &step->in[0]);
  if (step->flags & IS_RELATIVE) address += next_address(wave);
  run_next_address(wave, step);
  go_to(wave, address);
}

static void run_end(Wave *wave, const Step *) {
  for (u32 queue = 0; queue < QUEUES; queue++) finish(wave, queue, 0);
  arrive_at_barrier(wave);
  wave->state = ENDED;
}

static void run_free_vgprs(Wave *wave, const Step *) {
  wave->has_freed_vgprs = true;
  memset(wave->status + FIRST_VGPR, UNTOUCHED, FIRST_SPARE_VGPR - FIRST_VGPR);
}

static void run_trap(Wave *wave, const Step *) { fail(wave, TRAPPED, 0, NO_STEP); }
