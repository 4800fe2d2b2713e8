// The step COMPUTE. It reads in[0] to in[3], runs a row of the tables, and writes the result to
// out[0] and any carry to out[1].

int fesetround(int);

static bool is_float(const Operand *operand) {
  return operand->meaning != AS_BITS && operand->meaning != AS_MASK;
}

// ---- Subnormal numbers

enum { KEEPS_INPUTS = 1, KEEPS_RESULTS = 2 };

// Returns the bit of MODE that keeps this operand's subnormal numbers, or 0. No mode applies to bf16.
static u32 subnormal_bit(const Operand *operand, u32 keeping_bit) {
  if (!is_float(operand) || operand->meaning == AS_BF16) return 0;
  return keeping_bit << (operand->meaning == AS_F32 ? 4 : 6);
}

// Returns whether the mode replaces this operand's subnormal numbers by zero.
static bool mode_flushes(u32 mode, const Operand *operand, u32 keeping_bit) {
  return ~mode & subnormal_bit(operand, keeping_bit);
}

static void flush_subnormals(u32 meaning, u32 *low, u32 *high, u32 count) {
  static const u32 exponents[] = {[AS_F16] = 0x7C00, [AS_F32] = 0x7F800000, [AS_F64] = 0x7FF00000};
  u32 *top = meaning == AS_F64 ? high : low;
  u32 sign = meaning == AS_F16 ? 0x8000 : 0x80000000;
  for (u32 n = 0; n < count; n++) {
    if (top[n] & exponents[meaning]) continue;
    u32 signed_zero = top[n] & sign;
    low[n] = 0;
    top[n] = signed_zero;
  }
}

static Words flushed_copy(const Operand *operand, Words words, u32 count, OperandBuffer *buffer) {
  memmove(buffer->low, words.low, 4 * count);
  memmove(buffer->high, words.high, 4 * count);
  flush_subnormals(operand->meaning, buffer->low, buffer->high, count);
  return (Words){buffer->low, buffer->high};
}

// ---- Rounding and output modifiers

// Runs a row in the wave's rounding mode. That works only for a row that is one operation of the host.
static void run_with_rounding(Wave *wave, const Step *step, Results *results, const Words *in, u32 count) {
  // These are the host's numbers for rounding to nearest, up, down and towards zero.
  static const int host_modes[] = {0, 0x800, 0x400, 0xC00};
  if (!(step->flags & FOLLOWS_ROUNDING_MODE) || step->factor != 1) fail(wave, UNMODELLED, 0, NO_STEP);
  u32 mode = wave->scalars[MODE];
  fesetround(host_modes[unsigned_field(mode, step->out[0].meaning == AS_F32 ? 0 : 2, 2)]);
  ((Operation *)step->detail)(results, in, count, mode);
  fesetround(host_modes[0]);
}

static double float_result(const Results *results, u32 lane, u32 meaning) {
  const Words in[] = {{results->low, results->high}};
  switch (meaning) {
    case AS_F16: return GET_F16(0);
    case AS_BF16: return GET_BF16(0);
    case AS_F32: return GET_F32(0);
    default: return GET_F64(0);
  }
}

static u64 float_bits(double value, u32 meaning, u32 mode) {
  switch (meaning) {
    case AS_F16: return BITS_F16(value);
    case AS_BF16: return BITS_BF16(value);
    case AS_F32: return BITS_F32(value);
    default: return BITS_F64(value);
  }
}

// Multiplies each result by the step's factor, and then applies `clamp`.
static void apply_output_modifiers(const Step *step, Results *results, u32 count, u32 mode) {
  u32 meaning = step->out[0].meaning;
  for (u32 lane = 0; lane < count; lane++) {
    double value = float_result(results, lane, meaning) * step->factor;
    if (step->flags & CLAMPS && (!IS_NAN(value) || mode & CLAMPS_NAN)) value = CLAMP(value, 0, 1);
    u64 bits = float_bits(value, meaning, mode);
    results->low[lane] = bits;
    results->high[lane] = bits >> 32;
  }
}

static void finish_floats(Wave *wave, const Step *step, Results *results, u32 count) {
  u32 mode = wave->scalars[MODE];
  bool is_flushed = mode_flushes(mode, &step->out[0], KEEPS_RESULTS);
  // In these modes, the hardware may ignore the factor.
  if (step->factor != 1 && (mode & IS_IEEE || !is_flushed)) fail(wave, UNMODELLED, 0, NO_STEP);
  if (step->factor != 1 || step->flags & CLAMPS) apply_output_modifiers(step, results, count, mode);
  if (is_flushed) flush_subnormals(step->out[0].meaning, results->low, results->high, count);
}

// ---- The step

static void write_result(Wave *wave, const Operand *out, Results *results, u64 lanes, u32 count, u32 queue) {
  if (out->meaning == AS_MASK) {
    write_mask(wave, out, results->low, lanes, count);
  } else if (out->source) {
    write_operand(wave, out, 0, results->low, lanes, queue);
    if (out->words > 1) write_operand(wave, out, 1, results->high, lanes, queue);
  }
}

static void run_compute(Wave *wave, const Step *step) {
  OperandBuffer buffers[4];
  Words in[4];
  Operand indexed;
  u64 lanes = active_lanes(wave, step);
  u32 count = lane_count(step), mode = wave->scalars[MODE];
  for (u32 n = 0; n < 4 && step->in[n].source; n++) {
    const Operand *operand = apply_index(wave, &step->in[n], n, &indexed);
    in[n] = read_operand(wave, operand, lanes, count, &buffers[n]);
    if (mode_flushes(mode, operand, KEEPS_INPUTS)) in[n] = flushed_copy(operand, in[n], count, &buffers[n]);
  }

  _Alignas(64) Results results;
  const Operand *out = apply_index(wave, &step->out[0], 3, &indexed);
  // A conversion to a pair of floats, or to a small float, rounds although its result is plain bits.
  bool may_round_into_bits = !is_float(out) && out->meaning != AS_MASK && is_float(&step->in[0]);
  if (mode & ROUNDING && may_round_into_bits && !(step->flags & FOLLOWS_ROUNDING_MODE))
    fail(wave, UNMODELLED, 0, NO_STEP);
  if (mode & ROUNDING && is_float(out)) run_with_rounding(wave, step, &results, in, count);
  else ((Operation *)step->detail)(&results, in, count, mode);
  if (is_float(out)) finish_floats(wave, step, &results, count);

  issue(wave, step->queue);  // A read of a clock must be waited for, like a load.
  write_result(wave, out, &results, lanes, count, step->queue);
  if (step->out[1].source) write_mask(wave, &step->out[1], results.carry, lanes, count);
}
