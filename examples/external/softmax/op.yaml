producer: triton
source: kernel.py
kernel: softmax
reference: reference.py
toolchain: {lock: external/softmax/triton.lock}  # only a workspace with this op installs Triton
targets: [gfx942, gfx950]
name: "softmax_{dtype}_w{WIDTH}"
signature: {x: "*{dtype}:16", y: "*{dtype}:16", columns: i32, row_stride: i64}
instances:
  - {dtype: [fp16, bf16], WIDTH: 1024, num_warps: 4}
  - {dtype: [fp16, bf16], WIDTH: 8192, num_warps: 8}
kernels:
  - symbol: softmax
    host: {rows: i32}
    grid: rows
