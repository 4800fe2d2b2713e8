// The records of the interpreter. Those that Python fills in are mirrored in steps.py and library.py.

#include "floats.h"

enum { LANES = 64, MOST_WAVES = 32 };

// One numbering serves all registers. Each file ends in a few that only steps use.
enum {
  FIRST_SPECIAL_SGPR = 102, M0 = 124, EXEC = 126, MODE = 129,
  FIRST_VGPR = 256, FIRST_AGPR = 512, FIRST_SPARE_VGPR = 768, REGISTERS = 776,
};
enum { LOW_HALF = 1, HIGH_HALF = 2, BOTH_HALVES = 3 };

// Bits of MODE.
enum {
  ROUNDING = 0xF, KEEPS_ALL_SUBNORMALS = 0xF0, CLAMPS_NAN = 1 << 8, IS_IEEE = 1 << 9,
  SATURATES = 1 << 23, INDEXES_VGPRS = 1 << 27, SKIPS_VECTORS = 1 << 28,
};

// ---- Steps. An instruction is lowered to none, one or a few of them.

enum Source { ABSENT, CONSTANT, REGISTER, TABLE };
enum Treatment { AS_BITS, AS_F16, AS_F32, AS_F64, AS_MASK };

typedef struct {
  u64 constant;  // or the address of a table, which has a word for each lane
  u32 source, number, words, treatment;
  u32 shift, bits;  // the field of a single word that is meant
  u32 extends_sign, keeps_rest;
  u32 clears, flips;  // the sign bit, for |x| and for -x
  u32 widens_half, is_indexed;
} Operand;

enum Kind {
  COMPUTE, MULTIPLY, GATHER, SCATTER, READ_LANE, LOAD, LOAD_TO_LDS, STORE, UPDATE,
  COUNT, WAIT, SIGNAL, BARRIER, BRANCH, JUMP, NEXT_ADDRESS, END, TRAP,
};
enum Space { GLOBAL, FLAT, LDS, SCRATCH, BUFFER };

// What a wait counts. Only the scalar loads may finish out of order.
enum Queue { NO_QUEUE, VECTOR_LOADS, VECTOR_STORES, LDS_ACCESSES, SCALAR_LOADS, QUEUES };

enum Flag {
  CLAMPS = 1, IF_ZERO = 2, HAS_INDEX = 4, HAS_OFFSET = 8, READS_INACTIVE_LANES = 16,
  ZEROES_MISSING_LANES = 32, SWAPS = 64,
};

typedef struct {
  u64 detail;  // the address of an Operation or of a Matrix
  Operand in[5], out[2];
  Operand lanes;  // the mask of those that take part. A scalar step has none
  i32 offsets[2];
  u32 kind, flags, space, queue;
  u32 size;            // of a memory access, in bytes for each lane
  u32 parts;           // 2 for an access at both offsets
  u32 transposed_bits;  // the size of an element, if a load transposes
  float factor;        // the output modifier
} Step;

// A row of one of the tables. It works on words: a 64-bit value has a low and a high one.
typedef struct { const u32 *low, *high; } Words;
typedef struct { u32 low[LANES], high[LANES], carry[LANES]; } Results;
typedef void Operation(Results *restrict results, const Words *in, u32 count, u32 mode);
typedef struct { const char *name, *result, *inputs; Operation *operation; u64 carries; } Row;

// ---- A launch

// Each region has a range of addresses, and starts well inside it. They count down from the top of
// a process's addresses, so that most high bits are set, as they are on a GPU.
enum { REGION_BITS = 36, TOP_RANGE = 0x7FF };
#define REGION_START 0x710000000ul
#define LDS_APERTURE (1ul << 48)
#define SCRATCH_APERTURE (2ul << 48)
#define SCRATCH_BUFFER (1ul << 47)

typedef struct {
  u8 *bytes;
  u64 size, read_only_size;
  u64 blank_width;  // the bytes of one element, if it is an output that starts as garbage; or else 0
} Region;

enum Problem {
  NO_PROBLEM, READ_EARLY, WRITTEN_EARLY, NO_SUCH_REGISTER, BAD_READ, BAD_WRITE, RACE, UNWAITED_LDS,
  LDS_IN_FLIGHT, BAD_JUMP, TRAPPED, UNPAIRED_BARRIER, UNEQUAL_HALVES, UNMODELLED, NO_MEMORY,
};

typedef struct {
  u64 address;  // or a register's number
  u32 problem, step, other_step, workgroup, wave, other_wave;
} Fault;

