"""`krepro pack`: the third stage, which packs one shard for each architecture."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import dormant_lines, json_fields, print_verdict, warn_of_quarantined
from krepro.cli.shared_flags import optional_path
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "pack", run, "pack one shard for each architecture", example="--targets gfx942,gfx1151"
    )
    shared_flags.add_out(parser, "where to write the shards", "build/install")
    shared_flags.add_filters(parser)
    shared_flags.add_allow_empty(parser)


def run(arguments: Namespace) -> int:
    from krepro.model import shard_layout
    from krepro.shards.outputs import display_path
    from krepro.stages.pack import pack

    workspace, selection = shared_flags.read_selection(arguments)
    out = optional_path(arguments.out) or workspace.root / shard_layout.INSTALL
    result = pack(workspace, selection, out)
    warn_of_quarantined(result.quarantined)
    summary = dormant_lines(selection.dormant) + (
        f"pack: {plural(len(selection.shards), 'shard')} with {plural(result.entries, 'kernel')} "
        f"in {display_path(workspace, out)} ({len(result.written)} written, {len(result.removed)} removed)"
    )
    return print_verdict(arguments.json, result.findings, summary, **json_fields(result))
