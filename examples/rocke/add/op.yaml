# A starter op whose builder returns LLVM IR. With toolchain.rocke set, it could return a KernelDef.
producer: rocke
source: kernel.py
builder: build_add
reference: reference.py
targets: [gfx942, gfx950]
name: "add_t{threads}"
instances:
  - {threads: [64, 256]}
kernels:  # LLVM IR does not say how to launch it
  - symbol: add
    arguments: {a: ptr, b: ptr, total: ptr, n: u32}
    grid: cdiv(n, threads)
    block: threads
