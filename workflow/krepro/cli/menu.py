"""A list of commands under headings, each with an example, as `--help` shows it."""

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

Handler = Callable[[Namespace], int]

_SUMMARY_COLUMN = 18


class _Formatter(argparse.RawDescriptionHelpFormatter):
    """A help formatter that leaves out argparse's own list of commands."""

    def _format_action(self, action: argparse.Action) -> str:
        if isinstance(action, argparse._SubParsersAction):
            return ""
        return super()._format_action(action)


class Menu:
    """The commands of `krepro`, or the subcommands of a command such as `toolchain`."""

    def __init__(self, parser: ArgumentParser) -> None:
        self._parser = parser
        self._subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
        parser.formatter_class = _Formatter

    def add_heading(self, title: str) -> None:
        """Start a new group of commands in the help."""
        self._add_help_lines("", f"{title}:")

    def add_help_entry(self, name: str, summary: str, example: str) -> None:
        """List a name in the help, without declaring a command."""
        self._add_help_lines(
            f"  {name}".ljust(_SUMMARY_COLUMN) + summary, " " * _SUMMARY_COLUMN + f"  $ {example}"
        )

    def add_command(
        self, name: str, handler: Handler, summary: str, *, example: str, json: bool = True
    ) -> ArgumentParser:
        """Declare a command and return its parser. `example` is what follows the command's name."""
        parser = self.add_internal_command(name, handler, summary)
        command_line = f"{parser.prog} {example}".strip()
        parser.epilog = f"example:\n  $ {command_line}"
        self.add_help_entry(name, summary, command_line)
        if json:
            parser.add_argument("--json", action="store_true", help="print one JSON object")
        return parser

    def add_internal_command(self, name: str, handler: Handler, summary: str) -> ArgumentParser:
        """Declare a command that only krepro's own rules or CMake module run. No help lists it."""
        parser = self._subparsers.add_parser(name, description=summary, formatter_class=_Formatter)
        parser.set_defaults(handler=handler)
        return parser

    def add_submenu(self, name: str, summary: str, *, example: str | None) -> "Menu":
        """Declare a command that has subcommands. The help lists it only if it has an example."""
        parser = self._subparsers.add_parser(name, description=summary)
        if example:
            self.add_help_entry(name, summary, f"{parser.prog} {example}")
        menu = Menu(parser)
        menu.add_heading("commands")
        return menu

    def _add_help_lines(self, *lines: str) -> None:
        self._parser.description = "\n".join([self._parser.description or "", *lines])
