"""`krepro import`: track the prebuilt code objects of a folder or a file as an op with no source."""

from argparse import Namespace
from pathlib import Path

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import json_fields, print_verdict, warn, warn_of_quarantined
from krepro.reports.wording import left_out_phrases, plural


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "import", run, "track prebuilt code objects", example="../vendor/hsa --op gemm"
    )
    parser.add_argument(
        "path", metavar="PATH", help="a folder, an object, a library, an archive or a wheel"
    )
    parser.add_argument(
        "--op", required=True, metavar="NAME", help="the objects go into external/NAME"
    )
    shared_flags.add_name_list(parser, "--targets", "only what runs on these, such as gfx942")
    shared_flags.add_attribution(parser, "the licence's text (default: a LICENSE file beside them)")
    shared_flags.add_replace(parser)


def run(arguments: Namespace) -> int:
    from krepro.intake.import_objects import import_objects
    from krepro.model.left_out import LeftOut
    from krepro.model.workspace import Workspace

    result = import_objects(
        Workspace.find(),
        Path(arguments.path),
        arguments.op,
        shared_flags.read_attribution(arguments),
        replace=arguments.replace,
        arches=shared_flags.read_filters(arguments).wanted_arches,
    )
    warn(result.warnings)
    warn_of_quarantined(result.quarantined)
    counts = ", ".join(f"{count} for {target}" for target, count in result.objects.items())
    parts = [f"import: {result.op} has {counts}"]
    if result.skipped:
        parts.append(f"{result.skipped:,} skipped with a warning")
    parts += left_out_phrases(LeftOut(0, result.not_selected, result.without_kernels))
    summary = "; ".join([*parts, f"{plural(result.passed_over, 'other file')} ignored"])
    return print_verdict(arguments.json, [], summary, **json_fields(result))
