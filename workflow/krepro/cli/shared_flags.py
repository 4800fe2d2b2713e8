"""The flags that several commands share. `add_x` declares them, and `read_x` returns their value."""

import argparse
import os
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from krepro.intake.attribution import Attribution
    from krepro.model.filters import Filters
    from krepro.model.workspace import Workspace
    from krepro.provenance.artifact import Query
    from krepro.remote.retention import Retention
    from krepro.workspace.object_check import Runner
    from krepro.workspace.selection import Selection

JOBS_VARIABLE = "KREPRO_JOBS"
VERBOSE_VARIABLE = "KREPRO_VERBOSE"


def positive_integer(text: str) -> int:
    """Parse a flag's value as a whole number above zero."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")
    return int(text)


def _integer_from_zero(text: str) -> int:
    return 0 if text == "0" else positive_integer(text)


def optional_path(text: str | None) -> Path | None:
    """Return a flag's value as an absolute path, or None if the flag was not given."""
    return None if text is None else Path(text).resolve()


def add_name_list(parser: "argparse._ActionsContainer", flag: str, summary: str) -> None:
    """Declare a flag that takes names, separated by commas, and that may be repeated."""
    parser.add_argument(flag, action="append", default=[], metavar="NAMES", help=summary)


def add_filters(parser: ArgumentParser) -> None:
    """Declare the flags that select a part of the workspace."""
    group = parser.add_argument_group("selecting", "Separate several names by commas.")
    add_name_list(group, "--ops", "only these ops, by name or path")
    add_name_list(group, "--targets", "only these targets, such as gfx942,gfx11-generic")
    add_name_list(
        group, "--arch", "all that runs on these architectures: gfx1151 takes gfx11-generic too"
    )
    add_name_list(group, "--producer", "only the ops of these producers, such as flydsl")
    add_name_list(
        group, "--without", "leave these ops or folders out, such as flydsl/rmsnorm/gfx942"
    )


def read_filters(arguments: Namespace) -> "Filters":
    """Return the filters of the command line. A flag that the command lacks filters nothing."""
    from krepro.model.filters import Filters
    from krepro.model.spelling import split_names

    def names(flag: str) -> tuple[str, ...]:
        return tuple(split_names(*getattr(arguments, flag, ())))

    return Filters(*map(names, ("ops", "targets", "names", "arch", "producer", "without")))


def add_allow_empty(parser: ArgumentParser) -> None:
    """Declare `--allow-empty`, for a build that may switch every op off."""
    parser.add_argument(
        "--allow-empty", action="store_true", help="succeed even if nothing is selected"
    )


def read_selection(arguments: Namespace) -> tuple["Workspace", "Selection"]:
    """Return the current workspace, and the shards and folders that the filters select in it."""
    from krepro.model.workspace import Workspace
    from krepro.workspace.selection import select

    workspace = Workspace.find()
    selection = select(workspace, read_filters(arguments))
    return workspace, replace(selection, may_be_empty=getattr(arguments, "allow_empty", False))


def add_retention(parser: ArgumentParser, title: str, verb: str) -> None:
    """Declare the flags that choose the revisions whose objects must stay on the remote.

    `verb` says what the command does with those revisions, such as "keep".
    """
    group = parser.add_argument_group(title, "What is checked out or stashed always counts.")
    for kind in ("tags", "branches"):
        one_of = group.add_mutually_exclusive_group()
        add_name_list(
            one_of, f"--{kind}", f"{verb} only these {kind}; * is any text (default: all)"
        )
        one_of.add_argument(
            f"--no-{kind}", action="store_true", help=f"{verb} the revisions of no {kind}"
        )
    group.add_argument(
        "--days",
        type=_integer_from_zero,
        metavar="N",
        help=f"{verb} the commits of the last N days (default: 30, unless --commits is given)",
    )
    group.add_argument(
        "--commits",
        type=positive_integer,
        metavar="N",
        help=f"{verb} the last N commits of HEAD and of each kept branch; a merge counts as one",
    )
    group.add_argument("--rev", action="append", default=[], help=f"{verb} this revision too")


