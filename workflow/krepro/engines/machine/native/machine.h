// The records that Python and the interpreter share. steps.py and library.py define the same ones.

#include "basics.h"

enum { LANES = 64 };

// All registers share one numbering. The spare ones hold values between the steps of an instruction.
enum {
  FIRST_SPECIAL_SGPR = 102,
  M0 = 124,
  EXEC = 126,
  MODE = 129,
  FIRST_SPARE_SGPR = 130,
  FIRST_VGPR = 256,
  FIRST_AGPR = 1280,
  FIRST_SPARE_VGPR = 1536,
  REGISTERS = 1544,
};

// ---- Steps. Each instruction is lowered to none, one or a few of them.

enum Source { ABSENT, CONSTANT, REGISTER, TABLE };

// How an operand's bits are interpreted. The modes and the modifiers apply only to floats.
enum Meaning { AS_BITS, AS_F16, AS_BF16, AS_F32, AS_F64, AS_MASK };

// The field of MODE that holds the two high bits of a VGPR's number, on gfx1250.
enum Bank { NO_BANK, DESTINATION_BANK, SOURCE0_BANK, SOURCE1_BANK, SOURCE2_BANK };

typedef struct {
  u64 constant;  // or the address of a table, which has a word for each lane
  u32 source;
  u32 number, words;  // the first register, and how many
  u32 meaning;
  u32 shift, bits;   // select a field of a single word
  u32 extends_sign;  // of that field
  u32 keeps_rest;    // writing the field leaves the register's other bits as they are
  u32 cleared_sign;  // the sign bit for |x|, or else 0
  u32 flipped_sign;  // the sign bit for -x, or else 0
  u32 widens_from;   // AS_F16 or AS_BF16 if the field is converted to f32 when it is read
  u32 is_indexed;    // M0 is added to the register's number
  u32 bank;
} Operand;

enum Kind {
  COMPUTE, MULTIPLY, GATHER, SCATTER, READ_LANE, LOAD, LOAD_TO_LDS, STORE, ATOMIC,
  COUNT, WAIT, SIGNAL, BARRIER, BRANCH, JUMP, NEXT_ADDRESS, END, TRAP, WRITE_BACK, INVALIDATE, FREE_VGPRS,
};
enum Space { GLOBAL, FLAT, LDS, SCRATCH, BUFFER };

// The waves for which an access to global memory is coherent, because it goes past their own caches.
enum Scope { WAVE_SCOPE, WORKGROUP_SCOPE, AGENT_SCOPE };

// The operations that a wait counts. `isa/waits.py` has their rules.
enum Queue { NO_QUEUE, VECTOR_LOADS, VECTOR_STORES, LDS_ACCESSES, SCALAR_LOADS, QUEUES };

// steps.py says what each flag means.
enum Flag {
  CLAMPS = 1 << 0,
  FOLLOWS_ROUNDING_MODE = 1 << 1,
  IF_ZERO = 1 << 2,
  IS_RELATIVE = 1 << 3,
  HAS_INDEX = 1 << 4,
  HAS_OFFSET = 1 << 5,
  HAS_SIGNED_OFFSET = 1 << 6,
  SCALES_OFFSET = 1 << 7,
  IS_LIMITED_BY_M0 = 1 << 8,
  COMPARES_AND_SWAPS = 1 << 9,
  READS_INACTIVE_LANES = 1 << 10,
  ZEROES_MISSING_LANES = 1 << 11,
  INVALIDATES_NEAR = 1 << 12,
  INVALIDATES_FAR = 1 << 13,
  COUNTS_IN_LDS_TOO = 1 << 14,
  FINISHES_IN_ANY_ORDER = 1 << 15,
  WRITES_IN_ANY_ORDER = 1 << 16,
  IS_NON_TEMPORAL = 1 << 17,
};

typedef struct {
  u64 detail;  // the address of an Operation or of a Matrix
  Operand in[5], out[2];
  Operand lanes;  // the mask of the lanes that take part. A scalar step has none
  i32 offsets[2];
  u32 kind, flags, space, queue, scope;
  u32 size;             // of a memory access, in bytes for each lane
  u32 parts;            // 2 for an access at both offsets
  u32 transposed_bits;  // the size of an element, if a load transposes
  float factor;         // the output modifier
} Step;

// ---- The rows of `tables/`. They work on words: a 64-bit value has a low and a high one.

typedef struct { const u32 *low, *high; } Words;
typedef struct { u32 low[LANES], high[LANES], carry[LANES]; } Results;
typedef void Operation(Results *restrict results, const Words *in, u32 lane_count, u32 mode);

