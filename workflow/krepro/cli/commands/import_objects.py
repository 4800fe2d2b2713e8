"""`krepro import`: track a tree of prebuilt code objects as an op with no source."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import json_fields, print_verdict, warn, warn_of_quarantined
from krepro.reports.wording import plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "import", run, "track a tree of prebuilt code objects", example="../vendor/hsa --op gemm"
    )
    parser.add_argument("folder", metavar="DIR", help="the tree of .co and .hsaco files")
    parser.add_argument(
        "--op", required=True, metavar="NAME", help="the objects go into external/NAME"
    )
    shared_flags.add_attribution(parser, "the licence's text (default: a LICENSE file beside them)")
    shared_flags.add_replace(parser)


def run(arguments: Namespace) -> int:
    from krepro.intake.import_objects import import_objects
    from krepro.model.workspace import Workspace

    result = import_objects(
        Workspace.find(),
        Path(arguments.folder),
        arguments.op,
        shared_flags.read_attribution(arguments),
        replace=arguments.replace,
    )
    warn(result.warnings)
    warn_of_quarantined(result.quarantined)
    counts = ", ".join(f"{count} for {target}" for target, count in result.objects.items())
    summary = (
        f"import: {result.op} has {counts}; {plural(result.passed_over, 'other file')} ignored"
    )
    return print_verdict(arguments.json, [], summary, **json_fields(result))
