// What a wave keeps for the check of races in global memory. check.c explains the check.

// What is known of one wave's accesses. Those are numbered from 1 on, in one sequence for the launch.
typedef struct {
  u32 issued;            // the latest access that it had issued
  u32 finished[QUEUES];  // for each queue, the serial up to which it had waited
  u32 completed;         // the latest access that another wave's release has completed, with all before it
  u32 written_back;      // the latest access that a write-back of L2 has covered, with all before it
  u32 observed;          // the latest of its atomics whose own result has been read
  u32 has_raised_flag;   // it has written a single atomic, after its workgroup had stored data
} Progress;

// A vector clock: the Progress of each wave of the launch. Null is the clock that knows nothing.
typedef struct Term *Clock;

// The accesses that happen before a wave's next one.
//
// A cache may still hold what a write has replaced, unless it was invalidated after that write. The
// near cache is the compute unit's own. The far caches are all the others that the agent does not share.
typedef struct {
  Clock ordered;
  Clock fresh_in_near, fresh_in_far;  // `ordered`, as it was at the latest invalidation of those caches
} Knowledge;

// What a wave will know, once it has waited for the operation of a queue that has this serial.
typedef struct {
  Knowledge knowledge;
  u32 serial;
} Awaited;

typedef struct {
  Knowledge known, at_signal;
  Awaited awaited[QUEUES];
  u32 latest_access, latest_serials[QUEUES];  // of its accesses to writable global memory
  Progress in_clock;                          // its own progress, as `known.ordered` has it
  Clock completed_source, completed;          // the latest argument and result of `complete_peers`
} Ordering;
