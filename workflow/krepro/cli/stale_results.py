"""Invalidate the result file of an earlier run, so that nobody takes it for this run's result."""

import argparse
import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from krepro.cli.output import warn_of_quarantined
from krepro.formats.amdgpu import TARGETS, processor_of
from krepro.model.filters import architectures
from krepro.model.shard_layout import ATTESTATIONS, STATEMENT_SUFFIX
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.reports import placeholder_page
from krepro.storage.files import is_stream, read_if_present, write_result
from krepro.workspace.quarantine import move_to_quarantine

_DEFAULT_REPORT = "build/report.html"
_SARIF_MARK = b'{"version": "2.1.0", "runs": [{"tool": {"driver": {"name": "krepro"'
_JUNIT_MARK = b'<testsuites name="krepro audit"'
_JUNIT_HEAD_BYTES = 100  # Only the XML declaration comes before the mark.


def delete_earlier_object(file: str | None, *, input_path: str | None = None) -> None:
    """Delete the object that a command is about to write, unless it is part of the command's input.

    A link is replaced, as compilers do, even if it dangles. Its target may be an entry of DVC's cache.
    """
    if not (file and os.path.lexists(file)) or is_stream(Path(file)):
        return
    if not (
        input_path and Path(os.path.realpath(file)).is_relative_to(os.path.realpath(input_path))
    ):
        Path(file).unlink()


def delete_earlier_list(file: str | None) -> None:
    """Delete a regular file that a command is about to write.

    A link's target stays, since a list has no mark that tells it from a file of the user's.
    """
    if file and not Path(file).is_symlink():
        _delete_file_or_target(file)


def delete_earlier_junit(file: str | None) -> None:
    """Delete the file that `--junit` names. A link's target is deleted only if krepro wrote it."""
    if file and (not Path(file).is_symlink() or _is_our_junit(file)):
        _delete_file_or_target(file)


def delete_earlier_sarif(file: str) -> None:
    """Delete a SARIF log that krepro wrote. Any other file may be an input that was misplaced."""
    if (read_if_present(Path(file)) or b"").startswith(_SARIF_MARK):
        _delete_file_or_target(file)


def _is_our_junit(file: str) -> bool:
    return _JUNIT_MARK in (read_if_present(Path(file)) or b"")[:_JUNIT_HEAD_BYTES]


def _delete_file_or_target(file: str) -> None:
    """Delete a regular file. A link stays, and the result is later written through it."""
    if Path(file).is_file() and not is_stream(Path(file)):
        Path(file).resolve().unlink()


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
            delete_earlier_sarif(arguments.sarif)
        if arguments.junit and _is_our_junit(arguments.junit):
            _delete_file_or_target(arguments.junit)
