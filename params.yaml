version: 1

roots: [flydsl, rocke, external]

toolchain:
  lock: workflow/envs/toolchain.lock
  rocke_backend: clang  # or comgr, with its library under `comgr`

descriptors:
  heuristics: portable  # or a, b: the scorer in the older or the newer loader's dialect

pack:
  architectures: []  # empty: all that the ops serve
  format: 1
  zstd: 1.6.0
