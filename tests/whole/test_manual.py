"""The manual against the product."""

import os
import re
import shlex
import subprocess

import pytest

from krepro.cli.parser import build_parser
from support import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(CHECKOUT.glob("docs/*.md"))]
END = "-- the end of a command --"
# What differs from run to run: the ids of the tutorial's two commits, and the date.
VARYING = r"3f12aeee6b2b|66884dea39d5|2026-12-25"


def session_in(page):
    """Each command of a page's `console` blocks, with the output that it shows."""
    blocks = re.findall(r"(?s)```console\n(.*?)```", (CHECKOUT / page).read_text())
    return re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks))


def fits(shown, output):
    pattern = ""
    for line in shown.splitlines():
        parts = (
            re.sub(VARYING.replace("-", r"\\-"), "[0-9a-f-]+", re.escape(each))
            for each in line.split("…")
        )
        pattern += r"(?:.*\n)*?" if line == "…" else ".*".join(parts) + "\n"
    return re.fullmatch(pattern, output) is not None


def test_shown_output_must_fit():
    assert fits("a … c\n…\nat 66884dea39d5\n", "a b c\nd\ne\nat 0123456789ab\n")
    assert not fits("a … c\n", "a b c\nd\n") and not fits("1 object\n", "2 objects\n")


@pytest.mark.long
def test_the_tutorial_runs_and_the_readme_shows_its_output(tmp_path, toolchain):
    session = session_in("docs/tutorial.md")
    script = "".join(f'{command}\necho "{END} $?"\n' for command, _ in session)
    environment = os.environ | {"KREPRO_CACHE_DIR": str(tmp_path / "cache")}
    said = subprocess.check_output(
        ["bash", "-c", script], cwd=tmp_path, env=environment, stderr=subprocess.STDOUT, text=True
    )
    outcomes = re.findall(rf"(?s)(.*?){END} (\d+)\n", said)
    outputs = {}
    for (command, shown), (output, code) in zip(session, outcomes, strict=True):
        assert fits(shown, output), f"$ {command}\n{output}"
        assert code == ("1" if "error[" in shown else "0"), command
        outputs[command] = output
    in_the_readme = session_in("README.md")
    assert in_the_readme and all(fits(shown, outputs[command]) for command, shown in in_the_readme)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert not anchor or anchor in anchors, f"{file}#{anchor}"
    for block in re.findall(r"(?s)```(?:sh|console)\n(.*?)```", text):
        for command in re.findall(r"(?m)(?:^|^\$ |&& )krepro ([^&>#\n]*)", block):
            build_parser().parse_args(shlex.split(command))
