producer: hip
source: saxpy.hip
include_path: [include]  # no other folder is searched, the host's least of all
targets: [gfx942, gfx12-generic]
name: "saxpy_t{THREADS}"
instances:
  - {THREADS: [64, 256]}  # each field is a macro
