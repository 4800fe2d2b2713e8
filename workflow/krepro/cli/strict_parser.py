"""An argument parser that refuses what a script passes by mistake, such as an unset variable."""

import argparse
from collections.abc import Sequence
from typing import Any

from krepro.errors import KreproError
from krepro.formats.urls import is_url

_PATH_METAVARS = ("FILE", "DIR", "PATH", "PREFIX", "OUT", "PUBLIC.pem", "PRIVATE.pem")


class StrictParser(argparse.ArgumentParser):
    """An argument parser that takes no abbreviation, no empty value, and no URL for a path.

    After a bad value it parses on, and leaves the error in the result's `value_error`. The caller
    can then honour `--json` and `--log` when it reports that error.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, _Store)
        self.register("action", "append", _Append)
        self.register("action", "store_once", _StoreOnce)


class _Store(argparse.Action):
    """An action that validates a value, and stores it."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        try:
            for value in values if isinstance(values, list) else [values]:
                if isinstance(value, str):
                    self._validate(value)
            setattr(namespace, self.dest, self._combine(getattr(namespace, self.dest), values))
        except KreproError as error:
            namespace.value_error = error

    def _combine(self, earlier: Any, value: Any) -> Any:
        """Return what to store, given the flag's earlier value and its new one."""
        return value

    def _validate(self, value: str) -> None:
        separators = " \t\r\n,;" if self.metavar == "NAMES" else None
        if not value.strip(separators):
            raise self._error("is empty; give it a value, or leave it out")
        if self.metavar in _PATH_METAVARS and is_url(value):
            raise self._error("takes a path on this machine, and not a URL")

    def _error(self, message: str) -> KreproError:
        name = max(self.option_strings, key=len, default=self.metavar or self.dest)
        return KreproError(f"{name} {message}")


class _Append(_Store):
    """An action that collects the values of a repeated flag."""

    def _combine(self, earlier: Any, value: Any) -> Any:
        return [*earlier, value]


class _StoreOnce(_Store):
    """An action that refuses a second value, which would leave the first one unchecked."""

    def _combine(self, earlier: Any, value: Any) -> Any:
        if earlier not in (None, value):
            raise self._error("takes one value; run the command once for each")
        return value
