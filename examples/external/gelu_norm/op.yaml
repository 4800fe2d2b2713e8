# This op needs the HIP SDK: run `krepro toolchain lock --hip` once.
producer: hip
source: gelu_norm.hip
kernel: "ops::gelu_norm<{T}, {THREADS}>"  # the template to instantiate for each row
reference: reference.py
targets: [gfx942, gfx12-generic]
name: "gelu_norm_{dtype}"
instances:
  - {dtype: f16, T: __half, THREADS: 128}
  - {dtype: bf16, T: __hip_bfloat16, THREADS: 128}
kernels:
  - symbol: gelu_norm
    arguments: {x: ptr, y: ptr, columns: i32, epsilon: f32}
    host: {rows: i32}
    grid: rows
    block: THREADS
