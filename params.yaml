version: 1

roots: [flydsl, rocke, external]

license: MIT  # of your own kernels, for the SBOM of a release

toolchain:
  lock: workflow/envs/toolchain.lock
  rocke_backend: clang  # or comgr, with its library under `comgr`

descriptors:
  version: 3
  heuristics: portable  # or auto: bind each op's native scorer, if `provider` names one loader

provider: portable  # for every loader that reads kpack sources; or one of: heuristic, adapter, slots

pack:
  architectures: []  # empty: all that the ops serve
  archive: hip_kernel_provider  # give it another name to install beside the provider's own packer
  format: 1
  zstd: 1.6.0
