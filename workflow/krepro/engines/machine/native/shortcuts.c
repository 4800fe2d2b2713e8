// A quicker way to run the usual COMPUTE step, with the same effect as `run_compute`.
//
// A Step is too large for a kernel's loop to stay in the host's cache, and few steps need most of
// it. So the first run of a step condenses it into a Shortcut, which fills one cache line.

// An operand in ANY_FORM is read or written through its Step.
enum Form { NO_OPERAND, ANY_FORM, VGPRS, VGPR_FIELD, SGPRS, SMALL_CONSTANT, LANE_MASK };
enum Route { NOT_YET_KNOWN, NO_SHORTCUT, SCALAR_SHORTCUT, VECTOR_SHORTCUT };

typedef struct {
  u32 constant;  // or a field's shift in the low half, and its size in the high half
  u16 number;
  u8 form, words;
} ShortOperand;

struct Shortcut {
  Operation *operation;
  ShortOperand in[4], out[2];
  u32 subnormal_bits;  // of MODE, which must be set so that nothing is flushed
  u32 route;
};

static enum Form form_of(const Operand *operand) {
  if (!operand->source) return NO_OPERAND;
  if (operand->source == TABLE || operand->widens_from || operand->cleared_sign || operand->flipped_sign)
    return ANY_FORM;
  if (operand->bits < 32) return is_vector(operand) && !operand->extends_sign ? VGPR_FIELD : ANY_FORM;
  if (operand->meaning == AS_MASK) return operand->source == REGISTER && !is_vector(operand) ? LANE_MASK : ANY_FORM;
  if (operand->source == REGISTER) return is_vector(operand) ? VGPRS : SGPRS;
  return operand->constant >> 32 ? ANY_FORM : SMALL_CONSTANT;
}

static ShortOperand condense_operand(const Operand *operand) {
  enum Form form = form_of(operand);
  u32 constant = form == VGPR_FIELD ? operand->shift | operand->bits << 16 : operand->constant;
  return (ShortOperand){constant, operand->number, form, operand->words};
}

static enum Route route_of(const Step *step) {
  if (step->kind != COMPUTE || step->queue || step->flags & CLAMPS || step->factor != 1) return NO_SHORTCUT;
  if (step->out[0].is_indexed) return NO_SHORTCUT;
  for (u32 n = 0; n < 4; n++)
    if (step->in[n].is_indexed) return NO_SHORTCUT;
  if (!step->lanes.source) return SCALAR_SHORTCUT;
  const Operand *lanes = &step->lanes;
  bool is_exec = lanes->source == REGISTER && lanes->number == EXEC && lanes->bits == 32;
  return is_exec && 32 * lanes->words == dispatch->wave_size ? VECTOR_SHORTCUT : NO_SHORTCUT;
}

[[gnu::noinline]] static void condense(const Step *step, Shortcut *shortcut) {
  *shortcut = (Shortcut){.operation = (Operation *)step->detail, .route = route_of(step)};
  for (u32 n = 0; n < 4 && step->in[n].source; n++) {
    shortcut->in[n] = condense_operand(&step->in[n]);
    shortcut->subnormal_bits |= subnormal_bit(&step->in[n], KEEPS_INPUTS);
  }
  for (u32 n = 0; n < 2; n++) shortcut->out[n] = condense_operand(&step->out[n]);
  shortcut->subnormal_bits |= subnormal_bit(&step->out[0], KEEPS_RESULTS);
  if (shortcut->out[1].form == SGPRS) shortcut->out[1].form = LANE_MASK;  // A carry is always a mask.
}

static bool suits_mode(const Shortcut *shortcut, u32 mode) {
  u32 special_bits = ROUNDING | VGPR_BANKS | INDEXES_VGPRS | SKIPS_VECTORS;
  return (mode & (special_bits | shortcut->subnormal_bits)) == shortcut->subnormal_bits;
}

INLINE u64 read_sgprs(Wave *wave, u32 number, u32 words) {
  u64 low = *readable(wave, number, 1, BOTH_HALVES);
  return words == 1 ? low : low | (u64)*readable(wave, number + 1, 1, BOTH_HALVES) << 32;
}

