// Which workgroup has the next turn.
//
// Forwards, one workgroup is alive at a time. Backwards, a few of the highest take turns, so that they
// compete for locks and for the items of a queue. In both directions, more start while those that are
// alive only poll. These start from the lowest number on, as kernels expect of a GPU.

enum {
  COMPETING_WORKGROUPS = 4,
  MOST_POLLS = 1024,  // before another workgroup starts, even if some seem to make progress
};

typedef struct {
  u32 low, high;  // the numbers that have not started
  u32 alive;      // how many have started and not ended; they come first in `allocated`
  u32 polling;    // how many of those have polled in their latest turn, with no workgroup ending since
  u32 polls;      // how many turns have ended in a poll, since a workgroup last started
  u32 chance;     // the state of a generator of random numbers
} Schedule;

// Starts a workgroup, and returns its index in `allocated`.
static u32 start_another(Schedule *schedule, u32 number) {
  check_deadline();
  if (schedule->alive == allocated_count) allocate_workgroup();
  start_workgroup(allocated[schedule->alive], number);
  schedule->polls = 0;
  return schedule->alive++;
}

// Picks a workgroup that is alive. In a fixed rotation, the same one would get every fourth item of a queue.
static u32 resume_any(Schedule *schedule) {
  schedule->chance = schedule->chance * 1664525 + 1013904223;
  u32 slot = (u64)schedule->chance * schedule->alive >> 32;
  schedule->polling -= allocated[slot]->is_polling;
  return slot;
}

// Returns the index in `allocated` of the workgroup that runs next.
static u32 begin_turn(Schedule *schedule) {
  if (schedule->low == schedule->high || schedule->alive == MOST_WORKGROUPS) return resume_any(schedule);
  if (dispatch->is_backwards && schedule->alive < COMPETING_WORKGROUPS)
    return start_another(schedule, --schedule->high);
  bool is_stalled = schedule->polling == schedule->alive || schedule->polls >= MOST_POLLS;
  return is_stalled ? start_another(schedule, schedule->low++) : resume_any(schedule);
}

static void end_turn(Schedule *schedule, u32 slot, enum State state) {
  Workgroup *group = allocated[slot];
  group->is_polling = state == POLLING;
  if (state == POLLING) {
    schedule->polling++;
    schedule->polls++;
  } else if (state == ENDED) {
    allocated[slot] = allocated[--schedule->alive];
    allocated[schedule->alive] = group;
    // It may have done what the others wait for, so they look again before more start.
    for (u32 n = 0; n < schedule->alive; n++) allocated[n]->is_polling = false;
    schedule->polling = 0;
  }
}
