producer: hip
source: saxpy.hip
include_path: [include]  # no other folder is searched, the host's least of all
targets: [gfx942, gfx12-generic]
name: "saxpy_t{THREADS}"
instances:
  - {THREADS: [64, 256]}  # each field is a macro
kernels:
  - symbol: saxpy
    arguments: {x: ptr, y: ptr, a: f32, n: u32}
    grid: cdiv(n, THREADS)
    block: THREADS
