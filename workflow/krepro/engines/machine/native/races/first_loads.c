// Finds the plain loads that start the loop of a compare-and-swap.
//
// Compilers and people read the first expected value with a plain load. An old value does no harm
// there, since the swap then fails and tries again. So this is a backward data flow from each swap's
// expected value, through arithmetic and spills, to the loads that can give it.

enum { IN_SCRATCH = REGISTERS };  // This stands for all of a wave's scratch, as if it were one register.

// The registers whose values can still become the expected value of a swap.
typedef struct { u64 bits[IN_SCRATCH / 64 + 1]; } RegisterSet;

static bool *first_loads;  // for each step; null until it is needed

static bool has_register(const RegisterSet *set, u32 number) { return set->bits[number / 64] >> number % 64 & 1; }

static void set_register(RegisterSet *set, u32 number, bool is_member) {
  u64 *word = &set->bits[number / 64], bit = 1ul << number % 64;
  *word = is_member ? *word | bit : *word & ~bit;
}

// Adds or removes `words` registers of an operand, and returns whether the set had any of them.
static bool set_operand(RegisterSet *set, const Operand *operand, u32 words, bool is_member) {
  bool had_any = false;
  for (u32 n = 0; operand->source == REGISTER && n < words && operand->number + n < REGISTERS; n++) {
    had_any |= has_register(set, operand->number + n);
    set_register(set, operand->number + n, is_member);
  }
  return had_any;
}

// Unoptimised code reaches its stack through FLAT instructions, and older targets through a buffer.
static bool may_access_scratch(const Step *step) {
  return dispatch->scratch_size && (step->space == SCRATCH || step->space == FLAT || step->space == BUFFER);
}

static bool is_global_swap(const Step *step) { return step->flags & COMPARES_AND_SWAPS && step->space != LDS; }

// Returns the set after a step, given the set before each step.
static RegisterSet compared_after(u32 number, const RegisterSet *before) {
  const Step *step = dispatch->steps[number];
  RegisterSet after = {};
  if (step->kind == JUMP) memset(&after, 0xFF, sizeof after);  // Its target is not known.
  if (step->kind == END || step->kind == TRAP || step->kind == JUMP) return after;

  if (step->kind != BRANCH || step->in[0].source == REGISTER) after = before[number + 1];
  if (step->kind == BRANCH) {
    u64 offset = dispatch->next_offsets[number] + 4l * step->offsets[0];
    u32 target = offset < dispatch->code_size ? dispatch->step_at[offset / 4] : NO_STEP;
    for (u32 n = 0; target != NO_STEP && n <= IN_SCRATCH / 64; n++) after.bits[n] |= before[target].bits[n];
  }
  return after;
}

// Turns the set after a step into the set before it, and marks the step if it is a first load.
static void step_backwards(u32 number, RegisterSet *compared) {
  const Step *step = dispatch->steps[number];
  const Operand *out = &step->out[0], *stored = &step->in[3], *expected = &step->in[4];
  bool gives_value = set_operand(compared, out, out->words, false);
  if (gives_value && out->keeps_rest) set_operand(compared, out, out->words, true);

  if (is_global_swap(step)) {
    set_operand(compared, expected, word_count(step), true);
  } else if (step->kind == LOAD && gives_value) {
    first_loads[number] = true;
    if (may_access_scratch(step)) set_register(compared, IN_SCRATCH, true);
  } else if (step->kind == STORE && may_access_scratch(step) && has_register(compared, IN_SCRATCH)) {
    set_operand(compared, stored, word_count(step), true);
  } else if (step->kind != ATOMIC && gives_value) {
    for (u32 n = 0; n < 4; n++) set_operand(compared, &step->in[n], step->in[n].words, true);
  }
}

static void find_first_loads(void) {
  u32 count = dispatch->step_count;
  first_loads = allocate(count);
  bool has_changed = false;
  for (u32 n = 0; n < count; n++) has_changed |= is_global_swap(dispatch->steps[n]);
  RegisterSet *before = has_changed ? allocate((count + 1) * sizeof *before) : nullptr;
  while (has_changed) {
    has_changed = false;
    for (u32 n = count; n--;) {
      RegisterSet compared = compared_after(n, before);
      step_backwards(n, &compared);
      has_changed |= memcmp(&compared, &before[n], sizeof compared) != 0;
      before[n] = compared;
    }
  }
}

static bool is_first_load(u32 step) {
  if (!first_loads) find_first_loads();
  return first_loads[step];
}
