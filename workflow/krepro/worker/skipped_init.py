"""Load a package without running its `__init__.py`, for the key `skip_init` of op.yaml."""

import ast
import importlib.util
import io
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import NoReturn

from krepro.worker.errors import BuildError


class SkippedPackages:
    """The packages whose `__init__.py` a compile does not run.

    The names that such a file defines do not exist. A source that has a fallback for a missing name
    would silently become another kernel, so asking for one fails the object, even if it is caught.
    """

    def __init__(self, is_op_source: Callable[[str], bool]) -> None:
        self._is_op_source = is_op_source
        self.has_init: dict[str, bool] = {}  # by the name of each loaded package
        self._first_error: str | None = None

    def load(self, spec: ModuleSpec) -> None:
        """Put a package into `sys.modules` and into its parent, with no code run."""
        package = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        parent, _, child = spec.name.rpartition(".")
        if parent:
            setattr(sys.modules[parent], child, package)
        self.has_init[spec.name] = spec.origin is not None
        if spec.origin is None:
            return
        # Reading the file makes it an input, so the lock says exactly what was skipped.
        with io.open_code(spec.origin) as file:
            content = file.read()
        if _has_code(content):
            vars(package)["__getattr__"] = lambda name: self._refuse(spec.name, content, name)

    def require_effect(self, package: str) -> None:
        """Raise BuildError if neither a loaded package nor any of its parents has a file to skip."""
        on_the_way = [name for name in self.has_init if f"{package}.".startswith(f"{name}.")]
        if not any(self.has_init[name] for name in on_the_way):
            raise BuildError(f"skip_init: {package} has no __init__.py to skip; remove it")

    def require_no_name_missed(self) -> None:
        """Raise BuildError if the op's code has asked for a name that a skipped file may define."""
        if self._first_error:
            raise BuildError(self._first_error)

    def _refuse(self, package: str, content: bytes, name: str) -> NoReturn:
        """Raise the error for a name that a skipped package lacks."""
        caller = sys._getframe(2)
        file = caller.f_code.co_filename
        # Python asks for a submodule before it imports one, and during a circular import.
        is_for_import = file.startswith("<frozen importlib") or f"{package}.{name}" in sys.modules
        # Libraries probe modules for their own markers, but a compiler also asks for a kernel.
        is_marker = name.startswith("__") or not self._is_op_source(file)
        # Without `__all__`, `from package import *` would import nothing.
        is_unrelated = is_marker and name != "__all__" and name.encode() not in content
        if is_for_import or is_unrelated:
            raise AttributeError(f"{package} has no {name!r}, as skip_init skips its __init__.py")
        place = "a kernel"
        if self._is_op_source(file):
            place = f"{os.path.relpath(file)}:{caller.f_lineno}"
        parent = package.rpartition(".")[0]
        repair = f"name only {parent} there" if parent else "remove it from there"
        message = (
            f"{place} needs {package}.{name}, but `skip_init` in op.yaml skips the __init__.py "
            f"of {package}; {repair}, or import the name from the module that defines it"
        )
        self._first_error = self._first_error or message
        raise BuildError(message)


def _has_code(content: bytes) -> bool:
    """Return whether a Python file holds more than comments and a docstring."""
    try:
        module = ast.parse(content)
    except (SyntaxError, ValueError):
        return True
    return len(module.body) > (ast.get_docstring(module) is not None)
