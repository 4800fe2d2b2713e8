"""Run the commands that a page of the manual shows, and compare their output with the page's.

A `console` block holds commands after `$ `, each followed by its output, in which `…` stands for any
text, or alone on a line for any lines. A block with `title="PATH"` is a file that the reader saves.
"""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass

from support import CHECKOUT

_END = "-- the end of a command --"
# What differs from run to run: the commit ids and the date that the pages show.
_VARYING = r"3f12aeee6b2b|66884dea39d5|9356c9f576b2|2026\\-12\\-25"
_BLOCK = re.compile(r'(?ms)^```(\w*)(?: title="(.*?)")?\n(.*?)^```')
# A command that shows one of these is meant to fail.
_FAILURE = re.compile(r"error\[|krepro: error|FAILED")


@dataclass(frozen=True)
class Step:
    command: str
    shown: str


def steps_of(page):
    """Return a page's commands and files in their order. A file becomes a command that writes it."""
    steps = []
    for language, path, body in _BLOCK.findall((CHECKOUT / page).read_text()):
        if path:
            steps.append(Step(f"printf %s {shlex.quote(body)} > {path}", ""))
        elif language == "console":
            for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", body):
                steps.append(Step(command, shown))
    return steps


def fits(shown, output):
    """Return whether a command's output is what the page shows."""
    pattern = ""
    for line in shown.splitlines():
        if line == "…":
            pattern += r"(?:.*\n)*?"
        else:
            parts = (re.sub(_VARYING, "[0-9a-f-]+", re.escape(part)) for part in line.split("…"))
            pattern += ".*".join(parts) + "\n"
    return re.fullmatch(pattern, output) is not None


def run(steps, folder, **variables):
    """Run steps in one shell, and return the output and the exit code of each."""
    script = "".join(f'{step.command}\necho "{_END} $?"\n' for step in steps)
    output = subprocess.check_output(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return [(text, int(code)) for text, code in re.findall(rf"(?s)(.*?){_END} (\d+)\n", output)]


def check(steps, folder, **variables):
    """Run steps, and fail with the real output of each one that differs from the page."""
    results = run(steps, folder, **variables)
    differences = []
    for step, (output, code) in zip(steps, results, strict=True):
        if not fits(step.shown, output) or bool(code) != bool(_FAILURE.search(step.shown)):
            differences.append(f"$ {step.command}\n{output}(exit code {code})")
    assert not differences, "\n\n".join(differences)
    return {step.command: output for step, (output, _) in zip(steps, results, strict=True)}
