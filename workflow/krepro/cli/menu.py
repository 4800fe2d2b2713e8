"""Commands under headings, each with an example, and the help that lists them so."""

import argparse
from argparse import ArgumentParser

_MARGIN = 18


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """Leaves out argparse's own list of commands."""

    def _format_action(self, action: argparse.Action) -> str:
        return (
            "" if isinstance(action, argparse._SubParsersAction) else super()._format_action(action)
        )


class Menu:
    """The commands of `krepro`, or of a command that has its own, such as `toolchain`."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._parser = parser
        self._subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
        parser.formatter_class = _Formatter

    def heading(self, title: str) -> None:
        self._list("", f"{title}:")

    def mention(self, name: str, summary: str, example: str) -> None:
        self._list(f"  {name}".ljust(_MARGIN) + summary, " " * _MARGIN + f"  $ {example}")

    def add(
        self, name: str, handler: str, summary: str, example: str, *, json: bool = True
    ) -> ArgumentParser:
        """`handler` is `module.function` within this package. `example` is the command's arguments."""
        parser = self._subparsers.add_parser(name, description=summary, formatter_class=_Formatter)
        line = f"{parser.prog} {example}".strip()
        parser.epilog = f"example:\n  $ {line}"
        self.mention(name, summary, line)
        parser.set_defaults(handler=handler)
        if json:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
        return parser

    def submenu(self, name: str, summary: str, example: str | None) -> "Menu":
        """Without an example, it is not listed."""
        parser = self._subparsers.add_parser(name, description=summary)
        if example:
            self.mention(name, summary, f"{parser.prog} {example}")
        menu = Menu(parser)
        menu.heading("commands")
        return menu

    def _list(self, *lines: str) -> None:
        self._parser.description = "\n".join([self._parser.description or "", *lines])
