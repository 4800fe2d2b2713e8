// A GPU for one workgroup at a time, on x86-64 Linux, with no headers.
//
// Each work-item is a coroutine. A wave runs until all its lanes wait at a barrier or have ended,
// and only then does the next wave start: the most skew that a missing barrier could meet.

#include "../floats.h"

#define MOST_LANES 1024
#define STACK_BYTES (256 << 10)

// Mirrored in engine.py.
enum Outcome {
  FINISHED, BAD_READ, BAD_WRITE, TRAPPED, SPLIT_BARRIER, PARTIAL_MATRIX, UNMODELLED, UNEQUAL_HALVES
};

typedef struct { u32 result_bytes, first_bytes, constant[3]; } Facts;
typedef struct Lane Lane;
typedef void WaveOperation(Lane *wave, u64 active, const Facts *facts);

struct Lane {
  void *stack;
  enum { RUNNABLE, AT_WAVE_OPERATION, AT_BARRIER, ENDED } state;
  u32 id[3], site;
  WaveOperation *operation;
  const Facts *facts;
  void *out, **in;
};

static Lane lanes[MOST_LANES], *self;
static void *scheduler, *arguments;
static void (*entry)(void *);
static u32 workgroup[3], wave_size, checks_bounds_by_flag;
static enum Outcome outcome;
u64 krepro_fault_address;

// ---- Coroutines and faults

