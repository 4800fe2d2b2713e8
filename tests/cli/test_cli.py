import argparse
import importlib

import pytest

from krepro.cli.parser import build_parser
from krepro.toolchain import batches


def commands(parser):
    yield parser
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                yield from commands(each)


def test_every_command_has_its_handler_and_its_help():
    handlers = []
    for parser in commands(build_parser()):
        assert parser.format_help().startswith("usage: krepro")
        handlers += filter(None, [parser.get_default("handler")])
    assert len(handlers) > 25
    for handler in handlers:
        module, name = handler.split(".")
        assert callable(getattr(importlib.import_module(f"krepro.cli.{module}"), name))


@pytest.mark.parametrize("command", ["numerics", "audit --rebuild 1", "rebuild x"])
def test_jobs_come_from_a_flag_or_else_from_the_environment(command, monkeypatch):
    def jobs(*flags):
        return build_parser().parse_args([*command.split(), *flags]).jobs

    assert (jobs(), jobs("--jobs", "3"), jobs("--cores=4")) == (None, 3, 4)
    monkeypatch.setenv("KREPRO_JOBS", "2")
    assert (jobs(), jobs("-j", "5")) == (2, 5)


def test_a_log_has_all_that_was_printed_even_an_error(frozen):
    outcome = frozen.krepro("--log", "logs/one", "status")
    assert (frozen / "logs/one").read_text() == outcome.text != ""
    outcome = frozen.krepro("--log", "logs/one", "status", "--ops", "nonesuch")
    assert outcome.code == 2 and (frozen / "logs/one").read_text() == outcome.err


def test_an_empty_key_switches_no_check_off(frozen):
    outcome = frozen.krepro("audit", "--key", "", "--json")
    assert outcome.code == 2 and "empty path" in outcome.json["error"]


@pytest.mark.parametrize(
    "command", ["numerics --ops add", "audit --rebuild 1", "rebuild gfx942/store_12"]
)
def test_jobs_reach_the_workers(frozen, command, monkeypatch, toolchain):
    asked = []
    cut = batches.cut
    monkeypatch.setattr(batches, "cut", lambda *given: asked.append(given[-1]) or cut(*given))
    assert frozen.krepro(*command.split(), "--jobs", "7").code == 0
    assert asked == [7]
