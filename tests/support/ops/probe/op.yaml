producer: rocke
source: probes.py
builder: build
reference: probes.py
targets: [gfx950, gfx1100, gfx1200]
name: "{probe}"
limits: {seconds: 5}
instances:
  - {probe: wmma_gfx11, targets: [gfx1100]}
  - {probe: wmma_gfx12, targets: [gfx1200]}
  - targets: [gfx950]
    probe:
      - mfma_16x16x16
      - mfma_32x32x8
      - mfma_16x16x32
      - mfma_32x32x16
      - row_shift
      - ballot_of_odd_lanes
      - clipped_load
      - clipped_with_its_offset
      - subnormal_reciprocal
      - ballots_in_a_loop
      - unknown_intrinsic
      - spins_once
      - wild_pointer
      - split_barrier
      - first_wave_produces
      - lds_overrun
      - other_every_time
