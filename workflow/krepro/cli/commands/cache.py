"""`krepro cache`: show the size of the cache of objects, or prune it."""

import argparse
import re
from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import (
    print_verdict,
)
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "cache",
        run,
        "show or prune $KREPRO_CACHE_DIR, the cache of objects",
        example="--max-size 2G",
    )
    parser.add_argument(
        "--max-size",
        type=_size_in_bytes,
        metavar="SIZE",
        help="remove the least recently used entries, down to a size such as 500M or 0",
    )
    parser.add_argument(
        "--max-days",
        type=shared_flags.positive_integer,
        metavar="DAYS",
        help="remove the entries that were not used for longer than this",
    )


def run(arguments: Namespace) -> int:
    from krepro.setup.prune_cache import prune

    usage = prune(max_bytes=arguments.max_size, max_days=arguments.max_days)
    files = plural(usage.entries, "file")
    summary = f"cache: {usage.bytes / 2**20:.1f} MiB in {files}, in {usage.folder}"
    if usage.removed_entries:
        summary += f"; {usage.removed_bytes / 2**20:.1f} MiB removed"
    return print_verdict(arguments.json, [], summary, **vars(usage))


def _size_in_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)I?B?", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 500M or 2G")
    number, unit = match.groups()
    return int(float(number) * 1024 ** ["", "K", "M", "G", "T"].index(unit))
