producer: flydsl
source: kernel.py
builder: build
targets: [gfx942, gfx12-generic]
name: "scale_{dtype}_n{n}"
instances:
  - {dtype: [f16, f32], n: 64}
