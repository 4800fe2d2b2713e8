producer: rocke
source: probes.py
builder: build
reference: probes.py
targets: [gfx908, gfx950, gfx1030, gfx1100, gfx1200, gfx1250]
name: "{probe}"
limits: {seconds: 5}
instances:
  - {probe: [mfma_16x16x16, mfma_32x32x8], targets: [gfx908, gfx950]}
  - {probe: [mfma_16x16x32, mfma_32x32x16], targets: [gfx950]}
  - {probe: [wmma_gfx11, wmma_gfx11_wave64], targets: [gfx1100]}
  - {probe: [wmma_gfx12, wmma_gfx12_wave64], targets: [gfx1200]}
  - {probe: wmma_gfx1250, targets: [gfx1250]}
  - targets: [gfx908, gfx950, gfx1030, gfx1250]
    probe:
      - row_shift
      - ballot_of_odd_lanes
      - clipped_load
      - clipped_with_its_offset
      - subnormal_reciprocal
      - ballots_in_a_loop
      - sum_of_distances
      - split_barrier
  # None of these passes.
  - targets: [gfx950]
    probe: [not_modelled, spins_once, wild_pointer, first_wave_produces, lds_overrun]
