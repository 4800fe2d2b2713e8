producer: rocke
source: implicit_gemm.py
builder: build
import_path: [../conv_fwd]
reference: reference.py
targets: [gfx950]

name: "conv_fwd_dynamic_{dtype}_t{tile_m}x{tile_n}x{tile_k}_v{vector_size_a}x{vector_size_b}x{vector_size_c}"
defaults: {dtype: [fp16, bf16], tile_m: 64, tile_n: 64}
instances:
  - {tile_k: 64, vector_size_a: 8, vector_size_b: 8, vector_size_c: 8, priority: 100}
  - {tile_m: 128, tile_n: 128, tile_k: 64, vector_size_a: 8, vector_size_b: 8, vector_size_c: 8, priority: 90}
  # For a network's first layer, which has three input channels.
  - {tile_k: 32, vector_size_a: 1, vector_size_b: 1, vector_size_c: 8, priority: 50}
  # For any number of channels.
  - {tile_k: 32, vector_size_a: 1, vector_size_b: 1, vector_size_c: 1, priority: 10}

kernels:
  - symbol: conv_fwd_dynamic
    arguments: {
      A: ptr, B: ptr, D: ptr, A_bytes: i32, B_bytes: i32, D_bytes: i32,
      p_N: i32, p_Hi: i32, p_Wi: i32, p_C: i32, p_K: i32, p_Y: i32, p_X: i32,
      p_sH: i32, p_sW: i32, p_pH: i32, p_pW: i32, p_dH: i32, p_dW: i32,
      p_groups: i32, p_Ho: i32, p_Wo: i32, p_cpg: i32, p_kpg: i32, p_K_gemm: i32, p_M: i32,
      p_A_stride_n: i32, p_A_stride_hi: i32, p_A_stride_wi: i32,
      p_B_stride_k: i32, p_B_stride_y: i32, p_B_stride_x: i32,
      p_D_stride_n: i32, p_D_stride_ho: i32, p_D_stride_wo: i32,
      p_magic_m_Ho_mult: i32, p_magic_m_Ho_shift: i32, p_magic_m_Wo_mult: i32, p_magic_m_Wo_shift: i32,
      p_magic_k_X_mult: i32, p_magic_k_X_shift: i32, p_magic_k_cpg_mult: i32, p_magic_k_cpg_shift: i32,
      p_num_pid_m: i32, p_num_pid_n: i32}
    grid: ["cdiv(p_kpg, tile_n)", "cdiv(p_M, tile_m)", p_groups]
    block: warp_m * warp_n * wave_size
spills: {vgpr: 0, sgpr: 0}
grid_rule: channel_tiles_by_pixel_tiles_by_groups

# The native code is that of the provider's hipkernel:Gfx950ConvFwdAot. The name is not, because a
# loader drops two engines that have one name and different descriptors.
engine:
  name: krepro:conv_fwd_dynamic
  symbols: hipkernel.gfx950_conv_fwd_aot
  sdk_version: 1.0.0

# The provider's matcher declines a kernel that lacks any of these fields.
descriptors:
  fields:
    layout: {value: NHWC}
    pipeline: {value: mem}
    epilogue: {value: cshuffle}
    grouped: {value: 1}
    group_merge: {value: 1}
    unroll_k: &unused {value: 0}
    async_dma: *unused
    async_chunk_a: *unused
    async_chunk_b: *unused
    # The rest describe the provider's direct kernels. These values say that this is not one.
    kernel_family: {value: 0}
    direct_variant: {value: none}
    atom: {value: none}
    iglp: {value: -1}
    split_c: {value: 1}
    filter_h: *unused
    filter_w: *unused
    stride_h: *unused
    stride_w: *unused
    pad_h: *unused
    pad_w: *unused
    dilation_h: *unused
    dilation_w: *unused
    block_w: *unused
    block_waves: *unused
    block_h: *unused
    unroll_rows: *unused
    block_q: *unused
    block_groups: *unused
    double_buffer: *unused
    cpg: *unused
    kpg: *unused
    tile_h: *unused
    tile_w: *unused
    tile_k_out: *unused
    ck: *unused
    waves_m: *unused
    waves_n: *unused
    swizzle_wgm: *unused
    waves_per_eu: *unused
    prefetch_rows: *unused
    w_fold: *unused
