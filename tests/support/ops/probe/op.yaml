producer: rocke
source: probes.py
builder: build
reference: probes.py
targets: [gfx950]
name: "{probe}"
limits: {seconds: 5}
instances:
  - probe:
      - mfma_16x16x16
      - mfma_32x32x8
      - mfma_16x16x32
      - mfma_32x32x16
      - row_shift
      - ballot_of_odd_lanes
      - clipped_load
      - unknown_intrinsic
      - spins_once
      - wild_pointer
      - split_barrier
      - first_wave_produces
      - lds_overrun
      - other_every_time
