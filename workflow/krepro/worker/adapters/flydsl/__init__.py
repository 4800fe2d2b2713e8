"""Compile FlyDSL kernels without a GPU and without ROCm.

`adapter` is the entry point. It runs the builder under `capture`, which intercepts each launcher just
before FlyDSL would compile it, while `llvm_state` tracks LLVM's options. `launches` then reads each
kernel's launch from the launcher's IR, with the help of `arguments` and `arithmetic`. `device_code`
merges the launchers' kernels into one module, which is compiled, and `locations` keeps this machine's
paths out of its debug information.

`releases` hides the differences between FlyDSL's releases, and `warmup` is a kernel that the server
compiles first. Only this package and `authoring/` use FlyDSL's private names.
"""
