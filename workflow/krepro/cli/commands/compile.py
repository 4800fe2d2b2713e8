"""`krepro compile`: build one row in the foreground, for someone who is working on its kernel."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from krepro.cli import shared_flags
from krepro.cli.menu import Menu
from krepro.cli.output import print_json, print_lines, print_status
from krepro.errors import CheckFailedError

if TYPE_CHECKING:
    from krepro.regen.compile_one import Outcome

_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2


def register(menu: Menu) -> None:
    parser = menu.add_command(
        "compile",
        run,
        "build one row in the foreground, and record nothing",
        example="gfx942/scale_f32_n1024 --isa",
    )
    parser.add_argument(
        "name", metavar="NAME", help="an object, such as gfx942/scale_f32_n1024, or an op"
    )
    parser.add_argument(
        "fields", nargs="*", metavar="FIELD=VALUE", help="values to use in place of the row's own"
    )
    shared_flags.add_filters(parser)
    parser.add_argument("--isa", action="store_true", help="show the object's instructions")
    parser.add_argument("--ir", action="store_true", help="show the object's LLVM IR")
    parser.add_argument("--pdb", action="store_true", help="start Python's debugger at an error")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the object here")
    parser.set_defaults(before_run=_delete_earlier_output)


def _delete_earlier_output(arguments: Namespace) -> None:
    from krepro.cli.stale_results import delete_earlier_object

    delete_earlier_object(arguments.output)


def run(arguments: Namespace) -> int:
    from krepro.model.workspace import Workspace
    from krepro.regen import compile_one
    from krepro.storage.files import write_result

    request = compile_one.Request(
        name=arguments.name,
        settings=arguments.fields,
        filters=shared_flags.read_filters(arguments),
        listings=tuple(kind for kind in ("ir", "isa") if getattr(arguments, kind)),
        terminal=_STANDARD_ERROR if arguments.json else _STANDARD_OUTPUT,
        debugs_errors=arguments.pdb,
    )
    outcome = compile_one.compile_one(Workspace.find(), request, print_status)
    label = f"{outcome.folder.path}/{outcome.built.name}"
    if arguments.output:
        write_result(Path(arguments.output), outcome.code)
    if arguments.json:
        _print_as_json(label, outcome)
        return 1 if outcome.breach else 0
    _print_as_text(label, outcome)
    if outcome.breach:
        raise CheckFailedError(f"{label}: {outcome.breach}")
    return 0


def _print_as_json(label: str, outcome: "Outcome") -> None:
    from krepro.model import launch_json
    from krepro.model.measures import measure_object

    built = outcome.built
    print_json(
        {
            "ok": not outcome.breach,
            "object": label,
            "sha256": built.sha256,
            "spec": built.spec,
            "error": outcome.breach,
            **measure_object(built, outcome.folder.target)._asdict(),
            "launches": [launch_json.write(launch) for launch in built.launches],
            **outcome.listings,
        }
    )


def _print_as_text(label: str, outcome: "Outcome") -> None:
    from krepro.reports.objects import launch_lines, resource_lines

    built = outcome.built
    lines = [f"{label}: {built.size} bytes, {built.sha256}"]
    if built.launches:
        lines += launch_lines(built, has_source=True)
    lines += resource_lines(built, outcome.folder.target)
    for listing in outcome.listings.values():
        print(listing)
    # After a listing the summary is a comment, so that the output is still valid assembly or IR.
    prefix = "; " if outcome.listings else ""
    print_lines(prefix + line for line in lines)
