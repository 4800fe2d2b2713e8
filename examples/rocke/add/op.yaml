# A starter op whose builder returns LLVM IR. With toolchain.rocke set, it could return a KernelDef.
producer: rocke
source: kernel.py
builder: build_add
reference: reference.py
targets: [gfx942, gfx950]
name: "add_t{threads}"
instances:
  - {threads: [64, 256]}