// Of each step. Python sets the first, and reads the others. Each extreme has a bit.
enum Mark {
  GETS_OTHER_GARBAGE = 1,
  READS_GARBAGE = 2,
  READS_BLANK_OUTPUT = 4,  // bytes of it that still hold NaN
  READS_AN_OUTPUT = 8,     // at least one element of it that does
  FIRST_EXTREME = 16
};

enum { NO_STEP = 0xFFFFFFFF };

typedef struct {
  const Step *const *steps;
  const u32 *offsets;  // of each step's instruction, from the start of the code
  const u32 *step_at;  // for each word of the code
  u8 *marks;
  const Region *regions;
  const u32 (*workgroups)[3];
  const Step *start;  // sets each wave's first registers; see descriptor.py
  u64 code_address, code_size;
  u32 region_count, workgroup_count, start_count, entry;
  u32 block[3], wave_size, id_count;
  u32 vgprs, agprs, lds_size, scratch_size;
  u32 queue_depths[QUEUES];
  u32 is_rdna, is_backwards;
  u32 sgprs;
  u32 extreme;  // that all other garbage is; or, from 3 on, none: it then differs from place to place
  u32 allowed;  // a bit for each problem that the case puts up with
  Fault fault;
} Dispatch;

// ---- Waves

// What is known of half a register, besides its value.
typedef struct {
  u64 unset, loading;  // lanes
  u32 queue, serial, step;  // of the load
} Half;

enum Attention { NEEDS_NONE, NEEDS_A_LOOK, UNTOUCHED };
enum Use { READS, WRITES, UPDATES, FILLS };

// An access to LDS that its wave has not waited for.
typedef struct {
  u64 lanes;
  u32 use, size, queue, serial, step, at[LANES];
} Access;

enum { MOST_ACCESSES = 192, POLLS = 8 };
enum State { RUNNABLE, POLLING, AT_BARRIER, ENDED };

typedef struct Workgroup Workgroup;

typedef struct {
  _Alignas(64) u32 vectors[REGISTERS - FIRST_VGPR][LANES];
  u32 scalars[FIRST_VGPR];
  u8 attention[REGISTERS];
  Half halves[REGISTERS][2];
  Workgroup *workgroup;
  u8 *scratch, *is_scratch_set;
  u32 number, state, step, next, has_signalled;
  u32 issued[QUEUES], finished[QUEUES];
  struct { u64 address; u32 step, value; } polls[POLLS];
  u32 access_count;
  Access accesses[MOST_ACCESSES];
} Wave;

struct Workgroup {
  Wave *waves;
  u32 number, wave_count;
  u8 *lds, *is_set, *writers, *readers;  // for each byte; see lds.c
  u32 *writing_steps, *reading_steps;    // for each word
  u64 size;
  Workgroup *next;
};

// ---- The launch that is running

static Dispatch *dispatch;
static void *escape[5];

#define EACH_LANE(lane, lanes) \
  for (u64 rest = (lanes), lane; rest && (lane = __builtin_ctzl(rest), true); rest &= rest - 1)

static u64 all_lanes(void) { return ~0ul >> (LANES - dispatch->wave_size); }

static bool allows(enum Problem problem) { return dispatch->allowed >> problem & 1; }

[[noreturn, gnu::cold]] static void fail(Wave *wave, enum Problem problem, u64 address, u32 other) {
  Fault *fault = &dispatch->fault;
  *fault = (Fault){address, problem, wave->step, other, wave->workgroup->number, wave->number, fault->other_wave};
  __builtin_longjmp(escape, 1);
}

// What the running step finds in a place that nothing has set. All ones is a NaN of every type.
static u32 garbage(Wave *wave, u32 place) {
  static const u32 extremes[] = {0, 0x7A5A7A5A, 0xFA5AFA5A};
  u8 *mark = &dispatch->marks[wave->step];
  *mark |= READS_GARBAGE;
  if (!(*mark & GETS_OTHER_GARBAGE)) return ~0u;
  u64 noise = ((u64)wave->workgroup->number << 37 | (u64)wave->number << 32 | place) + 1;
  for (int round = 0; round < 2; round++) noise = (noise ^ noise >> 29) * 0x9E3779B97F4A7C15;
  u32 choice = dispatch->extreme < 3 ? dispatch->extreme : noise >> 62;
  *mark |= FIRST_EXTREME << choice;
  return choice < 3 ? extremes[choice] : noise >> 24;
}

// Bytes that were read, of which `is_set` tells those that had been written.
static void fill_with_garbage(Wave *wave, u8 *bytes, const u8 *is_set, u32 size, u32 place) {
  for (u32 n = 0; n < size; n++)
    if (!is_set[n]) bytes[n] = garbage(wave, (place + n) / 4) >> (place + n) % 4 * 8;
}
