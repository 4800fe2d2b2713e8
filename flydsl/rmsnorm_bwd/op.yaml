producer: flydsl
source: kernel.py
builder: build
import_path: [..]
reference: reference.py
targets: [gfx90a, gfx942, gfx950, gfx11-generic, gfx12-generic]

name: "rmsnorm_bwd_{dtype}_ngeneric_nmax{n_max}{scale_f32}"
labels:
  scale_f32: {0: "", 1: _f32scale1}

defaults: {dtype: [bf16, f16], N: null, scale_f32: [0, 1]}
instances:
  - name: "rmsnorm_bwd_{dtype}_n{N}{scale_f32}"
    N: [1536, 2048, 2560, 3072, 3584, 4096, 5120, 6144, 7168, 8192, 12288, 16384]
    priority: 100
  # Of the run-time widths, the tightest bound that fits is the fastest.
  - {n_max: 1024, priority: 30}
  - {n_max: 8192, priority: 20}
  - {n_max: 16384, priority: 10}
  - {n_max: 1024, priority: 30, dtype: f32, scale_f32: 0}
  - {n_max: 8192, priority: 20, dtype: f32, scale_f32: 0}
  - {n_max: 16384, priority: 10, dtype: f32, scale_f32: 0}

kernels:
  - symbol: rmsnorm_bwd_partial_kernel_0
    arguments:
      x: ptr
      x_layout: &matrix {rows: i32, columns: i32, row_stride: i64}
      gamma: ptr
      gamma_layout: &vector {length: i32}
      dy: ptr
      dy_layout: *matrix
      dy_again: ptr
      dy_again_layout: *matrix
      rstd: ptr
      rstd_layout: *vector
      dx: ptr
      dx_layout: *matrix
      workspace: ptr
      workspace_layout: *matrix
      rows: i32
  - symbol: rmsnorm_bwd_dweight_reduce_kernel_1
    role: reduce
    arguments: {workspace: ptr, workspace_layout: *matrix, dgamma: ptr, dgamma_layout: *vector}
spills:
  vgpr: 5
  sgpr: 0
  reason: on CDNA, the widest run-time bound with an f32 gamma keeps a little more than 256 registers live
grid_rule: one_block_per_workspace_row