__attribute__((naked, noinline)) static void transfer(void **save, void *resume) {
  __asm__("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
          "mov %rsp, (%rdi); mov %rsi, %rsp;"
          "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}
// Called through a pointer, so that the compiler assumes nothing of what it changes.
static void (*volatile switch_to)(void **, void *) = transfer;

static void start_lane(void) {
  entry(arguments);
  self->state = ENDED;
  switch_to(&self->stack, scheduler);
}

typedef struct { void *handler; u64 mask[16]; int flags; void *restorer; } SignalAction;
typedef struct { void *base; int flags; u64 size; } SignalStack;
int sigaction(int, const SignalAction *, SignalAction *);
int sigaltstack(const SignalStack *, SignalStack *);
void *mmap(void *, u64, int, int, int, long);
int mprotect(void *, u64, int);

static void on_fault(int signal, u64 *info, u64 *context) {
  enum { SEGV = 11, FAULT_ADDRESS = 2, PAGE_FAULT_CODE = 24, WAS_WRITE = 2 };
  krepro_fault_address = info[FAULT_ADDRESS];
  outcome = signal != SEGV ? TRAPPED : context[PAGE_FAULT_CODE] & WAS_WRITE ? BAD_WRITE : BAD_READ;
  switch_to(&self->stack, scheduler);
}

static void catch_faults(int on) {
  enum { INFO_ON_STACK_NO_DEFER = 0x48000004 };
  static const int signals[] = {4, 5, 7, 8, 11};
  static u8 stack[1 << 16];
  sigaltstack(&(SignalStack){stack, 0, sizeof stack}, 0);
  SignalAction action = {on ? on_fault : 0, {0}, on ? INFO_ON_STACK_NO_DEFER : 0, 0};
  for (int n = 0; n < 5; n++) sigaction(signals[n], &action, 0);
}

static void prepare_lane(u32 index, const u32 *block) {
  static u8 *stacks[MOST_LANES];
  if (!stacks[index]) {
    stacks[index] = mmap(0, STACK_BYTES, 3, 0x22, -1, 0);
    mprotect(stacks[index], 4096, 0);
  }
  // Staggered, or all stacks' tops would fall into one cache set.
  void **top = (void **)(stacks[index] + STACK_BYTES - index % 16 * 64);
  top[-2] = start_lane;
  lanes[index] = (Lane){top - 8, RUNNABLE,
                        {index % block[0], index / block[0] % block[1], index / block[0] / block[1]}};
}

// ---- The scheduler

// Returns whether the wave now waits at a barrier.
static int run_wave(Lane *wave, u32 count) {
  for (;;) {
    Lane *first = 0, *waiting = 0;
    for (u32 n = 0; n < count && !outcome; n++) {
      if (wave[n].state == RUNNABLE) {
        self = &wave[n];
        switch_to(&scheduler, self->stack);
      }
      // Where lanes have diverged, the lowest site goes first; see convergence.py.
      if (wave[n].state == AT_WAVE_OPERATION && (!first || wave[n].site < first->site)) first = &wave[n];
    }
    if (outcome) return 0;
    if (!first) {
      for (u32 n = 0; n < count; n++) {
        if (wave[n].state != AT_BARRIER) continue;
        if (waiting && waiting->site != wave[n].site) outcome = SPLIT_BARRIER;
        waiting = &wave[n];
      }
      return waiting != 0;
    }
    u64 active = 0;
    for (u32 n = 0; n < count; n++) {
      if (wave[n].state != AT_WAVE_OPERATION || wave[n].site != first->site) continue;
      active |= 1ul << n;
      wave[n].state = RUNNABLE;
    }
    first->operation(wave, active, first->facts);
  }
}

int krepro_run_workgroup(void (*kernel)(void *), void *kernel_arguments, const u32 *id,
                         const u32 *block, u32 lanes_per_wave, u32 is_rdna, u32 backwards) {
  u32 count = block[0] * block[1] * block[2], waves = (count + lanes_per_wave - 1) / lanes_per_wave;
  entry = kernel, arguments = kernel_arguments, outcome = FINISHED;
  wave_size = lanes_per_wave, checks_bounds_by_flag = is_rdna;
  copy(workgroup, id, sizeof workgroup);
  for (u32 n = 0; n < count; n++) prepare_lane(n, block);
  catch_faults(1);
  for (int waiting = 1; waiting && !outcome;) {
    waiting = 0;
    for (u32 turn = 0; turn < waves && !outcome; turn++) {
      u32 first = (backwards ? waves - 1 - turn : turn) * wave_size;
      waiting |= run_wave(lanes + first, count - first < wave_size ? count - first : wave_size);
    }
    for (u32 n = 0; n < count; n++)
      if (lanes[n].state == AT_BARRIER) lanes[n].state = RUNNABLE;
  }
  catch_faults(0);
  return outcome;
}

// ---- Intrinsics of one lane. translate.py calls each through one signature.

#define INTRINSIC(name) void krepro_##name(void *out, void **in, const Facts *facts, u32 site)
#define WORD(pointer) (*(u32 *)(pointer))
#define REAL(pointer) (*(float *)(pointer))

static u32 lane_number(void) { return (self - lanes) % wave_size; }

INTRINSIC(workitem_id) { WORD(out) = self->id[facts->constant[0]]; }
INTRINSIC(workgroup_id) { WORD(out) = workgroup[facts->constant[0]]; }
u32 krepro_launch_shape[64]; /* the caller fills them in */
INTRINSIC(hidden_arguments) { *(u32 **)out = krepro_launch_shape; }
INTRINSIC(rcp) { REAL(out) = flushed(1 / flushed(REAL(in[0]))); }
INTRINSIC(sqrt) { REAL(out) = __builtin_sqrtf(flushed(REAL(in[0]))); }
INTRINSIC(rsq) { REAL(out) = 1 / __builtin_sqrt(flushed(REAL(in[0]))); }
INTRINSIC(exp2) { REAL(out) = flushed(__builtin_exp2f(REAL(in[0]))); }
INTRINSIC(log) { REAL(out) = __builtin_log2f(flushed(REAL(in[0]))); }

INTRINSIC(mbcnt_lo) {
  WORD(out) = WORD(in[1]) + __builtin_popcountl(WORD(in[0]) & ((1ul << lane_number()) - 1));
}

INTRINSIC(mbcnt_hi) {
  WORD(out) = WORD(in[1]) + __builtin_popcountl(WORD(in[0]) & ((1ul << lane_number()) - 1) >> 32);
}

INTRINSIC(byte_permute) {
  u64 bytes = (u64)WORD(in[0]) << 32 | WORD(in[1]);
  for (int n = 0; n < 4; n++) {
    u8 choice = ((u8 *)in[2])[n];
    ((u8 *)out)[n] = choice < 8    ? bytes >> 8 * choice
                     : choice < 12 ? -(bytes >> (16 * (choice - 8) + 15) & 1)
                                   : -(choice > 12);
  }
}

INTRINSIC(barrier) {
  self->state = AT_BARRIER, self->site = site;
  switch_to(&self->stack, scheduler);
}

// ---- Buffers

typedef struct __attribute__((packed)) { u64 base : 48, stride : 16; u32 records, flags; } Resource;

INTRINSIC(make_resource) {
  *(Resource *)out = (Resource){*(u64 *)in[0], WORD(in[1]), WORD(in[2]), WORD(in[3])};
}

// Each dword is checked by itself. The scalar offset counts in the check.
static void access_buffer(u8 *value, u32 size, void **in, int is_store) {
  enum { UNCHECKED = 2, RAW = 3 };
  const Resource *resource = in[0];
  u32 mode = checks_bounds_by_flag ? resource->flags >> 28 & 3 : RAW;
  if (resource->stride || mode < UNCHECKED) {
    outcome = UNMODELLED;
    switch_to(&self->stack, scheduler);
  }
  u64 limit = mode == UNCHECKED && resource->records ? 1ul << 34 : resource->records;
  u64 offset = (u64)WORD(in[1]) + WORD(in[2]), inside = offset < limit ? limit - offset : 0;
  inside = inside >= size ? size : inside & ~3ul;
  u8 *address = (u8 *)(u64)resource->base + offset;
  for (u32 n = 0; n < size; n++) {
    if (!is_store) value[n] = n < inside ? address[n] : 0;
    else if (n < inside) address[n] = value[n];
  }
}

INTRINSIC(buffer_load) { access_buffer(out, facts->result_bytes, in, 0); }
INTRINSIC(buffer_store) { access_buffer(in[0], facts->first_bytes, in + 1, 1); }

// ---- Operations of a whole wave

#define WAVE_OPERATION(name)                                       \
  static WaveOperation name;                                       \
  INTRINSIC(name) {                                                \
    self->state = AT_WAVE_OPERATION, self->operation = name;       \
    self->out = out, self->in = in;                                \
    self->facts = facts, self->site = site;                        \
    switch_to(&self->stack, scheduler);                            \
  }                                                                \
  static void name(Lane *wave, u64 active, const Facts *facts)
#define IS_ACTIVE(lane) (active >> (lane) & 1)
#define EACH_LANE for (u32 lane = 0; lane < wave_size; lane++) if (IS_ACTIVE(lane))
#define IN(lane, n) WORD(wave[lane].in[n])
#define FROM(lane, n) (IS_ACTIVE(lane) ? IN(lane, n) : 0)
#define OUT(lane) WORD(wave[lane].out)

WAVE_OPERATION(wave_barrier) {}

WAVE_OPERATION(bpermute) {
  EACH_LANE OUT(lane) = FROM(IN(lane, 0) / 4 % wave_size, 1);
}

WAVE_OPERATION(swizzle) {
  EACH_LANE {
    u32 pattern = IN(lane, 1), source;
    if (pattern >= 0xC000) outcome = UNMODELLED;
    if (pattern & 0x8000) source = (lane & ~3) | (pattern >> 2 * (lane & 3) & 3);
    else source = (lane & 32) | ((((lane & pattern) | pattern >> 5) ^ pattern >> 10) & 31);
    OUT(lane) = FROM(source, 0);
  }
}

WAVE_OPERATION(read_first_lane) {
  EACH_LANE copy(wave[lane].out, wave[__builtin_ctzl(active)].in[0], facts->result_bytes);
}

WAVE_OPERATION(read_lane) {
  EACH_LANE {
    u32 source = IN(lane, 1) % wave_size;
    if (IS_ACTIVE(source)) copy(wave[lane].out, wave[source].in[0], facts->result_bytes);
    else outcome = UNMODELLED;
  }
}

WAVE_OPERATION(ballot) {
  u64 votes = 0;
  EACH_LANE votes |= (u64)(IN(lane, 0) & 1) << lane;
  EACH_LANE *(u64 *)wave[lane].out = votes;
}

// The lane that a DPP control reads, or -1 where it falls off its row.
static int dpp_source(int lane, u32 control) {
  int row = lane & ~15, column = lane & 15, n = control & 15;
  if (control < 0x100) return (lane & ~3) | (control >> 2 * (lane & 3) & 3);
  switch (control >> 4) {
    case 0x10: return column + n < 16 ? lane + n : -1;
    case 0x11: return column >= n ? lane - n : -1;
    case 0x12: return row | ((column - n) & 15);
    case 0x15: return row | n;
    case 0x16: return lane ^ n;
  }
  switch (control) {
    case 0x140: return lane ^ 15;
    case 0x141: return lane ^ 7;
    case 0x142: return row ? row - 1 : -1;
    case 0x143: return lane >= 32 ? 31 : -1;
  }
  outcome = UNMODELLED;
  return -1;
}

WAVE_OPERATION(dpp) {
  EACH_LANE {
    int source = dpp_source(lane, IN(lane, 2));
    int is_written = IN(lane, 3) >> lane / 16 & IN(lane, 4) >> lane / 4 % 4 & 1;
    int is_valid = source >= 0 && IS_ACTIVE(source), zero_if_not = IN(lane, 5) & 1;
    OUT(lane) = is_written && is_valid ? IN(source, 1) : is_written && zero_if_not ? 0 : IN(lane, 0);
  }
}

WAVE_OPERATION(permlanex16) {
  EACH_LANE {
    u64 choices = (u64)IN(lane, 3) << 32 | IN(lane, 2);
    u32 source = ((lane & ~15) ^ 16) | (choices >> 4 * (lane & 15) & 15);
    if (IS_ACTIVE(source)) OUT(lane) = IN(source, 1);
    else outcome = UNMODELLED;
  }
}

// The odd rows of the first operand change places with the even rows of the second.
WAVE_OPERATION(permlane_swap) {
  u32 row = facts->constant[0];
  EACH_LANE {
    u32 *pair = wave[lane].out;
    if (!IS_ACTIVE(lane ^ row)) outcome = UNMODELLED;
    pair[0] = lane & row ? FROM(lane ^ row, 1) : IN(lane, 0);
    pair[1] = lane & row ? IN(lane, 1) : FROM(lane ^ row, 0);
  }
}

// ---- Matrix instructions. Layouts are those of AMD's matrix instruction calculator.

u32 krepro_flushes_matrices;  // as gfx90a does, with its inputs and its results

static float as_in_a_matrix(float value) { return krepro_flushes_matrices ? flushed(value) : value; }

static float element(const void *fragment, u32 index, int is_bfloat) {
  u16 bits = ((const u16 *)fragment)[index];
  if (is_bfloat) return as_in_a_matrix(from_bfloat(bits));
  return krepro_flushes_matrices && !(bits & 0x7C00) ? 0 : from_half(bits);
}

static float a[32][32], b[32][32], product[32][32];  // [row][k], [k][column], [row][column]

static void multiply(u32 size, u32 depth) {
  for (u32 row = 0; row < size; row++) {
    float sums[32] = {0};
    for (u32 k = 0; k < depth; k++)
      for (u32 column = 0; column < 32; column++) sums[column] += a[row][k] * b[k][column];
    copy(product[row], sums, sizeof sums);
  }
}

WAVE_OPERATION(mfma) {
  u32 size = facts->constant[0], depth = facts->constant[1], is_bfloat = facts->constant[2];
  u32 groups = 64 / size, inputs = depth / groups, results = size / groups;
  if (active != ~0ul) outcome = PARTIAL_MATRIX;
  else if (IN(0, 3) || IN(0, 4) || IN(0, 5)) outcome = UNMODELLED;  // broadcast modifiers
  if (outcome) return;
  EACH_LANE for (u32 n = 0; n < inputs; n++) {
    u32 k = lane / size * inputs + n;
    a[lane % size][k] = element(wave[lane].in[0], n, is_bfloat);
    b[k][lane % size] = element(wave[lane].in[1], n, is_bfloat);
  }
  multiply(size, depth);
  EACH_LANE for (u32 n = 0; n < results; n++) {
    u32 row = n / 4 * 4 * groups + lane / size * 4 + n % 4;
    float sum = as_in_a_matrix(((float *)wave[lane].in[2])[n]) + product[row][lane % size];
    ((float *)wave[lane].out)[n] = as_in_a_matrix(sum);
  }
}

// On gfx11 a lane holds a whole row of 16, and both halves of the wave must hold the same.
// On gfx12 the halves take turns in runs of four.
WAVE_OPERATION(wmma) {
  u32 inputs = facts->first_bytes / 2, is_gfx11 = inputs == 16, is_bfloat = facts->constant[0];
  if (wave_size != 32) outcome = UNMODELLED;
  else if (active != 0xFFFFFFFF) outcome = PARTIAL_MATRIX;
  if (outcome) return;
  EACH_LANE for (u32 n = 0; n < inputs; n++) {
    u32 k = is_gfx11 ? n : n / 4 * 8 + lane / 16 * 4 + n % 4;
    a[lane % 16][k] = element(wave[lane].in[0], n, is_bfloat);
    b[k][lane % 16] = element(wave[lane].in[1], n, is_bfloat);
    for (u32 side = 0; is_gfx11 && side < 2; side++)
      if (((u16 *)wave[lane].in[side])[n] != ((u16 *)wave[lane ^ 16].in[side])[n]) outcome = UNEQUAL_HALVES;
  }
  multiply(16, 16);
  EACH_LANE for (u32 n = 0; n < 8; n++) {
    u32 row = is_gfx11 ? 2 * n + lane / 16 : n + lane / 16 * 8;
    ((float *)wave[lane].out)[n] = ((float *)wave[lane].in[2])[n] + product[row][lane % 16];
  }
}

// ---- Conversions that clang calls where the host has no instruction
//
// A 16-bit float travels in the low half of a float's register. Naming its own type here would make
// these functions call themselves.

float __extendhfsf2(float carrier) { return from_half(AS(u32, carrier)); }
float __truncsfhf2(float value) { return AS(float, to_half(value)); }
float __truncsfbf2(float value) { return AS(float, to_bfloat(value)); }
