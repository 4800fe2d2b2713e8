producer: flydsl
source: kernel.py
builder: build
reference: reference.py
targets: [gfx942]
name: "n{n}_t{threads}"
instances: [{n: [300, 512], threads: [64, 128], priority: 10}]
engine: {knobs: [threads]}
ship: all
