producer: rocke
source: kernel.py
builder: build_gfx950_conv_fwd
reference: reference.py
targets: [gfx950]

name: "conv_fwd_{dtype}{layout}{groups}_n{N}_{Hi}x{Wi}_c{C}_k{K}_f{Y}x{X}_s{sH}x{sW}_p{pH}x{pW}_d{dH}x{dW}_tk{tile_k}"
labels:
  layout: {NHWC: ""}
  groups: {1: ""}

defaults: {sH: 1, sW: 1, pH: 0, pW: 0, dH: 1, dW: 1, layout: NHWC, groups: 1}
instances:
  # Without a benchmark, the provider prefers the 64 arm.
  - {table: requests.csv, tile_k: 64, priority: 100}
  - {table: requests.csv, tile_k: 128, priority: 50}

unsupported:
  Di: &volume 3D convolutions are not served
  Z: *volume
  sD: *volume
  pD: *volume
  dD: *volume
  pH_end: &asymmetric asymmetric padding is not served; pH and pW apply to both sides
  pW_end: *asymmetric

kernels:
  - symbol: hkp_conv_fwd_gfx950_*
    arguments: {A: ptr, B: ptr, D: ptr, A_bytes: i32, B_bytes: i32, D_bytes: i32}
    grid:
      - cdiv(K, tile_n)
      - cdiv(N * ((Hi + 2*pH - dH*(Y - 1) - 1) // sH + 1) * ((Wi + 2*pW - dW*(X - 1) - 1) // sW + 1), tile_m)
    block: warp_m * warp_n * wave_size
spills: {vgpr: 0, sgpr: 0}
grid_rule: channel_tiles_by_pixel_tiles

engine:
  name: hipkernel:Gfx950ConvFwd
  symbols: hipkernel.gfx950_conv_fwd
  knobs: [tile_k]
  defaults: {tile_k: 64, kernel_family: 0, direct_variant: none, block_w: 0, block_waves: 0}
  sdk_version: 1.0.0

# It claims the provider's engine, so what the loader compares must be just as the provider has it.
# Loaders name a scorer differently, so the two agree only if `provider` names the provider's loader.
descriptors:
  heuristics: auto
  ued: {id: 29423f05-8c7b-468a-930b-9e88ca7c99ee}
  kmd: {id: fb2104d3-bae8-40b7-9a6f-4f7bc7ced8c7, name: Gfx950ConvFwd variant fields}
  uhd: {id: bca15e6d-a06a-41d3-83d8-8d26ccefa7ff, name: Gfx950ConvFwd selector}
  umd: {id: 3aa9f90a-4080-473d-b08a-65d3acc3b05f, name: "kernel dtype matches the graph's dtype"}
  fields:  # of the engine's direct kernels, of which there are none here
    kernel_family: {value: 0}
    direct_variant: {value: none}
    block_w: {value: 0}
    block_waves: {value: 0}
