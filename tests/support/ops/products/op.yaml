producer: triton
source: kernel.py
kernel: product
reference: reference.py
toolchain: {lock: external/softmax/triton.lock}
targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1201, gfx1250]
name: "{kind}_{FORMAT}_{matrix_instr_nonkdim}"
signature: {a: "*{kind}:16", b: "*{kind}:16", a_scales: "*u8", b_scales: "*u8", c: "*fp32:16"}
defaults: {FORMAT: plain, matrix_instr_nonkdim: 16}
instances:
  - {kind: [fp16, i8]}
  - {kind: bf16, targets: [gfx90a, gfx942, gfx950, gfx1100, gfx1201]}
  - {kind: u8, FORMAT: e2m1, targets: [gfx1250]}
  - {kind: [fp16, i8, fp32], matrix_instr_nonkdim: 32, targets: [gfx942, gfx950]}
  - {kind: [fp8e4b8, fp8e5b16], targets: [gfx942]}
  - {kind: [fp8e4nv, fp8e5], targets: [gfx950, gfx1201]}
  - {kind: u8, FORMAT: [e4m3, e2m1], matrix_instr_nonkdim: [16, 32], targets: [gfx950]}
