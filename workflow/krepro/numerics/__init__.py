"""Run a kernel's own LLVM IR on the CPU, and compare its results with a reference.

It is an action of the worker's. `translate` turns the IR into a host module, `runtime.c` stands in for the
GPU's waves and intrinsics, `memory` guards every buffer, and `driver` judges a case.
"""
