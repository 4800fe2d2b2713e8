"""How results reach people and programs."""

import json
import shlex
import sys
from collections.abc import Sequence
from typing import TextIO

from krepro.common import Json
from krepro.model.finding import Finding, errors_in
from krepro.operations.displace import DISPLACED
from krepro.reports.wording import plural, printable

JSON_VERSION = 1
_DISPLACED_NAMED = 20
_PULL, _REGEN = "dvc pull ", "snakemake regen --config "


def print_json(document: Json) -> None:
    print(json.dumps({"version": JSON_VERSION, **document}, indent=2))


def merged_repairs(findings: Sequence[Finding]) -> list[str]:
    """The findings' repairs, with the pulls and the regenerations each made one command."""
    pointers: dict[str, None] = {}
    settings: dict[str, dict[str, None]] = {}
    others: dict[str, None] = {}
    for repair in (finding.repair for finding in findings):
        if repair.startswith(_PULL) and "--force" not in repair:
            pointers |= dict.fromkeys(shlex.split(repair)[2:])
        elif repair.startswith(_REGEN) and "fresh=" not in repair:
            for key, _, value in (word.partition("=") for word in repair.split()[3:]):
                settings.setdefault(key, {})[value] = None
        else:
            others[repair] = None
    merged = [_PULL + shlex.join(pointers)] if pointers else []
    if settings and not others.keys() & {"snakemake", "snakemake regen"}:
        merged.append(
            _REGEN + " ".join(f"{key}={','.join(names)}" for key, names in settings.items())
        )
    return merged + list(others)


def print_findings(findings: Sequence[Finding], file: TextIO | None = None) -> None:
    for finding in findings:
        advice = f"; {finding.repair}" if finding.severity == "warning" else ""
        print(printable(f"{finding}{advice}"), file=file)
    if errors := errors_in(findings):
        print("\nTo repair, from the workspace's root:", file=file)
        for repair in merged_repairs(errors):
            print(f"  {printable(repair)}", file=file)


def print_displaced(paths: Sequence[str]) -> None:
    lines = [f"moved {path} to {DISPLACED}/" for path in paths[:_DISPLACED_NAMED]]
    if len(paths) > _DISPLACED_NAMED:
        lines.append(f"moved {len(paths) - _DISPLACED_NAMED} more files there too")
    for line in lines:
        print(f"warning: {printable(line)}, as krepro cannot make that again", file=sys.stderr)


def conclude(as_json: bool, findings: Sequence[Finding], summary: str, **facts: object) -> int:
    """Print a check's result, and return its exit code. `summary` is for when it passed."""
    errors = errors_in(findings)
    if as_json:
        print_json({"ok": not errors, **facts, "findings": [each.to_json() for each in findings]})
    else:
        print_findings(findings)
        print(f"{plural(len(errors), 'finding')}" if errors else summary)
    sys.stdout.flush()
    return 1 if errors else 0
