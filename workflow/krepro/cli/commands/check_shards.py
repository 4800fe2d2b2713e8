"""`krepro check-shards`: the last stage, which checks that hipDNN would load every kernel."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict, warn
from krepro.cli.shared_flags import optional_path
from krepro.formats.descriptor_loaders import PORTABLE, PROVIDERS
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "check-shards", run, "check packed or installed shards", example="--out /opt/rocm"
    )
    shared_flags.add_out(
        parser, "a packed tree, an installed prefix or a plugin's folder", "build/install"
    )
    parser.add_argument(
        "--symbols",
        action="store_once",
        metavar="FILE",
        help="the provider's library, or a list of the symbols that it registers",
    )
    parser.add_argument(
        "--provider",
        action="store_once",
        choices=tuple(PROVIDERS),
        help="the loaders whose rules apply (default: `provider` in params.yaml, or portable)",
    )
    shared_flags.add_filters(parser)


def run(arguments: Namespace) -> int:
    from krepro.stages.check_shards import check_shards

    result = check_shards(
        optional_path(arguments.out),
        shared_flags.read_filters(arguments),
        optional_path(arguments.symbols),
        PROVIDERS.get(arguments.provider),
    )
    warn(result.notes)
    summary = (
        f"check-shards: {plural(result.entries, 'kernel')} in {plural(len(result.shards), 'shard')} "
        f"passed, compared with {'the locks' if result.has_workspace else 'no workspace'}"
    )
    reader = str(result.upstream_reader) if result.upstream_reader else None
    if arguments.symbols:
        summary += f" and with the symbols of {arguments.symbols}"
    if reader:
        summary += f" and read by {reader}"
    if result.provider is not PORTABLE:
        summary += f", for the provider `{result.provider.name}`"
    if result.left_out:
        summary += f"; {plural(len(result.left_out), 'folder')} left out"
    return print_verdict(
        arguments.json,
        result.findings,
        summary,
        shards=result.shards,
        entries=result.entries,
        provider=result.provider.name,
        dormant=result.dormant,
        left_out=[folder.path for folder in result.left_out],
        upstream_reader=reader,
    )
