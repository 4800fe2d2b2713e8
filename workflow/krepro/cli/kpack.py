"""`krepro kpack`, which needs no workspace."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from krepro.cli.output import print_json, print_lines
from krepro.shards.unpack import extract_archive, list_archive


def list_entries(arguments: Namespace) -> int:
    listing = list_archive(Path(arguments.archive))
    if arguments.json:
        print_json({"ok": True, **asdict(listing)})
        return 0
    print_lines([f"{listing.group}: {', '.join(listing.arches)}; {listing.scheme}"])
    print_lines(
        f"{each.sha256} {each.bytes:>9}  {each.arch}  {each.key}" for each in listing.entries
    )
    return 0


def extract(arguments: Namespace) -> int:
    written = extract_archive(Path(arguments.archive), arguments.entries, Path(arguments.out))
    if arguments.json:
        print_json({"ok": True, "files": [str(path) for path in written]})
    else:
        print(*written, sep="\n")
    return 0