def read_retention(arguments: Namespace) -> "Retention":
    """Return which revisions the command line keeps."""
    from krepro.model.spelling import split_names
    from krepro.remote.retention import Retention

    def patterns(kind: str) -> tuple[str, ...] | None:
        if getattr(arguments, f"no_{kind}"):
            return ()
        return tuple(split_names(*getattr(arguments, kind))) or None

    return Retention(
        patterns("tags"),
        patterns("branches"),
        arguments.days,
        arguments.commits,
        tuple(arguments.rev),
    )


def add_artifact(parser: ArgumentParser) -> None:
    """Declare the arguments that name an artifact to look up in git's history."""
    parser.add_argument(
        "what",
        metavar="WHAT",
        help="a digest, name, descriptor id, object, folder, shard, .kpack, library, wheel or release",
    )
    parser.add_argument(
        "entry", nargs="?", metavar="ENTRY", help="one object of an archive, a library or a wheel"
    )
    parser.add_argument("--rev", action="store_once", help="look only at this commit")
    add_filters(parser)


def read_artifact(arguments: Namespace) -> "Query":
    """Return the query for the artifact that the command line names."""
    from krepro.provenance.artifact import Query

    return Query(arguments.what, arguments.entry, arguments.rev, read_filters(arguments))


def add_attribution(parser: ArgumentParser, notice_help: str) -> None:
    """Declare the flags that give the origin and licence of objects from elsewhere."""
    parser.add_argument(
        "--origin", help="where the objects come from (default: the checkout that holds them)"
    )
    parser.add_argument("--license", help="their licence, such as MIT")
    parser.add_argument("--notice", metavar="FILE", help=notice_help)


def read_attribution(arguments: Namespace) -> "Attribution":
    """Return the origin and licence that the command line gives."""
    from krepro.intake.attribution import Attribution

    notice = Path(arguments.notice) if arguments.notice else None
    return Attribution(arguments.origin, arguments.license, notice)


def add_replace(parser: ArgumentParser) -> None:
    """Declare `--replace`, for taking in an op a second time."""
    parser.add_argument(
        "--replace", action="store_true", help="let the op lose objects and kernels"
    )


def add_out(parser: ArgumentParser, meaning: str, default: str) -> None:
    """Declare `--out`, a folder that the command writes or reads."""
    parser.add_argument("--out", metavar="DIR", help=f"{meaning} (default: {default})")


def add_attestations(parser: ArgumentParser, summary: str) -> None:
    """Declare `--attestations`, the folder of the shards' statements."""
    parser.add_argument("--attestations", action="store_once", metavar="DIR", help=summary)


def add_jobs(parser: ArgumentParser, verb: str) -> None:
    """Declare `--jobs`. `verb` says what is done to each object, such as "compile"."""
    parser.add_argument(
        "-j",
        "--jobs",
        type=positive_integer,
        default=os.environ.get(JOBS_VARIABLE) or None,
        metavar="N",
        help=f"{verb} N objects at a time (default: ${JOBS_VARIABLE}, or one for each core)",
    )


def read_runner(arguments: Namespace) -> "Runner":
    """Return where the outcomes of checks come from. Only `krepro job verdict` chooses that."""
    from krepro.workspace.object_check import IN_THIS_PROCESS

    return getattr(arguments, "runner", IN_THIS_PROCESS)


def add_verbose(parser: ArgumentParser) -> None:
    """Declare `--verbose`."""
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        default=is_verbose_by_environment(),
        help="print a line for each item, in place of a progress bar",
    )


def is_verbose_by_environment() -> bool:
    """Return whether `KREPRO_VERBOSE` asks every command for a line for each item."""
    return os.environ.get(VERBOSE_VARIABLE, "") not in ("", "0")


def add_hip_library(parser: ArgumentParser) -> None:
    """Declare `--hip-library`, for commands that use a GPU."""
    parser.add_argument(
        "--hip-library",
        metavar="FILE",
        help="libamdhip64.so (default: under $ROCM_PATH or /opt/rocm, or on the library path)",
    )


def add_lines(parser: ArgumentParser) -> None:
    """Declare `--lines`, for commands whose findings name instructions."""
    parser.add_argument(
        "--lines",
        action="store_true",
        help="show each finding's source lines, by compiling its object again",
    )


def add_unconfined(parser: ArgumentParser) -> None:
    """Declare `--unconfined`, for commands that run another commit's code."""
    parser.add_argument(
        "--unconfined",
        action="store_true",
        help="run a commit's code with your own rights, where the system has no sandbox",
    )
