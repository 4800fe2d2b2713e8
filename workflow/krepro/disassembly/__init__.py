"""Read the machine code of an object for people: list it, compare it, and find its source lines.

The functions that take an `Llvm` run in a child process; see `toolchain/llvm_process.py`.
"""