INLINE Words read_short_operand(Wave *wave, ShortOperand operand, u32 position, u64 lanes, u32 count,
                                OperandBuffer *buffer) {
  Words words = {buffer->low, buffer->high};
  if (__builtin_expect(operand.form == VGPRS, true)) {
    words.low = readable(wave, operand.number, lanes, BOTH_HALVES);
    if (operand.words > 1) words.high = readable(wave, operand.number + 1, lanes, BOTH_HALVES);
  } else if (operand.form == SMALL_CONSTANT) {
    broadcast(operand.constant, operand.words, count, buffer);
  } else if (operand.form == SGPRS) {
    broadcast(read_sgprs(wave, operand.number, operand.words), operand.words, count, buffer);
  } else if (operand.form == LANE_MASK) {
    spread_mask(read_sgprs(wave, operand.number, operand.words), count, buffer->low);
  } else if (operand.form == VGPR_FIELD) {
    Operand field = {.shift = operand.constant & 0xFFFF, .bits = operand.constant >> 16};
    const u32 *whole = readable(wave, operand.number, lanes, halves_of(&field));
    for (u32 n = 0; n < count; n++) buffer->low[n] = field_of(whole[n], &field);
  } else {
    return read_operand(wave, &running_step(wave)->in[position], lanes, count, buffer);
  }
  return words;
}

INLINE void write_short_mask(Wave *wave, ShortOperand operand, u64 mask) {
  for (u32 word = 0; word < operand.words; word++)
    *writable(wave, operand.number + word, 1, BOTH_HALVES, NO_QUEUE) = mask >> 32 * word;
}

// Runs a shortcut for `count` lanes. Each caller gives a constant count, which makes the loops vector code.
INLINE void run_shortcut(Wave *wave, const Shortcut *shortcut, u32 count) {
  OperandBuffer buffers[4];
  Words in[4];
  u64 lanes = count == 1 ? 1 : read_sgprs(wave, EXEC, count / 32);
  for (u32 n = 0; n < 4 && shortcut->in[n].form; n++)
    in[n] = read_short_operand(wave, shortcut->in[n], n, lanes, count, &buffers[n]);

  _Alignas(64) Results results;
  shortcut->operation(&results, in, count, wave->scalars[MODE]);

  ShortOperand out = shortcut->out[0], carry = shortcut->out[1];
  if (out.form == (count == 1 ? SGPRS : VGPRS)) {
    copy_lanes(writable(wave, out.number, lanes, BOTH_HALVES, NO_QUEUE), results.low, lanes, count);
    if (out.words > 1)
      copy_lanes(writable(wave, out.number + 1, lanes, BOTH_HALVES, NO_QUEUE), results.high, lanes, count);
  } else if (out.form == LANE_MASK) {
    write_short_mask(wave, out, gather_mask(results.low, count) & lanes);
  } else {
    write_result(wave, &running_step(wave)->out[0], &results, lanes, count, NO_QUEUE);
  }
  if (carry.form == LANE_MASK) write_short_mask(wave, carry, gather_mask(results.carry, count) & lanes);
  else if (carry.form) write_mask(wave, &running_step(wave)->out[1], results.carry, lanes, count);
}

// Runs the wave's current step if it has a shortcut that suits the mode, and returns whether it has.
INLINE bool try_shortcut(Wave *wave) {
  Shortcut *shortcut = &dispatch->shortcuts[wave->step];
  __builtin_prefetch(shortcut + 4);
  if (shortcut->route == NOT_YET_KNOWN) condense(running_step(wave), shortcut);
  if (shortcut->route == NO_SHORTCUT || !suits_mode(shortcut, wave->scalars[MODE])) return false;
  if (shortcut->route == SCALAR_SHORTCUT) run_shortcut(wave, shortcut, 1);
  else if (dispatch->wave_size == 32) run_shortcut(wave, shortcut, 32);
  else run_shortcut(wave, shortcut, LANES);
  return true;
}
