// Waits, barriers and branches.

// Until at most `left` of a queue's operations are unfinished.
static void finish(Wave *wave, u32 queue, u32 left) {
  bool is_telling = queue != SCALAR_LOADS || left == 0;
  if (!is_telling || wave->issued[queue] - wave->finished[queue] <= left) return;
  wave->finished[queue] = wave->issued[queue] - left;
  forget_finished(wave);
}

// A counter has only so many bits, so the hardware waits when it is full.
static void issue(Wave *wave, u32 queue) {
  if (!queue) return;
  wave->issued[queue]++;
  finish(wave, queue, dispatch->queue_depths[queue]);
}

static void count(Wave *wave, const Step *step) { issue(wave, step->queue); }
static void wait(Wave *wave, const Step *step) { finish(wave, step->queue, step->in[0].constant); }

static void signal(Wave *wave, const Step *) {
  if (wave->workgroup->wave_count > 1 && wave->has_signalled) fail(wave, UNPAIRED_BARRIER, 0, NO_STEP);
  wave->has_signalled = true;
}

static void barrier(Wave *wave, const Step *) {
  if (wave->workgroup->wave_count > 1 && !wave->has_signalled) fail(wave, UNPAIRED_BARRIER, 0, NO_STEP);
  wave->state = AT_BARRIER;
}

// Each instruction that uses it has four bytes.
static u64 next_address(Wave *wave) { return dispatch->code_address + dispatch->offsets[wave->step] + 4; }

static void go_to(Wave *wave, u64 address) {
  u64 offset = address - dispatch->code_address;
  bool is_code = offset < dispatch->code_size && offset % 4 == 0;
  wave->next = is_code ? dispatch->step_at[offset / 4] : NO_STEP;
  if (wave->next == NO_STEP) fail(wave, BAD_JUMP, address, NO_STEP);
}

static void branch(Wave *wave, const Step *step) {
  bool is_zero = scalar_value(wave, &step->in[0]) == 0;
  if (is_zero == !!(step->flags & IF_ZERO)) go_to(wave, next_address(wave) + 4l * step->offsets[0]);
}

static void put_next_address(Wave *wave, const Step *step) {
  if (step->out[0].source) put_scalar(wave, &step->out[0], next_address(wave));
}

static void jump(Wave *wave, const Step *step) {
  u64 address = scalar_value(wave, &step->in[0]);
  put_next_address(wave, step);
  go_to(wave, address);
}

static void end(Wave *wave, const Step *) {
  for (u32 queue = 0; queue < QUEUES; queue++) finish(wave, queue, 0);
  wave->state = ENDED;
}

static void trap(Wave *wave, const Step *) { fail(wave, TRAPPED, 0, NO_STEP); }
