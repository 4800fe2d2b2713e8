version: 1

roots: [flydsl, rocke, external]

toolchain:
  lock: workflow/envs/toolchain.lock
  rocke_backend: clang  # or comgr, with its library under `comgr`

descriptors:
  version: 2
  heuristics: portable  # or a, b: the scorer in the older or the newer loader's dialect

pack:
  architectures: []  # empty: all that the ops serve
  archive: hip_kernel_provider  # give it another name to install beside the provider's own packer
  format: 1
  zstd: 1.6.0
