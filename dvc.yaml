# No stage depends on a tracked folder: DVC would adopt a damaged one into its pointer.
# The gate verifies them all, and the later stages depend on its index.
# Outputs stay out of the cache, or a plain `dvc pull` would look for them on the remote.
# Every stage always runs, as DVC judges by size and mtime. Each rewrites only what differs.
stages:
  gate:
    cmd: krepro gate
    always_changed: true
    outs:
      - build/index.json: {cache: false, persist: true}
  descriptors:
    cmd: krepro descriptors
    always_changed: true
    deps:
      - build/index.json
    outs:
      - build/descriptors: {cache: false, persist: true}
  pack:
    cmd: krepro pack
    always_changed: true
    deps:
      - build/index.json
      - build/descriptors
    outs:
      - build/install: {cache: false, persist: true}
  check_shards:
    cmd: krepro check-shards
    always_changed: true
    deps:
      - build/install
