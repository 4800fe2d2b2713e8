// The steps that move values between lanes.

// GATHER: each lane reads in[0] from the lane that in[1] names.
//
// in[2] is a mask of the lanes that may be written. out[1], if there is one, gets the mask of the
// lanes that were.
static void run_gather(Wave *wave, const Step *step) {
  OperandBuffer buffers[2];
  u32 values[LANES] = {}, count = dispatch->wave_size;
  u64 lanes = active_lanes(wave, step);
  u64 valid_sources = step->flags & READS_INACTIVE_LANES ? all_lanes() : lanes;
  const u32 *sources = read_operand(wave, &step->in[1], lanes, count, &buffers[1]).low;

  u64 enabled = lanes & step->in[2].constant, with_a_source = 0, used_sources = 0;
  EACH_LANE(lane, enabled) {
    if (sources[lane] >= count || !(valid_sources >> sources[lane] & 1)) continue;
    with_a_source |= 1ul << lane;
    used_sources |= 1ul << sources[lane];
  }
  const u32 *words = read_operand(wave, &step->in[0], used_sources, count, &buffers[0]).low;
  EACH_LANE(lane, with_a_source) values[lane] = words[sources[lane]];

  u64 written = step->flags & ZEROES_MISSING_LANES ? enabled : with_a_source;
  issue(wave, step->queue);
  write_operand(wave, &step->out[0], 0, values, written, step->queue);
  if (step->out[1].source) write_scalar(wave, &step->out[1], written);
}

// SCATTER: each lane sends in[0] to the lane that in[1] names. Of several senders, the highest wins.
static void run_scatter(Wave *wave, const Step *step) {
  OperandBuffer buffers[2];
  u32 values[LANES] = {}, count = dispatch->wave_size;
  u64 lanes = active_lanes(wave, step);
  const u32 *words = read_operand(wave, &step->in[0], lanes, count, &buffers[0]).low;
  const u32 *targets = read_operand(wave, &step->in[1], lanes, count, &buffers[1]).low;
  EACH_LANE(lane, lanes) values[targets[lane]] = words[lane];
  issue(wave, step->queue);
  write_operand(wave, &step->out[0], 0, values, lanes, step->queue);
}

// READ_LANE: the scalar out[0] gets in[0] of the step's first lane, or of lane 0 if it has none.
static void run_read_lane(Wave *wave, const Step *step) {
  OperandBuffer buffer;
  u32 lane = __builtin_ctzg(active_lanes(wave, step), 0);
  const u32 *words = read_operand(wave, &step->in[0], 1ul << lane, lane + 1, &buffer).low;
  write_scalar(wave, &step->out[0], words[lane]);
}
