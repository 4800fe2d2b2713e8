"""Refuse the flag values that a script passes by mistake, such as that of an unset variable."""

import argparse
import re
from collections.abc import Sequence
from typing import Any

from krepro.errors import KreproError

_URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_PATHS = ("FILE", "DIR", "PATH", "PREFIX", "OUT", "PUBLIC.pem", "PRIVATE.pem")  # as metavars


class Parser(argparse.ArgumentParser):
    """An argument parser whose arguments take no empty value, and whose paths take no URL.

    It reads on after such a value, and leaves the error in the result's `value_error`.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.register("action", None, _Store)
        self.register("action", "append", _Append)
        self.register("action", "store_once", _StoreOnce)


class _Store(argparse.Action):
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
            setattr(namespace, self.dest, self._merged(getattr(namespace, self.dest), values))
        except KreproError as error:
            namespace.value_error = error

    def _merged(self, earlier: Any, value: Any) -> Any:
        return value

    def _validate(self, value: str) -> None:
        if not value.strip(" \t\r\n,;" if self.metavar == "NAMES" else None):
            raise self._error("is empty; give it a value, or leave it out")
        if self.metavar in _PATHS and _URL.match(value):
            raise self._error("takes a path on this machine, and not a URL")

    def _error(self, message: str) -> KreproError:
        name = (
            max(self.option_strings, key=len) if self.option_strings else self.metavar or self.dest
        )
        return KreproError(f"{name} {message}")


class _Append(_Store):
    def _merged(self, earlier: Any, value: Any) -> Any:
        return [*earlier, value]


class _StoreOnce(_Store):
    """For a flag whose first value would otherwise go unchecked."""

    def _merged(self, earlier: Any, value: Any) -> Any:
        if earlier not in (None, value):
            raise self._error("takes one value; run the command once for each")
        return value
