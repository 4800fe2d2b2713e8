"""Withdraw what an earlier run left in a command's result file, so that it cannot pass for this run's."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path

from krepro.model.workspace import Workspace
from krepro.reports import void_page
from krepro.storage.files import read_if_present, write_atomically

_USUAL_PAGE = "build/report.html"
_JUNIT_MARK = b'<testsuites name="krepro audit"'


def page_path(out: str | None) -> Path:
    if out:
        return Path(out).resolve()
    return (Workspace.root_above(Path.cwd()) or Path.cwd()) / _USUAL_PAGE


def withdraw_page(path: Path, cause: str) -> None:
    if void_page.is_a_report(read_if_present(path) or b""):
        write_atomically(path, void_page.page(cause))


def withdraw_file(result: str | None, *, given: str | None = None) -> None:
    """Delete the file that the command is about to write, unless it is what the command was `given`."""
    if result is None or not Path(result).is_file():
        return
    if not (given and Path(result).resolve().is_relative_to(Path(given).resolve())):
        Path(result).unlink()


def withdraw_after_bad_usage(argv: Sequence[str]) -> None:
    """The flags may not mean what they seem to, so only a file that krepro wrote is touched."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--log", nargs="?")
    parser.add_argument("--junit", nargs="?")
    parser.add_argument("--out", "--output", nargs="?")
    with contextlib.suppress(OSError):
        found, words = parser.parse_known_args(argv)
        if words[:1] == ["report"]:
            withdraw_page(page_path(found.out), "The command line was wrong.")
        if found.junit and _JUNIT_MARK in (read_if_present(Path(found.junit)) or b""):
            withdraw_file(found.junit)
