"""The process that runs kernel sources and compilers, inside a toolchain's Python environment.

`bootstrap` starts the `server`, which imports the compiler once. The server forks for each group
(one op and target) to import the kernel source, and that process forks again for each object. So no
builder and no code generator ever runs in a process that is reused.

| Modules | Job |
|---|---|
| `actions` | handle each request of a batch: validate a row, or compile it |
| `adapters/`, `tools` | drive each producer's compiler; run clang and LLD |
| `imports`, `builder`, `spec`, `definitions` | import an op's source, and call its builder with a row |
| `observation/` | record the files that a compile accesses, and hide the host from it |
| `isolation`, `home`, `shared_state` | keep one object's crash or leftovers from affecting the next |
| `heap` | spare each object's process most page faults of new memory |
| `redaction` | keep this machine's paths and secrets out of what is recorded |
| `terminal` | run in the foreground, for `krepro compile` |
"""
