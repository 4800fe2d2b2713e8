# A starter op. Copy this folder, or edit it, and run `snakemake`.
producer: flydsl
source: kernel.py
builder: build
reference: reference.py  # optional: what `krepro numerics` compares the kernel with
targets: [gfx942, gfx11-generic]
name: "scale_{dtype}_n{n}"
instances:
  - {dtype: [f16, f32], n: [1024, 2048]}  # lists expand to their product
