"""Help with other people's packages, for a builder that imports their kernels."""

import importlib.util
import sys


def skip_init(package: str) -> None:
    """Make a package and those above it importable without running their `__init__.py` files.

    That is for one whose kernels need none of the ROCm install that it looks for at the start.
    """
    parent, _, last = package.rpartition(".")
    if parent:
        skip_init(parent)
    if package in sys.modules:
        return
    spec = importlib.util.find_spec(package)
    if spec is None or spec.submodule_search_locations is None:
        raise ModuleNotFoundError(f"no package {package!r}; add its folder to import_path")
    sys.modules[package] = importlib.util.module_from_spec(spec)
    if parent:
        setattr(sys.modules[parent], last, sys.modules[package])
