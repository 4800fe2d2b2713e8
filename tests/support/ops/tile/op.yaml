producer: rocke
source: kernel.py
builder: build_tile
targets: [gfx942, gfx90a]
name: "tile_{steps}"
instances:
  - {steps: [4, 8, 12]}
