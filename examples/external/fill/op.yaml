producer: assembly
source: fill.s
targets: [gfx942, gfx950]
