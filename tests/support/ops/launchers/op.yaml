producer: flydsl
source: kernel.py
builder: build
reference: reference.py
targets: [gfx942]
name: "{way}"
instances:
  - {way: [arithmetic, condition, loop, two, then_fails, grid_dim]}
