import re

import pytest

from krepro.cli import progress
from krepro.model.progress import Standing
from krepro.reports.progress import bar
from support.terminal import Terminal
from support.tiny import add_builder


@pytest.mark.long
def test_a_terminal_gets_one_bar_with_the_time_left(empty, toolchain):
    add_builder(empty, "rocke/k", "import time\ntime.sleep(0.5)\nreturn 1", rows=range(4))
    for command in ("snakemake regen --cores 1", "krepro audit --rebuild all --jobs 1"):
        terminal = Terminal(empty, command)
        assert terminal.finish() == 0
        assert re.search(r"\x1b\[K\w+ \[#+-+\] \d of 4, \d+ s left\r", terminal.text)
        assert "k1" not in terminal.text and not re.search(r"left\r*\n", terminal.text)


@pytest.mark.long
def test_verbose_has_a_line_for_each_object(tiny):
    assert "k1" not in tiny.krepro("audit", "--rebuild", "all").text
    assert tiny.krepro("audit", "--rebuild", "all", "--verbose").err.count("] same ") == 2
    assert tiny.sh("snakemake regen -F --verbose").err.count("] compiled ") == 2


def test_a_log_gets_a_few_lines(capsys):
    display = progress._Display("regen")
    start = progress.time.monotonic()
    for done in range(1128):
        display.show(Standing(done, 1127, 0, done / 1127), start + done)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 9 and lines[0] == "regen: 113 of 1,127, 16 min 54 s left"


@pytest.mark.parametrize("columns", [10, 45, 60, 200])
def test_a_bar_never_wraps(columns):
    assert len(bar("numerics", Standing(500, 1127, 3, 0.5), 4000, columns)) < columns
