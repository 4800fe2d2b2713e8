"""Run an object's kernels, and compare their results with a reference.

It is an action of the worker's. `driver` takes an object through its cases, and `trial` judges one
case. The `engines/` only launch: on an interpreter of the machine code, as LLVM IR, or on a GPU.
"""
