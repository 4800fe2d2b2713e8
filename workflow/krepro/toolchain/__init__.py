"""The pinned compilers: their lock, their environment, and the worker that runs inside it."""
