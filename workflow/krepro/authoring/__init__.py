"""The API for kernel sources and references.

An op's Python files may import these modules, and no other part of krepro. They run in the
toolchain's environment.

- `flydsl` has placeholders for the arguments of a FlyDSL launcher.
- `llvm` has the result type of a rocKE builder that writes LLVM IR itself.
- `numerics` has the classes with which a reference describes its cases.
- `number_types` lists the element types of a reference's tensors.
- `packages` helps a builder to import kernels from third-party packages.
"""
