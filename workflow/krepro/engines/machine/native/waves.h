// The state of the running launch, of its workgroups and of their waves.

// The bits of the MODE register.
enum {
  ROUNDING = 0xF,
  CLAMPS_NAN = 1 << 8,
  IS_IEEE = 1 << 9,
  FIRST_BANK_BIT = 12,
  VGPR_BANKS = 0xFF << FIRST_BANK_BIT,
  SATURATES = 1 << 23,
  INDEXES_VGPRS = 1 << 27,
  SKIPS_VECTORS = 1 << 28,
};

enum { LOW_HALF = 1, HIGH_HALF = 2, BOTH_HALVES = 3 };

// What is known of 16 bits of a register, besides their value.
typedef struct {
  u64 unset;                // the lanes that nothing has written
  u64 loading;              // the lanes that a load may still be writing
  u32 queue, serial, step;  // identify that load
  u32 vector_serial;        // of a FLAT load whose lanes go both to LDS and elsewhere; or else 0
} Half;

// A register that is READY can be used with no look at its halves, which is the fast path.
enum RegisterStatus { READY, NEEDS_CHECK, UNTOUCHED };

// FILLS is the write of a load into LDS, which may land at any time until its wait.
enum Use { READS, WRITES, UPDATES, FILLS };

// An access to LDS that its wave has not waited for.
typedef struct {
  u64 lanes;
  u32 use, size, queue, serial, step;
  u32 address[LANES];
} PendingAccess;

// The latest read by a step, which tells whether the step polls memory.
typedef struct {
  u64 address;
  u32 step, value;
} Poll;

enum { MOST_PENDING_ACCESSES = 192, POLLS = 8 };

// A wave that is YIELDING or POLLING lets others run. One that is POLLING may be unable to go on without them.
enum State { RUNNABLE, YIELDING, POLLING, AT_BARRIER, ENDED };

typedef struct Workgroup Workgroup;

typedef struct {
  _Alignas(64) u32 vectors[REGISTERS - FIRST_VGPR][LANES];
  u32 scalars[FIRST_VGPR];
  u8 status[REGISTERS];
  _Alignas(64) Half halves[REGISTERS][2];
  Workgroup *workgroup;
  u8 *scratch, *is_scratch_set;
  u32 number, state;
  u32 step, next_step;
  u32 has_signalled, has_freed_vgprs;
  u32 issued[QUEUES], finished[QUEUES];  // an operation's serial is `issued` just after its start
  u32 unordered[QUEUES];                 // the serial of the latest one that may finish out of order
  bool is_access_split;                  // the latest access went both to LDS and elsewhere
  Poll polls[POLLS];
  Ordering ordering;
  u32 pending_count;
  PendingAccess pending[MOST_PENDING_ACCESSES];
} Wave;

struct Workgroup {
  Wave *waves;
  u32 number, wave_count;
  u8 *lds, *is_set, *writers, *readers;  // for each byte of LDS; see lds.c
  u32 *writing_steps, *reading_steps;    // for each word of LDS
  u64 block_size;                        // of the one allocation that holds all of this, from `waves` on
  const Knowledge **lds_knowledge;       // for each word of LDS, what its atomics pass on; or null
  bool has_stored_data;                  // a store to global memory has had several addresses
  bool is_polling;                       // see schedule.c
};

static Dispatch *dispatch;
static void *launch_exit[5];  // for __builtin_longjmp

// Runs the next statement for each set bit of `lanes`, from the lowest up.
#define EACH_LANE(lane, lanes) \
  for (u64 rest = (lanes), lane; rest && (lane = __builtin_ctzl(rest), true); rest &= rest - 1)

static u64 all_lanes(void) { return ~0ul >> (LANES - dispatch->wave_size); }

static u32 threads_per_workgroup(void) { return dispatch->block[0] * dispatch->block[1] * dispatch->block[2]; }
static u32 waves_per_workgroup(void) { return (threads_per_workgroup() - 1) / dispatch->wave_size + 1; }

static bool has_rule(enum Rule rule) { return dispatch->rules & rule; }

static const Step *running_step(const Wave *wave) { return dispatch->steps[wave->step]; }

static bool is_allowed(enum Problem problem) { return dispatch->allowed >> problem & 1; }

// Ends the launch for a reason that is no step's fault.
[[noreturn, gnu::cold]] static void abandon(enum Problem problem) {
  dispatch->fault = (Fault){.problem = problem};
  __builtin_longjmp(launch_exit, 1);
}

// Records a fault of the running step, and ends the launch.
[[noreturn, gnu::cold]] static void fail(Wave *wave, enum Problem problem, u64 address, u32 other_step) {
  Fault *fault = &dispatch->fault;
  fault->address = address;
  fault->problem = problem;
  fault->step = wave->step;
  fault->other_step = other_step;
  fault->workgroup = wave->workgroup->number;
  fault->wave = wave->number;
  __builtin_longjmp(launch_exit, 1);
}
