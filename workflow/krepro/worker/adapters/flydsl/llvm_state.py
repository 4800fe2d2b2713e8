"""Follow LLVM's global options as a builder sets them.

FlyDSL compiles in a launcher's call, under whatever options hold just then. krepro compiles after
the builder has returned, when a `with llvm_options(...)` around that call has ended.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

_SETTERS = ("set_llvm_option_bool", "set_llvm_option_int", "set_llvm_option_str")

Options = dict[str, Any]


class LlvmState:
    """Wraps the functions through which FlyDSL sets an option."""

    def __init__(self) -> None:
        self._defaults: Options = {}
        self._values: Options = {}
        native = importlib.import_module("flydsl._mlir._mlir_libs._mlirDialectsFly")
        for name in _SETTERS:
            setattr(native, name, functools.partial(self._set, getattr(native, name)))

    def changed(self) -> Options:
        """Return the options that differ from their defaults now."""
        return {
            name: value for name, value in self._values.items() if value != self._defaults[name]
        }

    def to_return_to(self, earlier: Options) -> Options:
        """Return what has to be set to get the state of which `changed` gave `earlier`."""
        wanted = self._defaults | earlier
        return {name: value for name, value in wanted.items() if value != self._values[name]}

    def _set(self, plain: Callable[[str, Any], Any], name: str, value: Any) -> Any:
        old = plain(name, value)
        self._defaults.setdefault(name, old)
        self._values[name] = value
        return old
