"""Print results for people and for programs."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.common import Json
from krepro.reports.wording import plural, printable

if TYPE_CHECKING:
    from krepro.model.finding import Finding

JSON_VERSION = 1
ERASE_LINE = "\x1b[K"
_MOST_NAMED_FILES = 20


def print_json(document: Json) -> None:
    """Print the answer of `--json`, with the version of its format."""
    print(json.dumps({"version": JSON_VERSION, **document}, indent=2))


def print_lines(lines: Iterable[str]) -> None:
    """Print lines to stdout in one write, so that a reader such as `head` cannot cut in half-way."""
    sys.stdout.write("".join(f"{printable(line)}\n" for line in lines))


def print_status(*lines: str) -> None:
    """Print progress or remarks to stderr, in one write, since several jobs may share a terminal."""
    if lines and has_a_terminal():
        os.write(sys.stderr.fileno(), ERASE_LINE.encode())  # a progress bar may be on this line
    sys.stderr.write("".join(f"{printable(line)}\n" for line in lines))
    sys.stderr.flush()


def has_a_terminal() -> bool:
    """Return whether stderr is a terminal that can redraw a line."""
    return sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"


def warn(messages: Iterable[str]) -> None:
    """Print each message to stderr as a warning."""
    print_status(*(f"warning: {message}" for message in messages))


def warn_of_quarantined(paths: Sequence[str]) -> None:
    """Tell the user which files were moved to the quarantine, and where that is."""
    if not paths:
        return
    from krepro.model.workspace import Workspace
    from krepro.workspace.quarantine import quarantine_folder

    root = Workspace.find_root(Path.cwd()) or Path.cwd()
    folder = Path(os.path.relpath(quarantine_folder(root.resolve()), root)).as_posix()
    moves = [f"moved {path} to {folder}/" for path in paths[:_MOST_NAMED_FILES]]
    if len(paths) > _MOST_NAMED_FILES:
        moves.append(f"moved {len(paths) - _MOST_NAMED_FILES} more files there too")
    warn(f"{move}, as krepro cannot make that again" for move in moves)


def json_fields(result: object) -> Json:
    """Return a result's fields for `print_verdict`, which takes the findings separately."""
    fields = {key: value for key, value in vars(result).items() if key != "findings"}
    if "quarantined" in fields:
        fields["displaced"] = fields.pop("quarantined")  # the key that programs read
    return fields


def print_verdict(
    as_json: bool, findings: Sequence["Finding"], summary: str, **fields: object
) -> int:
    """Print a command's findings and its verdict, and return the exit code.

    `summary` is printed only if no finding is an error. `fields` appear only in the JSON.
    """
    from krepro.model.finding import errors_in
    from krepro.reports import findings as layout

    findings = list(dict.fromkeys(findings))  # an op's findings come once for each of its folders
    errors = errors_in(findings)
    if as_json:
        print_json({"ok": not errors, **fields, "findings": list(map(layout.as_json, findings))})
    else:
        print_lines(layout.as_lines(findings))
        print(plural(len(errors), "finding") if errors else summary)
    sys.stdout.flush()
    return 1 if errors else 0


def dormant_lines(ops: Iterable[str]) -> str:
    """Return a line for each op that has no object for the selected architectures."""
    return "".join(f"{op}: dormant, with nothing for these architectures\n" for op in ops)
