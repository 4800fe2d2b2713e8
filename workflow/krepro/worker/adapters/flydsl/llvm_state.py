"""Track LLVM's global options as a builder sets them.

FlyDSL compiles during a launcher's call, with the options that are in effect then. krepro compiles
after the builder has returned, when a `with llvm_options(...)` around that call has already ended. So
krepro has to restore the options of the call.
"""

import functools
import importlib
from collections.abc import Callable
from typing import Any

_SETTERS = ("set_llvm_option_bool", "set_llvm_option_int", "set_llvm_option_str")

Options = dict[str, Any]


class LlvmState:
    """Records each option's default and current value, by wrapping FlyDSL's setter functions."""

    def __init__(self) -> None:
        self._defaults: Options = {}
        self._values: Options = {}
        native = importlib.import_module("flydsl._mlir._mlir_libs._mlirDialectsFly")
        for name in _SETTERS:
            setattr(native, name, functools.partial(self._set_and_record, getattr(native, name)))

    def changed_options(self) -> Options:
        """Return the options that currently differ from their defaults."""
        return {
            name: value for name, value in self._values.items() if value != self._defaults[name]
        }

    def options_to_restore(self, earlier: Options) -> Options:
        """Return the options to set in order to restore an earlier result of `changed_options`."""
        wanted = self._defaults | earlier
        return {name: value for name, value in wanted.items() if value != self._values[name]}

    def _set_and_record(self, setter: Callable[[str, Any], Any], name: str, value: Any) -> Any:
        old = setter(name, value)
        self._defaults.setdefault(name, old)
        self._values[name] = value
        return old
