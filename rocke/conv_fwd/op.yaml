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
spills: {vgpr: 0, sgpr: 0}
grid_rule: channel_tiles_by_pixel_tiles

engine:
  name: hipkernel:Gfx950ConvFwd
  symbols: hipkernel.gfx950_conv_fwd
  knobs: [tile_k]
  defaults: {tile_k: 64}
  sdk_version: 1.0.0
