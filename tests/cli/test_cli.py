import pkgutil
import re
import shlex

import pytest

from krepro.cli import commands
from krepro.cli.parser import all_parsers, build_parser
from krepro.toolchain import batches


def test_every_command_is_registered_and_every_argument_has_its_help():
    parsers = list(all_parsers(build_parser()))
    handlers = filter(None, (parser.get_default("handler") for parser in parsers))
    modules = {module.name for module in pkgutil.iter_modules(commands.__path__)}
    assert {handler.__module__.rpartition(".")[2] for handler in handlers} == modules
    for parser in parsers:
        if parser.epilog and parser.get_default("handler"):
            assert all(action.help for action in parser._actions), parser.prog


@pytest.mark.parametrize("words", ["pack --o x", "audit --no", "compile k --set n=1"])
def test_an_abbreviated_or_unknown_flag_is_refused(words, capsys):
    with pytest.raises(SystemExit):
        build_parser().parse_args(words.split())
    assert "unrecognized arguments" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["numerics", "audit --rebuild 1", "rebuild x"])
def test_jobs_come_from_a_flag_or_else_from_the_environment(command, monkeypatch):
    def jobs(*flags):
        return build_parser().parse_args([*command.split(), *flags]).jobs

    assert (jobs(), jobs("--jobs", "3"), jobs("--jobs=4")) == (None, 3, 4)
    monkeypatch.setenv("KREPRO_JOBS", "2")
    assert (jobs(), jobs("-j", "5")) == (2, 5)


def test_a_log_has_all_that_was_printed_even_an_error(frozen):
    outcome = frozen.krepro("--log", "logs/one", "status")
    assert (frozen / "logs/one").read_text() == outcome.text != ""
    outcome = frozen.krepro("--log", "logs/one", "status", "--ops", "nonesuch")
    assert outcome.code == 2 and (frozen / "logs/one").read_text() == outcome.err


def test_an_empty_key_switches_no_check_off(frozen):
    outcome = frozen.krepro("audit", "--key", "", "--json")
    assert outcome.code == 2 and "--key is empty" in outcome.json["error"]


@pytest.mark.parametrize(
    "command", ["numerics --ops add", "audit --rebuild 1", "rebuild gfx942/store_12"]
)
def test_jobs_reach_the_workers(frozen, command, monkeypatch, toolchain):
    asked = []
    cut = batches.split_into_batches
    monkeypatch.setattr(
        batches, "split_into_batches", lambda *given: asked.append(given[-1]) or cut(*given)
    )
    assert frozen.krepro(*command.split(), "--jobs", "7").code == 0
    assert asked == [7]


def test_the_help_lists_each_command_under_its_users_with_an_example_that_parses():
    top, *every = all_parsers(build_parser())
    listed = top.format_help()
    assert len(re.findall(r"(?m)^For .*:$", listed)) > 4 and " job " not in listed
    for parser in every:
        name = parser.prog.split()[1]
        if name != "job":
            assert re.search(rf"(?m)^  {name} .*\n +\$ krepro {name}", listed)
        if parser.epilog:
            (example,) = re.findall(r"\$ krepro ([^>\n]*)", parser.format_help())
            assert top.parse_args(shlex.split(example)).handler == parser.get_default("handler")


def test_every_command_that_selects_takes_the_same_flags():
    shared = {"--ops", "--targets", "--arch", "--producer", "--without"}
    selecting = {
        each.prog: shared & each._option_string_actions.keys()
        for each in all_parsers(build_parser())
    }
    partial = {name for name, flags in selecting.items() if flags and flags != shared}
    # `attach` and `import` work on one op, and `cmake plan` is the CMake module's own.
    assert partial == {"krepro attach", "krepro import", "krepro cmake plan", "krepro verify"}
    complete = {
        name.removeprefix("krepro ") for name, flags in selecting.items() if flags == shared
    }
    assert complete == {
        *("status", "compile", "lint", "numerics", "tune", "report", "audit", "attest", "publish"),
        *("gate", "descriptors", "pack", "check-shards", "install-shards"),
        *("diff", "trace", "rebuild", "release"),
    }


@pytest.mark.parametrize("command", ["trace gfx942/store_12", "diff HEAD"])
def test_the_commands_that_read_history_select_too(frozen, command):
    def said(*flags):
        return frozen.krepro(*command.split(), *flags).text

    assert said("--producer", "rocke", "--arch", "gfx942") != said("--producer", "flydsl")
    assert said("--without", "store") != said()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("../custmer.bin", "is no file here"),
        ("k", "is an op; name one of its objects"),
        ("rocke/k/gfx942/k1.hsaco --producer flydsl", "within `--producer flydsl`"),
    ],
)
def test_a_slip_is_no_verdict_on_where_a_file_came_from(tiny, words, said):
    assert said in tiny.krepro("trace", *words.split()).text
