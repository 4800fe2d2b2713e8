"""`krepro cache`: show the cache's size, hits and misses, or prune it."""

import argparse
import re
from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import (
    print_verdict,
)


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "cache",
        run,
        "show the cache's size, hits and misses, or prune it",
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
    parser.add_argument(
        "--remove",
        type=_key,
        metavar="KEY",
        help="remove one entry; from the shared cache too if KREPRO_SHARED_CACHE_WRITE is 1",
    )
    parser.add_argument(
        "--reset", action="store_true", help="set the counts of hits and misses to zero"
    )


def run(arguments: Namespace) -> int:
    from krepro.reports import cache as layout
    from krepro.setup.prune_cache import prune
    from krepro.storage.cache import counters
    from krepro.storage.cache.session import open_cache
    from krepro.storage.cache.settings import read_settings
    from krepro.storage.files import cache_folder

    shared = read_settings()
    lines = []
    if arguments.remove:
        places = "both caches" if open_cache().remove(arguments.remove) else "the local cache only"
        lines.append(f"removed {arguments.remove} from {places}")
    if arguments.reset:
        counters.reset(cache_folder())
    usage = prune(max_bytes=arguments.max_size, max_days=arguments.max_days)
    counts = counters.read(cache_folder())
    lines += layout.as_lines(usage, shared, counts)
    return print_verdict(
        arguments.json, [], "\n".join(lines), **layout.as_json(usage, shared, counts)
    )


def _key(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a key, which has 64 hexadecimal digits")
    return text


def _size_in_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([KMGT]?)I?B?", text.upper())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 500M or 2G")
    number, unit = match.groups()
    return int(float(number) * 1024 ** ["", "K", "M", "G", "T"].index(unit))