typedef struct {
  const char *name, *result_type, *input_types;
  Operation *operation;
  u64 has_carry;
} Row;

// ---- A launch

// Each region owns a range of 2^REGION_BITS addresses, and starts well inside it. The ranges count
// down from the top of a process's addresses, so that most high bits are set, as they are on a GPU.
enum { REGION_BITS = 36, TOP_RANGE = 0x7FF };
#define REGION_START 0x710000000ul

#define LDS_APERTURE (1ul << 48)
#define SCRATCH_APERTURE (2ul << 48)
#define SCRATCH_BUFFER (1ul << 47)     // the base address in the buffer resource for scratch
#define FLAT_SCRATCH_BASE (1ul << 58)  // where gfx1250's flat instructions find scratch

typedef struct {
  u8 *bytes;
  u64 size, read_only_size;
  u64 blank_width;  // the bytes of one element, if this is an output that starts as garbage; or else 0
} Region;

// The generations that differ in the layout of a buffer resource, or in how they check its bounds.
enum ResourceFormat { GFX8_RESOURCE, GFX9_RESOURCE, GFX10_RESOURCE, GFX11_RESOURCE, GFX1250_RESOURCE };

// faults.py has the message for each problem.
enum Problem {
  NO_PROBLEM, READ_EARLY, WRITTEN_EARLY, NO_SUCH_REGISTER, BAD_READ, BAD_WRITE, RACE, UNWAITED_LDS,
  LDS_IN_FLIGHT, BAD_JUMP, TRAPPED, UNPAIRED_BARRIER, UNEQUAL_COPIES, UNMODELLED, NO_MEMORY,
  TIMED_OUT, GLOBAL_RACE, RACE_MEMORY_FULL, FREED_VGPR,
};

// What would have ordered the two accesses of a GLOBAL_RACE.
enum Lack {
  LACKS_ATOMIC, LACKS_SCOPE, LACKS_BARRIER, LACKS_BARRIER_BEFORE_RELEASE, LACKS_BARRIER_AFTER_ACQUIRE,
  LACKS_WAIT, LACKS_WRITE_BACK, LACKS_INVALIDATION,
};

// library.py says what each rule of a memory model means.
enum Rule {
  WORKGROUP_NEEDS_WAIT = 1 << 0,
  WORKGROUP_NEEDS_INVALIDATE = 1 << 1,
  AGENT_NEEDS_WRITE_BACK = 1 << 2,
  STORES_ARE_UNMARKED = 1 << 3,
};

typedef struct {
  u64 address;  // or a register's number
  u32 problem, step, other_step, workgroup, wave, other_workgroup, other_wave, lack;
} Fault;

// Each step has a byte of marks. Python sets the first mark, and reads the others after the launch.
enum Mark {
  GETS_OTHER_GARBAGE = 1,
  READS_GARBAGE = 2,
  READS_BLANK_OUTPUT = 4,  // all the bytes that it read of an output were still uninitialised
  READS_AN_OUTPUT = 8,     // at least one element that it read may have been
  FIRST_EXTREME = 16,      // this bit and the next two tell which extremes the step was given
};

enum { NO_STEP = 0xFFFFFFFF };

typedef struct Shortcut Shortcut;

typedef struct {
  const Step *const *steps;
  Shortcut *shortcuts;      // for each step; they start as zeros, and are kept for later launches
  const u32 *next_offsets;  // for each step, where in the code the instruction after its own starts
  const u32 *step_at;       // for each word of the code, the first step of the instruction there
  u8 *marks;
  const Region *regions;
  const u32 (*workgroups)[3];
  const Step *setup;  // the steps that set each wave's first registers; see wave_setup.py
  u64 code_address, code_size;
  u64 race_memory;  // the most bytes that the check for races in global memory may use
  double deadline;  // in seconds of the monotonic clock
  u32 step_count, region_count, workgroup_count, setup_count, entry;
  u32 block[3], wave_size;
  u32 id_count;   // how many of a work-item's three ids the kernel asks for
  u32 packs_ids;  // those ids share v0
  u32 sgprs, vgprs, agprs, lds_size, scratch_size;
  u32 queue_depths[QUEUES];
  u32 resource_format, rules;
  u32 is_backwards;
  u32 extreme;  // the extreme that all other garbage is; or EXTREMES, for garbage that varies
  u32 allowed;  // a bit for each problem that the case allows
  Fault fault;
} Dispatch;
