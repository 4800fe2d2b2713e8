producer: assembly
source: fill.s
reference: reference.py
targets: [gfx942, gfx950]
kernels:
  - symbol: fill
    arguments: {D: ptr, beta: f32}
    host: {elements: u32}  # the kernel is not told
    grid: elements // 64
    block: 64
