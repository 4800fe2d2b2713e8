"""Ways in which a compile can learn a number from the workspace, and how to change that number."""

import contextlib
import os
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass

from support.tiny import add_builder, add_native


@dataclass(frozen=True)
class Way:
    add: Callable  # (project, op path)
    set: Callable  # (project, op path, number)
    file: str  # the one that changes when the number goes from 0 to 1, from the op's folder
    root: str = "rocke"


def builder(body, more=""):
    return lambda project, op: add_builder(project, op, body, more=more)


def native(source, head, more=""):
    return lambda project, op: add_native(project, op, source, head, more.format(op=op))


def text(file, template="{}"):
    return lambda project, op, number: project.write(f"{op}/{file}", template.format(number))


def optional(file, template="{}"):
    """For 0 there is no such file."""

    def change(project, op, number):
        (project / op / file).unlink(missing_ok=True)
        if number:
            project.write(f"{op}/{file}", template.format(number))

    return change


def that_many(pattern):
    def change(project, op, number):
        project.write(f"{op}/{pattern.format('always')}", "")
        for each in range(1, 10):
            (project / op / pattern.format(each)).unlink(missing_ok=True)
        for each in range(1, number + 1):
            project.write(f"{op}/{pattern.format(each)}", "")

    return change


def database(journal):
    def change(project, op, number):
        for path in (project / op).glob("t.db*"):
            path.unlink()
        with contextlib.closing(sqlite3.connect(project / op / "t.db")) as connection:
            connection.executescript(
                f"pragma journal_mode={journal}; create table t(v); insert into t values({number})"
            )

    return change


def link(project, op, number):
    project.write(f"{op}/tuning/{number}/inner/keep", "")
    project.write(f"{op}/tuning/{number}/value", str(number))
    (project / op / "chosen").unlink(missing_ok=True)
    os.symlink(f"tuning/{number}/inner", project / op / "chosen")


def line_ends(project, op, number):
    """They differ only in CR LF against LF, and hold no NUL."""
    project.write(f"{op}/t.bin", b"\x01\x02" + b"\r\n" * number + b"\n" * (9 - number))


def script(project, op, number):
    project.write(f"{op}/tool", f"#!/bin/sh\necho {number}\n")
    (project / op / "tool").chmod(0o755)


TRY_IMPORT = "try:\n    from {} import VALUE\nexcept ImportError:\n    VALUE = 0\nreturn VALUE"
QUERY = (
    "import sqlite3\nreturn sqlite3.connect(HERE / 't.db').execute('select v from t').fetchone()[0]"
)
RUN = "import subprocess, sys\nreturn int(subprocess.check_output({}, cwd=HERE))"
BY_LOCATION = """\
import importlib.util as util
found = util.spec_from_file_location('helper', HERE / 'helper.py')
found.loader.exec_module(helper := util.module_from_spec(found))
return helper.VALUE"""
THROUGH_A_CACHE = """\
import tempfile
kept = Path(tempfile.gettempdir(), 'kept')
if not kept.exists():
    kept.write_text((HERE / 'value').read_text())
return int(kept.read_text())"""
IN_A_MADE_FOLDER = """\
(HERE / 'tuned').mkdir(exist_ok=True)
return int((HERE / 'tuned/value').read_text()) if (HERE / 'tuned/value').exists() else 0"""
RESOURCE = (
    "from importlib.resources import files\nreturn int((files('tables') / 'value').read_text())"
)
HAS_INCLUDE = '#if __has_include("tuned.h")\n#include "tuned.h"\n#else\n#define VALUE 0\n#endif'
EMBED = 'constexpr int VALUE =\n#embed "value"\n;'
INCBIN = '.section .rodata.table\n.incbin "value"\n.set VALUE, 0'
BY_A_MACRO = '.macro load name\n.include "\\name\\().inc"\n.endm\nload value'

WAYS = {
    "failed_import": Way(
        builder(TRY_IMPORT.format("tuned")), optional("tuned.py", "VALUE = {}"), "tuned.py"
    ),
    "failed_package": Way(
        builder(TRY_IMPORT.format("tuned.best")), optional("tuned/best.py", "VALUE = {}"), "tuned"
    ),
    "shadowed_library": Way(
        builder("import wave\nreturn getattr(wave, 'VALUE', 0)"),
        optional("wave.py", "VALUE = {}"),
        "wave.py",
    ),
    "by_location": Way(builder(BY_LOCATION), text("helper.py", "VALUE = {}"), "helper.py"),
    "exists": Way(builder("return int((HERE / 'flag').exists())"), optional("flag"), "flag"),
    "size": Way(
        builder("return (HERE / 'value').stat().st_size"),
        lambda project, op, number: project.write(f"{op}/value", "x" * number),
        "value",
    ),
    "glob": Way(
        builder("return len([*HERE.glob('tiles/*.cfg')])"), that_many("tiles/{}.cfg"), "tiles/1.cfg"
    ),
    "own_listing": Way(builder("return len([*HERE.rglob('*')])"), that_many("{}.cfg"), "1.cfg"),
    "sqlite": Way(builder(QUERY), database("delete"), "t.db"),
    "sqlite_wal": Way(builder(QUERY), database("wal"), "t.db"),
    "memmap": Way(
        builder("import numpy\nreturn int(numpy.memmap(HERE / 'value')[0])"), text("value"), "value"
    ),
    "child": Way(builder(RUN.format("['cat', 'value']")), text("value"), "value"),
    "child_python": Way(
        builder(RUN.format("[sys.executable, '-c', 'import helper']")),
        text("helper.py", "print({})"),
        "helper.py",
    ),
    "script": Way(builder(RUN.format("['./tool']")), script, "tool"),
    "link": Way(builder("return int((HERE / 'chosen/../value').read_text())"), link, "chosen"),
    "line_ends": Way(builder("return len((HERE / 't.bin').read_bytes())"), line_ends, "t.bin"),
    "own_cache": Way(builder(THROUGH_A_CACHE), text("value"), "value"),
    "made_folder": Way(builder(IN_A_MADE_FOLDER), optional("tuned/value"), "tuned/value"),
    "resources": Way(builder(RESOURCE), text("tables/value"), "tables/value"),
    "has_include": Way(
        native("k.hip", HAS_INCLUDE), optional("tuned.h", "#define VALUE {}"), "tuned.h", "external"
    ),
    "embed": Way(
        native("k.hip", EMBED, "options: [-Wno-c23-extensions]"), text("value"), "value", "external"
    ),
    "incbin": Way(native("k.s", INCBIN), text("value"), "value", "external"),
    "macro_include": Way(
        native("k.S", BY_A_MACRO), text("value.inc", ".set VALUE, {}\n"), "value.inc", "external"
    ),
    "options": Way(
        native("k.s", '.include "value.inc"', "options: [-Iexternal/common]"),
        text("../common/value.inc", ".set VALUE, {}\n"),
        "../common/value.inc",
        "external",
    ),
}


def add_way(project, name, op=None):
    way = WAYS[name]
    op = op or f"{way.root}/{name}"
    way.add(project, op)
    way.set(project, op, 0)
    return op
