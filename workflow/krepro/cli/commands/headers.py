"""`krepro headers`: write a C header with each op's arguments and launches."""

from argparse import Namespace

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_verdict
from krepro.cli.shared_flags import optional_path
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "headers", run, "write each op's C header, from git alone", example="--out include"
    )
    shared_flags.add_out(parser, "where to write them", "build/include")


def run(arguments: Namespace) -> int:
    from krepro.descriptors.c_headers.write import write_headers
    from krepro.model.workspace import Workspace
    from krepro.shards.outputs import display_path

    workspace = Workspace.find()
    out = optional_path(arguments.out) or workspace.build / "include"
    files = [display_path(workspace, path) for path in write_headers(workspace, out)]
    summary = f"headers: {plural(len(files), 'file')} in {display_path(workspace, out)}"
    return print_verdict(arguments.json, [], summary, files=files)
