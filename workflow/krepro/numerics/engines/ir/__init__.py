"""The engine that runs a kernel's LLVM IR on the host.

`translate` turns the IR into a host module, and `runtime.c` stands in for the GPU's waves and intrinsics.
"""
