"""How results reach people and programs."""

import json
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from krepro.common import Json
from krepro.model.finding import Finding, errors_in
from krepro.reports import findings as layout
from krepro.reports.wording import plural, printable

JSON_VERSION = 1
ERASE_LINE = "\x1b[K"
_MOST_NAMED_FILES = 20


def print_json(document: Json) -> None:
    print(json.dumps({"version": JSON_VERSION, **document}, indent=2))


def print_lines(lines: Iterable[str]) -> None:
    """One write, so that a reader such as `head` does not close the pipe half-way."""
    sys.stdout.write("".join(f"{printable(line)}\n" for line in lines))


def tell(*lines: str) -> None:
    """For progress and other remarks. One write, as several jobs may share the terminal."""
    if lines and has_a_terminal():
        os.write(sys.stderr.fileno(), ERASE_LINE.encode())  # a progress bar may be there
    sys.stderr.write("".join(f"{printable(line)}\n" for line in lines))
    sys.stderr.flush()


def has_a_terminal() -> bool:
    """One that can draw over a line."""
    return sys.stderr.isatty() and os.environ.get("TERM", "dumb") != "dumb"


def warn(messages: Iterable[str]) -> None:
    tell(*(f"warning: {message}" for message in messages))


def warn_of_quarantined(paths: Sequence[str]) -> None:
    if not paths:
        return
    from krepro.model.workspace import Workspace
    from krepro.workspace.quarantine import quarantine_folder

    root = Workspace.root_above(Path.cwd()) or Path.cwd()
    folder = Path(os.path.relpath(quarantine_folder(root.resolve()), root)).as_posix()
    moves = [f"moved {path} to {folder}/" for path in paths[:_MOST_NAMED_FILES]]
    if len(paths) > _MOST_NAMED_FILES:
        moves.append(f"moved {len(paths) - _MOST_NAMED_FILES} more files there too")
    warn(f"{move}, as krepro cannot make that again" for move in moves)


def facts_of(result: object) -> Json:
    """Return a result's fields for `conclude`, which takes the findings by themselves."""
    facts = {key: value for key, value in vars(result).items() if key != "findings"}
    if "quarantined" in facts:
        facts["displaced"] = facts.pop("quarantined")  # the key that programs read
    return facts


def conclude(as_json: bool, findings: Sequence[Finding], summary: str, **facts: object) -> int:
    """Print a check's result, and return its exit code. `summary` is for when it passed."""
    findings = list(dict.fromkeys(findings))  # those of an op come with each of its folders
    errors = errors_in(findings)
    if as_json:
        print_json({"ok": not errors, **facts, "findings": list(map(layout.as_json, findings))})
    else:
        print_lines(layout.as_lines(findings))
        print(plural(len(errors), "finding") if errors else summary)
    sys.stdout.flush()
    return 1 if errors else 0
