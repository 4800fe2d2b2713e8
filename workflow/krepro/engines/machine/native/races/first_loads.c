// Finds the plain loads that start the loop of a compare-and-swap.
//
// Compilers and people read the first expected value with a plain load. An old value does no harm
// there, since the swap then fails and tries again. So this is a backward data flow from each swap's
// expected value, through arithmetic and spills, to the loads that can give it.

enum { IN_SCRATCH = REGISTERS };  // This stands for all of a wave's scratch, as if it were one register.

typedef struct { u64 bits[IN_SCRATCH / 64 + 1]; } RegisterSet;

static bool *first_loads;  // for each step; null until it is needed

// Adds a register to a set or removes it, and returns whether the set had it.
static bool set_register(RegisterSet *set, u32 number, bool is_member) {
  u64 *word = &set->bits[number / 64], bit = 1ul << number % 64;
  bool was_member = *word & bit;
  *word = is_member ? *word | bit : *word & ~bit;
  return was_member;
}

// Does the same for `words` registers of an operand, and returns whether the set had any.
static bool set_operand(RegisterSet *set, const Operand *operand, u32 words, bool is_member) {
  bool had_any = false;
  for (u32 n = 0; operand->source == REGISTER && n < words && operand->number + n < REGISTERS; n++)
    had_any |= set_register(set, operand->number + n, is_member);
  return had_any;
}

static bool is_global_swap(const Step *step) { return step->flags & COMPARES_AND_SWAPS && step->space != LDS; }

// Returns the registers that matter after a step, given those that matter before each step.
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

// Turns the registers that matter after a step into those that matter before it.
static void step_backwards(u32 number, RegisterSet *compared) {
  const Step *step = dispatch->steps[number];
  const Operand *out = &step->out[0];
  bool gives_value = set_operand(compared, out, out->words, false);
  if (gives_value && out->keeps_rest) set_operand(compared, out, out->words, true);
  bool may_be_spill = step->space == SCRATCH || step->space == BUFFER;

  if (is_global_swap(step)) {
    set_operand(compared, &step->in[4], word_count(step), true);
  } else if (step->kind == LOAD && gives_value) {
    first_loads[number] = true;
    if (may_be_spill) set_register(compared, IN_SCRATCH, true);
  } else if (step->kind == STORE && may_be_spill && compared->bits[IN_SCRATCH / 64] >> IN_SCRATCH % 64 & 1) {
    set_operand(compared, &step->in[3], word_count(step), true);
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
