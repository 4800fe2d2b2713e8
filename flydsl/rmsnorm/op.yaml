producer: flydsl
source: kernel.py
builder: build
import_path: [..]
reference: reference.py
targets: [gfx90a, gfx942, gfx950, gfx11-generic, gfx12-generic]

name: "rmsnorm_{dtype}_n{N}_bt{block_threads}{scale_f32}{store_rstd}"
labels:
  N: {null: generic}
  scale_f32: {0: "", 1: _f32scale1}
  store_rstd: {0: "", 1: _rstd1}

defaults: {block_threads: 256, scale_f32: [0, 1], store_rstd: [0, 1]}
instances:
  - dtype: [bf16, f16]
    N: [2560, 3072, 3584, 4096, 5120, 6144, 7168, 8192, 12288, 16384]
    priority: 100
  - {dtype: [bf16, f16], N: null, priority: 10}
  - {dtype: f32, N: null, scale_f32: 0, priority: 10}

kernels:
  - symbol: rmsnorm_kernel_0
    arguments:
      x: ptr
      x_layout: &matrix {rows: i32, columns: i32, row_stride: i64}
      gamma: ptr
      gamma_layout: &vector {length: i32}
      rstd: ptr
      rstd_layout: *vector
      y: ptr
      y_layout: *matrix
      epsilon: f32
spills: {vgpr: 0, sgpr: 0}
grid_rule: one_block_per_row

engine:
  knobs: [block_threads]
  defaults: {block_threads: 256}
  sdk_version: 1.2.0
