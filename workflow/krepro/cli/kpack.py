"""`krepro kpack`, which needs no workspace."""

from argparse import Namespace
from pathlib import Path

from krepro.cli.output import print_json
from krepro.operations.unpack import extract_archive, list_archive
from krepro.reports.wording import printable


def list_entries(arguments: Namespace) -> int:
    listing = list_archive(Path(arguments.archive))
    if arguments.json:
        print_json({"ok": True, **listing})
        return 0
    print(printable(f"{listing['group']}: {', '.join(listing['arches'])}; {listing['scheme']}"))
    for entry in listing["entries"]:
        print(printable(f"{entry['sha256']} {entry['bytes']:>9}  {entry['arch']}  {entry['key']}"))
    return 0


def extract(arguments: Namespace) -> int:
    written = extract_archive(Path(arguments.archive), arguments.entries, Path(arguments.out))
    if arguments.json:
        print_json({"ok": True, "files": [str(path) for path in written]})
    else:
        print(*written, sep="\n")
    return 0
