"""The flags that several commands share, and the kinds of value that flags take."""

import argparse
import os
import re
from argparse import ArgumentParser

JOBS_VARIABLE = "KREPRO_JOBS"
VERBOSE_VARIABLE = "KREPRO_VERBOSE"


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")
    return int(text)


def count_or_zero(text: str) -> int:
    return 0 if text == "0" else count(text)


def count_or_all(text: str) -> int | str:
    return text if text == "all" else count(text)


def size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)I?B?", text.upper())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 500M or 2G")
    return int(float(found[1]) * (1 << 10 * " KMGT".index(found[2] or " ")))


def names(parser: "argparse._ActionsContainer", flag: str, summary: str) -> None:
    parser.add_argument(flag, action="append", default=[], metavar="NAMES", help=summary)


def selection(parser: ArgumentParser) -> None:
    """The same for every command that selects."""
    group = parser.add_argument_group("selecting", "Separate several names by commas.")
    names(group, "--ops", "only these ops")
    names(group, "--targets", "only these targets, such as gfx942,gfx11-generic")
    names(group, "--arch", "the same, with all that runs there: gfx1151 takes gfx11-generic too")
    names(group, "--producer", "only the ops of these producers, such as flydsl")
    names(group, "--without", "leave these ops or folders out, such as flydsl/rmsnorm/gfx942")


def retention(parser: ArgumentParser, title: str) -> None:
    group = parser.add_argument_group(title, "What is checked out or stashed always counts.")
    for kind in ("tags", "branches"):
        one_of = group.add_mutually_exclusive_group()
        names(one_of, f"--{kind}", f"only these {kind}; * is any text (default: all)")
        one_of.add_argument(f"--no-{kind}", action="store_true", help="none of them")
    group.add_argument(
        "--days",
        type=count_or_zero,
        metavar="N",
        help="the commits of the last N days (default: 30, unless --commits is given)",
    )
    group.add_argument(
        "--commits",
        type=count,
        metavar="N",
        help="the last N commits of each branch; a merge counts as one",
    )
    group.add_argument("--rev", action="append", default=[], help="this revision too")


def out(parser: ArgumentParser, usual: str) -> None:
    parser.add_argument("--out", metavar="DIR", help=f"in place of {usual}")


def jobs(parser: ArgumentParser, what: str) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        type=count,
        default=os.environ.get(JOBS_VARIABLE) or None,
        metavar="N",
        help=f"{what} N objects at a time (default: ${JOBS_VARIABLE}, or one for each core)",
    )


def verbose(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-v",
        "--verbose",
        action="store_true",
        default=is_always_verbose(),
        help="print a line for each item, in place of a progress bar",
    )


def is_always_verbose() -> bool:
    return os.environ.get(VERBOSE_VARIABLE, "") not in ("", "0")


def hip_library(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--hip-library",
        metavar="FILE",
        help="libamdhip64.so (default: under $ROCM_PATH, or on the library path)",
    )


def unconfined(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--unconfined",
        action="store_true",
        help="run a commit's code with your own rights, where the system cannot confine it",
    )


def credit(parser: ArgumentParser, notice: str) -> None:
    parser.add_argument(
        "--origin", help="where they come from (default: the checkout that holds DIR)"
    )
    parser.add_argument("--license", help="their licence, such as MIT")
    parser.add_argument("--notice", metavar="FILE", help=notice)
    parser.add_argument(
        "--replace", action="store_true", help="drop the op's objects that DIR lacks"
    )
