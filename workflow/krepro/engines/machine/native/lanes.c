// Steps that move values between lanes.

// Each lane reads in[0] from the lane that in[1] names. in[2] masks the lanes that may be written, and
// out[1] gets those that should be.
static void gather(Wave *wave, const Step *step) {
  Room rooms[2];
  u32 values[LANES] = {}, count = dispatch->wave_size;
  u64 lanes = lanes_of(wave, step), found = 0, wanted = 0;
  u64 readable = step->flags & READS_INACTIVE_LANES ? all_lanes() : lanes;
  const u32 *sources = fetch(wave, &step->in[1], lanes, count, &rooms[1]).low;
  u64 writable = lanes & step->in[2].constant;
  EACH_LANE(lane, writable) {
    if (sources[lane] >= count || !(readable >> sources[lane] & 1)) continue;
    found |= 1ul << lane;
    wanted |= 1ul << sources[lane];
  }
  const u32 *words = fetch(wave, &step->in[0], wanted, count, &rooms[0]).low;
  EACH_LANE(lane, found) values[lane] = words[sources[lane]];
  u64 written = step->flags & ZEROES_MISSING_LANES ? writable : found;
  issue(wave, step->queue);
  put(wave, &step->out[0], 0, values, written, step->queue);
  if (step->out[1].source) put_scalar(wave, &step->out[1], written);
}

// Each lane sends in[0] to the lane that in[1] names. The highest sender wins.
static void scatter(Wave *wave, const Step *step) {
  Room rooms[2];
  u32 values[LANES] = {}, count = dispatch->wave_size;
  u64 lanes = lanes_of(wave, step);
  const u32 *words = fetch(wave, &step->in[0], lanes, count, &rooms[0]).low;
  const u32 *targets = fetch(wave, &step->in[1], lanes, count, &rooms[1]).low;
  EACH_LANE(lane, lanes) values[targets[lane]] = words[lane];
  issue(wave, step->queue);
  put(wave, &step->out[0], 0, values, lanes, step->queue);
}

// The first of the step's lanes, or lane 0 if it has none.
static void read_lane(Wave *wave, const Step *step) {
  Room room;
  u32 lane = __builtin_ctzg(lanes_of(wave, step), 0);
  put_scalar(wave, &step->out[0], fetch(wave, &step->in[0], 1ul << lane, lane + 1, &room).low[lane]);
}
