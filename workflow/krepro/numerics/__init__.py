"""Run a kernel's own LLVM IR on the CPU, and compare its results with a reference.

It runs inside a worker. `translate` turns the IR into a host module, `runtime.c` stands in for the
GPU's waves and intrinsics, `memory` guards every buffer, and `run` judges a case.
"""
