"""Withdraw what an earlier run left in a command's result file, so that it cannot pass for this run's."""

import argparse
import contextlib
from collections.abc import Sequence
from pathlib import Path

from krepro.cli.output import warn_of_quarantined
from krepro.formats.amdgpu import TARGETS, processor_of
from krepro.model.filters import architectures
from krepro.model.shard_layout import ATTESTATIONS, STATEMENT_SUFFIX
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.reports import placeholder_page
from krepro.storage.files import read_if_present, write_atomically
from krepro.workspace.quarantine import move_to_quarantine

_USUAL_PAGE = "build/report.html"
_JUNIT_MARK = b'<testsuites name="krepro audit"'


def withdraw_before_the_run(arguments: argparse.Namespace) -> None:
    """It comes first, so that the result is gone however the command ends."""
    if arguments.handler == "report.report":
        withdraw_page(page_path(arguments.out), "It is still being made, or it ended early.")
    for flag in ("junit", "output", "list"):
        _delete(getattr(arguments, flag, None), given=getattr(arguments, "what", None))


def withdraw_after_bad_usage(argv: Sequence[str]) -> None:
    """The flags may not mean what they seem to, so only a file that krepro wrote is touched."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in ("--log", "--junit", "--attestations", "--out"):
        parser.add_argument(flag, nargs="?")
    for flag in ("--arch", "--targets"):
        parser.add_argument(flag, nargs="?", action="append", default=[])
    with contextlib.suppress(OSError):
        found, words = parser.parse_known_args(argv)
        if words[:1] == ["report"]:
            withdraw_page(page_path(found.out), "The command line was wrong.")
        if words[:1] == ["attest"]:
            withdraw_statements(found)
        if found.junit and _JUNIT_MARK in (read_if_present(Path(found.junit)) or b""):
            _delete(found.junit)


def page_path(out: str | None) -> Path:
    if out:
        return Path(out).resolve()
    return (Workspace.root_above(Path.cwd()) or Path.cwd()) / _USUAL_PAGE


def withdraw_page(path: Path, cause: str) -> None:
    if placeholder_page.is_a_report(read_if_present(path) or b""):
        write_atomically(path, placeholder_page.page(cause))


def withdraw_statements(arguments: argparse.Namespace) -> None:
    """Quarantine those of the selected architectures. Only the holder of a key could sign them again."""
    root, folder = Workspace.root_above(Path.cwd()), arguments.attestations
    if root is None:
        return
    names = split_names(*filter(None, [*arguments.arch, *arguments.targets]))
    arches = architectures(name for name in names if processor_of(name) in TARGETS)
    paths = sorted(Path(folder or root / ATTESTATIONS).glob(f"*{STATEMENT_SUFFIX}"))
    paths = [path for path in paths if not names or path.name.partition(".")[0] in arches]
    for path in paths:
        move_to_quarantine(root, path, f"{ATTESTATIONS}/{path.name}")
    warn_of_quarantined([f"{folder or ATTESTATIONS}/{path.name}" for path in paths])


def _delete(result: str | None, *, given: str | None = None) -> None:
    """Delete the file that the command is about to write, unless it is what the command was `given`."""
    if not (result and Path(result).is_file()):
        return
    if not (given and Path(result).resolve().is_relative_to(Path(given).resolve())):
        Path(result).unlink()
