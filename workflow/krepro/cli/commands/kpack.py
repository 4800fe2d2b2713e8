"""`krepro kpack`: list or extract an archive. It needs no workspace."""

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from krepro.cli.menu import Menu
from krepro.cli.output import print_json, print_lines


def register(menu: Menu) -> None:
    commands = menu.add_submenu(
        "kpack", "list or extract any version 1 archive", example="list gfx942.kpack"
    )

    parser = commands.add_command(
        "list", list_entries, "list each entry with its SHA-256", example="gfx942.kpack"
    )
    parser.add_argument("archive", metavar="FILE", help="the .kpack file")

    parser = commands.add_command(
        "extract",
        extract,
        "write entries to DIR/<arch>/<key>.hsaco",
        example="gfx942.kpack --out objects",
    )
    parser.add_argument("archive", metavar="FILE", help="the .kpack file")
    parser.add_argument(
        "entries", nargs="*", metavar="ENTRY", help="a key or an object's name (default: all)"
    )
    parser.add_argument(
        "--out", default=".", metavar="DIR", help="where to write them (default: this folder)"
    )


def list_entries(arguments: Namespace) -> int:
    from krepro.shards.unpack import list_archive

    listing = list_archive(Path(arguments.archive))
    if arguments.json:
        print_json({"ok": True, **asdict(listing)})
        return 0
    print_lines([f"{listing.group}: {', '.join(listing.arches)}; {listing.scheme}"])
    print_lines(
        f"{entry.sha256} {entry.bytes:>9}  {entry.arch}  {entry.key}" for entry in listing.entries
    )
    return 0


def extract(arguments: Namespace) -> int:
    from krepro.shards.unpack import extract_archive

    written = extract_archive(Path(arguments.archive), arguments.entries, Path(arguments.out))
    if arguments.json:
        print_json({"ok": True, "files": [str(path) for path in written]})
    else:
        print(*written, sep="\n")
    return 0
