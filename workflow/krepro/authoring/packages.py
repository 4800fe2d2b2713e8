"""Helpers for a builder that imports its kernels from a third-party package."""

import importlib.util
import sys


def skip_init(package: str) -> None:
    """Make a package and its parents importable without running their `__init__.py` files.

    Prefer the key `skip_init` of op.yaml, which also fails a source that needs a skipped name.

    Use this for a package that looks for a ROCm installation when it is imported, although its
    kernels do not need one. Call it before the import:

        skip_init("aiter.ops.flydsl")

    The package's submodules can then be imported, but the names that the skipped files define do
    not exist. A package that is already imported stays as it is.

    Args:
        package: The dotted name of the package.

    Raises:
        ModuleNotFoundError: There is no such package on the op's `import_path`.
    """
    parent, _, child = package.rpartition(".")
    if parent:
        skip_init(parent)
    if package in sys.modules:
        return
    spec = importlib.util.find_spec(package)
    if spec is None or spec.submodule_search_locations is None:
        raise ModuleNotFoundError(f"no package {package!r}; add its folder to import_path")
    sys.modules[package] = importlib.util.module_from_spec(spec)
    if parent:
        setattr(sys.modules[parent], child, sys.modules[package])
