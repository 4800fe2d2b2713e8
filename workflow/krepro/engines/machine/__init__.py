"""The engine that executes a stored object's machine code.

LLVM's `disassembler` turns it into text. `instructions/` lowers that to a few kinds of step, and the
interpreter in `native/` runs those.
"""
