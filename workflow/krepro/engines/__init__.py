"""Run an object's kernels on the CPU or a GPU. This package runs inside a worker."""
