"""The engine that executes a stored object's machine code on the CPU.

LLVM's disassembler turns the code into text. `instructions/` lowers each instruction to steps, of which
there are only a few kinds, and the interpreter in `native/` runs those steps.
"""
