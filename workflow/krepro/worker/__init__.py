"""The process that runs in a toolchain's environment, and runs kernel sources and compilers.

Its server imports the compiler once, forks for each op and target to import the kernel source, and
forks again for each object. No builder and no code generator ever runs in a process that is reused.
"""
