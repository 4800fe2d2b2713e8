"""The compile worker. It runs in the toolchain's environment, on the standard library alone.

A server imports the compiler once, forks for each op and target to import the kernel source, and
forks again for each object. No builder and no code generator ever runs in a process that is reused.
"""
