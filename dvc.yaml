# Each stage depends on a stamp that the one before it writes, and no stamp's content ever changes.
# So dvc.lock stays as it is, and two branches never conflict in it. Nor does a stage depend on a
# tracked folder: DVC would adopt a damaged one into its pointer.
# Outputs stay out of the cache, or a plain `dvc pull` would look for them on the remote.
# Every stage always runs, as DVC judges by size and mtime. Each rewrites only what differs.
stages:
  gate:
    cmd: krepro gate
    always_changed: true
    outs:
      - build/gate.stamp: {cache: false, persist: true}
  descriptors:
    cmd: krepro descriptors
    always_changed: true
    deps:
      - build/gate.stamp
    outs:
      - build/descriptors/.krepro: {cache: false, persist: true}
  pack:
    cmd: krepro pack
    always_changed: true
    deps:
      - build/descriptors/.krepro
    outs:
      - build/install/lib/hipdnn_plugins/engines/arch_content/hip-kernel-provider/.hkp-packed.stamp:
          {cache: false, persist: true}
  check_shards:
    cmd: krepro check-shards
    always_changed: true
    deps:
      - build/install/lib/hipdnn_plugins/engines/arch_content/hip-kernel-provider/.hkp-packed.stamp
