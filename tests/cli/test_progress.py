import os
import re

import pytest

from krepro.cli import progress
from krepro.model.progress import ProgressSnapshot
from support.terminal import Terminal
from support.tiny import add_builder


@pytest.mark.long
def test_a_terminal_gets_one_bar_with_the_time_left(empty, toolchain):
    add_builder(empty, "rocke/k", "import time\ntime.sleep(0.5)\nreturn 1", rows=range(4))
    for command in ("snakemake regen --cores 1", "krepro audit --rebuild all --jobs 1"):
        terminal = Terminal(empty, command)
        assert terminal.finish() == 0
        assert re.search(r"\x1b\[K\w+ \[#+-+\] \d of 4, \d\d:\d\d left\r", terminal.text)
        assert "k1" not in terminal.text and not re.search(r"left\r*\n", terminal.text)


@pytest.mark.long
def test_verbose_has_a_line_for_each_object(tiny):
    assert "k1" not in tiny.krepro("audit", "--rebuild", "all").text
    assert tiny.krepro("audit", "--rebuild", "all", "--verbose").err.count("] same ") == 2
    assert tiny.sh("snakemake regen -F --verbose").err.count("] compiled ") == 2


def show_a_catalog(monkeypatch):
    """Feed a meter 1,127 objects, by a clock that says one each second."""
    clock = [0.0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])
    meter = progress._Meter("regen")
    for done in range(1128):
        clock[0] = done
        meter.update(ProgressSnapshot(done, 1127, 0, done / 1127))


def test_a_log_gets_a_line_for_each_tenth(monkeypatch, capsys):
    show_a_catalog(monkeypatch)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 9 and re.fullmatch(r"regen: 114 of 1,127, 16:5\d left", lines[0])


@pytest.mark.parametrize("columns", [10, 45, 200])
def test_a_bar_never_wraps_and_is_erased_at_the_end(columns, monkeypatch, capfd):
    monkeypatch.setattr(progress, "has_a_terminal", lambda: True)
    monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((columns, 24)))
    show_a_catalog(monkeypatch)
    drawn = [text.rstrip("\r") for text in capfd.readouterr().err.split("\x1b[K")]
    assert 0 < max(map(len, drawn)) < columns and drawn[-1] == ""
