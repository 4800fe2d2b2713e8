"""Invalidate the result file of an earlier run, so that nobody takes it for this run's result."""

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
from krepro.storage.files import read_if_present, write_result
from krepro.workspace.quarantine import move_to_quarantine

_DEFAULT_REPORT = "build/report.html"
_SARIF_MARK = b'{"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "krepro"'
_JUNIT_MARK = b'<testsuites name="krepro audit"'


def delete_result(file: str | None, *, input_path: str | None = None) -> None:
    """Delete the file that a command is about to write, unless it is part of the command's input."""
    if not (file and Path(file).is_file()):
        return
    if input_path and Path(file).resolve().is_relative_to(Path(input_path).resolve()):
        return
    if Path(file).is_symlink():  # It may be /dev/stdout.
        Path(file).write_bytes(b"")
    else:
        Path(file).unlink()


def delete_sarif(file: str) -> None:
    """Delete a SARIF log that krepro wrote. Any other file may be an input that was misplaced."""
    if (read_if_present(Path(file)) or b"").startswith(_SARIF_MARK):
        delete_result(file)


def report_path(out: str | None) -> Path:
    """Return where `krepro report` writes its page, given the value of `--out`."""
    if out:
        return Path(out).parent.resolve() / Path(out).name
    return (Workspace.find_root(Path.cwd()) or Path.cwd()) / _DEFAULT_REPORT


def invalidate_report(path: Path, cause: str) -> None:
    """Replace an earlier report by a page that says why there is no verdict."""
    if placeholder_page.is_a_report(read_if_present(path) or b""):
        write_result(path, placeholder_page.page(cause))


def quarantine_statements(arguments: argparse.Namespace) -> None:
    """Move the selected architectures' attestations to the quarantine.

    They are not deleted, since only the holder of the key could sign them again.
    """
    root = Workspace.find_root(Path.cwd())
    if root is None:
        return
    folder = Path(arguments.attestations or root / ATTESTATIONS)
    paths = sorted(folder.glob(f"*{STATEMENT_SUFFIX}"))
    names = split_names(*filter(None, [*arguments.arch, *arguments.targets]))
    if names:
        arches = architectures(name for name in names if processor_of(name) in TARGETS)
        paths = [path for path in paths if path.name.partition(".")[0] in arches]
    for path in paths:
        move_to_quarantine(root, path, f"{ATTESTATIONS}/{path.name}")
    warn_of_quarantined([f"{arguments.attestations or ATTESTATIONS}/{path.name}" for path in paths])


def invalidate_after_usage_error(argv: Sequence[str]) -> None:
    """Invalidate the results that a command line names, although it could not be parsed.

    The flags may not mean what they seem to, so only a file that krepro wrote is touched.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in ("--log", "--junit", "--attestations", "--out", "--sarif"):
        parser.add_argument(flag, nargs="?")
    for flag in ("--arch", "--targets"):
        parser.add_argument(flag, nargs="?", action="append", default=[])
    with contextlib.suppress(OSError):
        arguments, other_words = parser.parse_known_args(argv)
        if other_words[:1] == ["report"]:
            invalidate_report(report_path(arguments.out), "The command line was wrong.")
        if other_words[:1] == ["attest"]:
            quarantine_statements(arguments)
        if arguments.sarif:
            delete_sarif(arguments.sarif)
        if arguments.junit and _JUNIT_MARK in (read_if_present(Path(arguments.junit)) or b""):
            delete_result(arguments.junit)
