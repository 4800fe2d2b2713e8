// An interpreter of the steps that AMD GPU instructions are lowered to. This file schedules them.
//
// A wave's lanes run in lockstep. Each wave runs alone until it meets a barrier, which is the most
// skew that a missing barrier could see. A workgroup runs to its end, unless it polls memory.

#include "machine.h"

#include "registers.c"
#include "arithmetic.c"
#include "lds.c"
#include "control.c"
#include "lanes.c"
#include "memory.c"
#include "matrix.c"

void *mmap(void *, u64, int, int, int, long);
int munmap(void *, u64);

static void (*const runners[])(Wave *, const Step *) = {
    [COMPUTE] = compute, [MULTIPLY] = multiply,
    [GATHER] = gather, [SCATTER] = scatter, [READ_LANE] = read_lane,
    [LOAD] = load, [LOAD_TO_LDS] = load_to_lds, [STORE] = store, [UPDATE] = update,
    [COUNT] = count, [WAIT] = wait, [SIGNAL] = signal, [BARRIER] = barrier,
    [BRANCH] = branch, [JUMP] = jump, [NEXT_ADDRESS] = put_next_address, [END] = end, [TRAP] = trap,
};

enum { MOST_RESIDENT = 256 };

// Where the steps of `start` find the workgroup's ids and the wave's number; see descriptor.py.
enum { FIRST_SPARE_SGPR = 130 };

static Workgroup *made[MOST_RESIDENT];
static u32 made_count;

static Workgroup *new_workgroup(void) {
  enum { READ_AND_WRITE = 3, PRIVATE_AND_ANONYMOUS = 0x22 };
  u32 threads = dispatch->block[0] * dispatch->block[1] * dispatch->block[2];
  u32 waves = (threads + dispatch->wave_size - 1) / dispatch->wave_size;
  u64 lds = (dispatch->lds_size + 2 * sizeof(Bytes)) & ~15, scratch = (u64)dispatch->scratch_size * LANES;
  u64 size = waves * (sizeof(Wave) + 2 * scratch) + sizeof(Workgroup) + 6 * lds;
  Wave *first = mmap(nullptr, size, READ_AND_WRITE, PRIVATE_AND_ANONYMOUS, -1, 0);
  if (first == (void *)-1) {
    dispatch->fault = (Fault){.problem = NO_MEMORY};
    __builtin_longjmp(escape, 1);
  }
  Workgroup *group = made[made_count++] = (Workgroup *)(first + waves);
  u8 *bytes = (u8 *)(group + 1);
  *group = (Workgroup){
      .waves = first, .wave_count = waves, .size = size,
      .lds = bytes, .is_set = bytes + lds, .writers = bytes + 2 * lds, .readers = bytes + 3 * lds,
      .writing_steps = (u32 *)(bytes + 4 * lds), .reading_steps = (u32 *)(bytes + 5 * lds),
  };
  for (u32 n = 0; n < waves; n++) {
    first[n].workgroup = group;
    first[n].number = n;
    first[n].scratch = bytes + 6 * lds + 2 * n * scratch;
    first[n].is_scratch_set = first[n].scratch + scratch;
  }
  return group;
}

static void start_wave(Wave *wave, const u32 *id) {
  const u32 *block = dispatch->block;
  u32 size = dispatch->wave_size, first = wave->number * size;
  u64 lanes = ~0ul >> (LANES - MIN(size, block[0] * block[1] * block[2] - first));
  __builtin_memset(wave->attention, UNTOUCHED, sizeof wave->attention);
  __builtin_memset(wave->is_scratch_set, false, (u64)dispatch->scratch_size * size);
  __builtin_memset(wave->polls, 0, sizeof wave->polls);
  for (u32 queue = 0; queue < QUEUES; queue++) wave->issued[queue] = wave->finished[queue] = 0;
  wave->state = RUNNABLE;
  wave->has_signalled = false;
  wave->access_count = wave->scalars[MODE] = 0;
  wave->step = wave->next = dispatch->entry;

  put_scalar(wave, &(Operand){.number = EXEC, .words = 2, .bits = 32}, lanes);
  for (u32 n = 0; n < 4; n++)
    *to_write(wave, FIRST_SPARE_SGPR + n, 1, BOTH_HALVES, NO_QUEUE) = n < 3 ? id[n] : wave->number;
  for (u32 n = 0; n < dispatch->start_count; n++) compute(wave, &dispatch->start[n]);

  u32 *ids = to_write(wave, FIRST_VGPR, lanes, BOTH_HALVES, NO_QUEUE);
  EACH_LANE(lane, lanes) {
    u32 item = first + lane, y = item / block[0] % block[1], z = item / block[0] / block[1];
    ids[lane] = (item % block[0] | y << 10 | z << 20) & BELOW(10 * dispatch->id_count);
  }
}

static void start_workgroup(Workgroup *group, u32 number) {
  group->number = number;
  __builtin_memset(group->is_set, false, dispatch->lds_size);
  for (u32 n = 0; n < group->wave_count; n++) start_wave(&group->waves[n], dispatch->workgroups[number]);
  pass_barrier(group);
}

static void run_wave(Wave *wave) {
  const Step *const *steps = dispatch->steps;
  while (wave->state == RUNNABLE) {
    const Step *step = steps[wave->step = wave->next++];
    if (!(wave->scalars[MODE] & SKIPS_VECTORS && step->lanes.source)) runners[step->kind](wave, step);
  }
}

// Returns whether it has ended.
static bool run_workgroup(Workgroup *group) {
  for (;;) {
    u32 states = 0;
    for (u32 turn = 0; turn < group->wave_count; turn++) {
      Wave *wave = &group->waves[dispatch->is_backwards ? group->wave_count - 1 - turn : turn];
      if (wave->state == POLLING) wave->state = RUNNABLE;
      run_wave(wave);
      states |= 1 << wave->state;
    }
    if (states & 1 << POLLING) return false;
    if (states == 1 << ENDED) return true;
    pass_barrier(group);
  }
}

// While one workgroup polls, the others start from the first on, as they would on a GPU.
static void run_all(void) {
  Workgroup *idle = nullptr, *polling = nullptr, **last = &polling, *group;
  for (u32 low = 0, high = dispatch->workgroup_count; low < high || polling;) {
    if (low < high && (idle || made_count < MOST_RESIDENT)) {
      group = idle ? idle : new_workgroup();
      idle = idle ? idle->next : nullptr;
      start_workgroup(group, dispatch->is_backwards && !polling ? --high : low++);
    } else {
      group = polling;
      if (!(polling = group->next)) last = &polling;
    }
    if (run_workgroup(group)) {
      group->next = idle;
      idle = group;
    } else {
      group->next = nullptr;
      *last = group;
      last = &group->next;
    }
  }
}

// What went wrong, if anything, is then in the launch's `fault`.
void krepro_launch(Dispatch *launch) {
  dispatch = launch;
  if (!__builtin_setjmp(escape)) run_all();
  while (made_count) {
    Workgroup *group = made[--made_count];
    munmap(group->waves, group->size);
  }
}
