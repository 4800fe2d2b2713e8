// An interpreter of the steps that AMD GPU instructions are lowered to. This file runs them.
//
// A wave's lanes run in lockstep. Each wave runs alone until it meets a barrier, which is the most
// skew that a missing barrier could see. A workgroup runs to its end, unless a wave yields: see memory.c.
// Every access takes effect at once. lds.c and races/ find those that a GPU could reorder.
//
// The interpreter is one translation unit, so that the compiler can inline across its files. Each
// file uses only those above it.

#include "machine.h"
#include "floats.h"
#include "races/records.h"
#include "waves.h"

#include "garbage.c"
#include "registers.c"
#include "lane_masks.c"
#include "operands.c"
#include "lds.c"
#include "addresses.c"
#include "bytes.c"
#include "lane_data.c"
#include "bulk.c"
#include "races/arena.c"
#include "races/clocks.c"
#include "races/ordering.c"
#include "races/accesses.c"
#include "races/report.c"
#include "races/shadow.c"
#include "races/check.c"
#include "control.c"
#include "rows.c"
#include "arithmetic.c"
#include "shortcuts.c"
#include "lanes.c"
#include "memory.c"
#include "matrix_elements.c"
#include "matrix.c"
#include "workgroups.c"
#include "schedule.c"

static void (*const runners[])(Wave *, const Step *) = {
    [COMPUTE] = run_compute,
    [MULTIPLY] = run_multiply,
    [GATHER] = run_gather,
    [SCATTER] = run_scatter,
    [READ_LANE] = run_read_lane,
    [LOAD] = run_load,
    [LOAD_TO_LDS] = run_load_to_lds,
    [STORE] = run_store,
    [ATOMIC] = run_atomic,
    [COUNT] = run_count,
    [WAIT] = run_wait,
    [SIGNAL] = run_signal,
    [BARRIER] = run_barrier,
    [BRANCH] = run_branch,
    [JUMP] = run_jump,
    [NEXT_ADDRESS] = run_next_address,
    [END] = run_end,
    [TRAP] = run_trap,
    [WRITE_BACK] = run_write_back,
    [INVALIDATE] = run_invalidate,
    [FREE_VGPRS] = run_free_vgprs,
};

// Runs a step while the mode skips vector instructions or selects a bank of VGPRs, which is rare.
[[gnu::noinline]] static void run_in_a_special_mode(Wave *wave, const Step *step) {
  u32 mode = wave->scalars[MODE];
  if (mode & SKIPS_VECTORS && step->lanes.source) return;
  Step in_its_banks = apply_banks(*step, mode);
  runners[step->kind](wave, &in_its_banks);
}

// Runs a wave until it ends, yields or meets a barrier.
static void run_wave(Wave *wave) {
  while (wave->state == RUNNABLE) {
    wave->step = wave->next_step++;
    if (try_shortcut(wave)) continue;
    const Step *step = running_step(wave);
    if (wave->scalars[MODE] & (SKIPS_VECTORS | VGPR_BANKS)) run_in_a_special_mode(wave, step);
    else runners[step->kind](wave, step);
  }
}

// Gives a workgroup one turn, which lasts until it ends or one of its waves yields. Returns the reason.
static enum State run_workgroup(Workgroup *group) {
  for (;;) {
    u32 states = 0;
    for (u32 n = 0; n < group->wave_count; n++) {
      Wave *wave = &group->waves[dispatch->is_backwards ? group->wave_count - 1 - n : n];
      if (wave->state == YIELDING || wave->state == POLLING) wave->state = RUNNABLE;
      run_wave(wave);
      states |= 1 << wave->state;
    }
    if (states & 1 << POLLING) return POLLING;
    if (states & 1 << YIELDING) return YIELDING;
    if (states == 1 << ENDED) return ENDED;
    share_at_barrier(group);
    pass_barrier(group);
  }
}

static void run_workgroups(void) {
  Schedule schedule = {.high = dispatch->workgroup_count};
  while (schedule.low < schedule.high || schedule.alive) {
    u32 slot = begin_turn(&schedule);
    end_turn(&schedule, slot, run_workgroup(allocated[slot]));
  }
}

// Runs one launch. Afterwards, its `fault` says what went wrong, if anything did.
void krepro_launch(Dispatch *launch) {
  dispatch = launch;
  start_race_check();
  if (!__builtin_setjmp(launch_exit)) run_workgroups();
  free_workgroups();
  free_arena();
}
