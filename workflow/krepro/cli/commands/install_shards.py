"""`krepro install-shards`: copy packed shards into a provider's tree, or remove them from it."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import json_fields, print_verdict, warn_of_quarantined
from krepro.cli.shared_flags import optional_path
from krepro.errors import KreproError
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "install-shards",
        run,
        "copy the shards beside a provider's plugin",
        example="stage/lib/hipdnn_plugins/engines",
    )
    parser.add_argument(
        "folder",
        metavar="DIR",
        help="the plugin's folder, such as PREFIX/lib/hipdnn_plugins/engines",
    )
    parser.add_argument(
        "--from", dest="packed", metavar="DIR", help="the packed tree (default: build/install)"
    )
    parser.add_argument(
        "--staging",
        action="store_true",
        help="for tests: keep the provenance files, and remove this workspace's other shards",
    )
    parser.add_argument(
        "--remove", action="store_true", help="remove all that this workspace has installed there"
    )
    parser.add_argument(
        "--list", metavar="FILE", help="write the installed paths, relative to DIR, to this file"
    )
    shared_flags.add_filters(parser)
    parser.set_defaults(before_run=_delete_earlier_list)


def _delete_earlier_list(arguments: Namespace) -> None:
    from krepro.cli.stale_results import delete_earlier_list

    delete_earlier_list(arguments.list)


def run(arguments: Namespace) -> int:
    from krepro.install.install_shards import install_shards, remove_shards
    from krepro.model import shard_layout
    from krepro.model.filters import EVERYTHING
    from krepro.storage.files import write_result

    if arguments.remove and shared_flags.read_filters(arguments) != EVERYTHING:
        raise KreproError(
            "--remove takes out all of this workspace's files; to keep some, drop --remove, "
            "and pack and install the ops that are to stay"
        )
    workspace, selection = shared_flags.read_selection(arguments)
    packed = optional_path(arguments.packed) or workspace.root / shard_layout.INSTALL
    plugins = Path(arguments.folder).resolve()
    if arguments.remove:
        result = remove_shards(workspace, packed, plugins)
    else:
        result = install_shards(workspace, selection, packed, plugins, is_staging=arguments.staging)

    warn_of_quarantined(result.quarantined)
    if arguments.list:
        listing = "".join(f"{path}\n" for path in result.files)
        write_result(Path(arguments.list), listing.encode())
    summary = (
        f"install-shards: {plural(len(result.files), 'file')} in {plugins} "
        f"({result.written} written, {result.removed} removed)"
    )
    return print_verdict(arguments.json, result.findings, summary, **json_fields(result))
